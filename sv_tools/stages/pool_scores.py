"""pool-scores."""

from dataclasses import dataclass
from typing import Any

from sv_tools.errors import InputError
from sv_tools.stages.contract import Output, Run, TrialsStage
from sv_tools.threads import in_threads


@dataclass(frozen=True)
class PoolScores(TrialsStage):
    """Put several splits' scores in one file."""

    name = "pool-scores"
    inputs = ("scores",)
    makes = "scores"
    changed_in = ("0.3.0", 3)

    def run(self, run: Run) -> Output:
        import polars as pl

        from sv_tools.formats.trials import count_repeats, read_scores, scores_text
        from sv_tools.stages.common.fusion import merged_amounts

        parts = in_threads(read_scores, run.step.listed("scores"))
        frame = pl.concat(part.frame for part in parts)
        if count_repeats(frame):
            raise InputError(
                "Some trials are in more than one of the score files. To combine systems, use fuse."
            )
        details: dict[str, Any] = {"amounts": merged_amounts(parts)}
        targets = [
            record.details["targets"] for record in run.records.values() if "targets" in record.details
        ]
        if len(targets) == len(parts):
            details["targets"] = sum(targets)
        return Output(text=scores_text(frame, frame["score"]), details=details)
