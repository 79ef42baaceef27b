"""apply-transform."""

from dataclasses import dataclass

from sv_tools.stages.contract import BackEndStage, Output, Run

_TRANSFORMS = ("weight", "train-nap", "trim-nap", "train-subspace")


@dataclass(frozen=True)
class ApplyTransform(BackEndStage):
    """Take new vectors through the weights and projection of others."""

    name = "apply-transform"
    inputs = ("transform", "vectors")
    makes = "vectors"
    in_streams = False

    def run(self, run: Run) -> Output:
        from sv_tools.stages.common.checks import require_same_chain
        from sv_tools.stages.common.lineage import read_lineage

        new, fitted = read_lineage(run["vectors"]), read_lineage(run["transform"])
        chain = run.chain_of("transform")
        front_end = [link for link in chain if link["stage"] not in _TRANSFORMS]
        require_same_chain(front_end, run.chain_of("vectors"), run["transform"], run["vectors"])
        fitted.require_same_stretches(new, run["transform"], run["vectors"])
        return Output(chain=chain)
