"""trim-nap."""

from dataclasses import dataclass

from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.contract import Output, Run, Stage


@dataclass(frozen=True)
class TrimNap(Stage):
    """Lower a projection's corank without solving again."""

    name = "trim-nap"
    inputs = ("vectors",)
    makes = "vectors"
    effort = 0

    corank: int | None = option(None, "Directions to keep removing; auto keeps all.", low=0)

    def run(self, run: Run) -> Output:
        record = run.records.get("vectors")
        if record is None or record.stage != "train-nap":
            raise InputError(f"{run['vectors']} is not from train-nap, so it has no projection to trim.")
        corank = record.details["corank"] if self.corank is None else self.corank
        if corank > record.details["corank"]:
            raise InputError(
                f"--corank={self.corank} is more than the {record.details['corank']} of "
                f"{run['vectors']}. Lower it, or train with more."
            )
        return Output(chain=run.extended("vectors", corank=corank))
