"""What is wanted beside the ratio: a decision, a report, or both."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sv_tools.casework.explanation import Explanation
from sv_tools.casework.given import command_line
from sv_tools.casework.verdict import checked_cost
from sv_tools.casework.weighing import Weighed
from sv_tools.evaluation.metrics import Cost

type Costs = Sequence[float] | None
type Page = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Request:
    """It is checked before any work is done."""

    cost: Cost | None
    page: Path | None
    command: str

    @classmethod
    def of(
        cls,
        folder: Path,
        command: str,
        options: dict[str, object],
        arguments: Sequence[str | Path],
        cost: Costs,
        html: Page,
    ) -> Request:
        checked, page = None if cost is None else checked_cost(cost), None if html is None else Path(html)
        if page:
            from sv_tools.casework.report import check_destination  # matplotlib is slow to import

            check_destination(page, folder, [path for path in arguments if isinstance(path, Path)])
        options = options | {"cost": [f"{value:.10g}" for value in checked or ()], "html": page}
        return cls(checked, page, command_line(command, options, folder, *arguments))

    def write_report(self, weighed: Weighed, explanation: Explanation) -> None:
        if self.page:
            from sv_tools.casework.report import write_report

            write_report(self.page, weighed, explanation, self.cost, self.command)
