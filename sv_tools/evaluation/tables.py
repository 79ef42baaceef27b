"""Results as tables of text, for the terminal and the report. Nothing heavy is imported here."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Summary = Mapping[str, Any]


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header
    labels: int = 1  # leading columns that hold names, not numbers

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if at < self.labels else cell.rjust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in self.rows
        ]
        return "\n".join([self.title, *(line.rstrip() for line in lines)])


def _interval(summary: Summary) -> str:
    bounds = summary.get("intervals", {}).get("eer")
    return f"{bounds[0]:.2f} to {bounds[1]:.2f}" if bounds else ""


def _without_blank_columns(title: str, rows: list[list[str]], labels: int) -> Table:
    kept = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
    return Table(title, [[row[at] for at in kept] for row in rows], labels)


def _measures(title: str, heads: Sequence[str], entries: Sequence[tuple[Sequence[str], Summary]]) -> Table:
    rows = [
        [
            *heads,
            "targets",
            "non-targets",
            "EER %",
            "95% interval",
            "hull EER %",
            "minDCF",
            "actDCF",
            "Cllr",
            "minCllr",
        ]
    ]
    for names, summary in entries:
        eer, hull, *rest = (
            f"{summary[key]:.{2 if 'eer' in key else 3}f}" if key in summary else "–"
            for key in ("eer", "hull_eer", "min_dcf", "actual_dcf", "cllr", "min_cllr")
        )
        rows.append(
            [
                *names,
                str(summary["targets"]),
                str(summary["nontargets"]),
                eer,
                _interval(summary),
                hull,
                *rest,
            ]
        )
    return _without_blank_columns(title, rows, len(heads))


def _conditions(result: Summary) -> Iterator[tuple[str, Summary]]:
    yield "all", result
    for by, groups in result.get("by", {}).items():
        yield from ((f"{by} {group}", summary) for group, summary in groups.items())


def overall_table(results: Mapping[str, Summary]) -> Table:
    return _measures("All trials", ["system"], [([name], summary) for name, summary in results.items()])


def eer_table(results: Mapping[str, Summary], by: str) -> Table:
    """One line a system, and one column a group."""
    groups = next(iter(results.values()))["by"][by]
    rows = [
        [name, *(f"{own['eer']:.2f}" if "eer" in own else "–" for own in result["by"][by].values())]
        for name, result in results.items()
    ]
    return Table(f"EER % by {'enrolment sides' if by == 'size' else by}", [["system", *groups], *rows])


def all_tables(results: Mapping[str, Summary]) -> list[Table]:
    first = next(iter(results.values()))
    tables = [overall_table(results)]
    for by, groups in first.get("by", {}).items():
        entries = [
            ([group, name], result["by"][by][group]) for group in groups for name, result in results.items()
        ]
        tables.append(_measures(f"By {by}", [by, "system"], entries))
    settings = [
        f"{name} ({cost['miss']:g}, {cost['false_alarm']:g}, {cost['prior']:g})"
        for name, cost in first["costs"].items()
    ]
    costs = [
        [name, *(f"{cost['min_dcf']:.4f} / {cost['actual_dcf']:.4f}" for cost in result["costs"].values())]
        for name, result in results.items()
    ]
    tables.append(
        Table(
            "Minimum / actual DCF, at (miss cost, false-alarm cost, target prior)",
            [["system", *settings], *costs],
        )
    )
    paired = [
        [
            name,
            condition,
            f"{against['differences']['eer']:+.2f}",
            _interval(against),
            f"{against['eer_p_value']:.3f}",
        ]
        for name, result in results.items()
        for condition, summary in _conditions(result)
        if (against := summary.get("against"))
    ]
    if paired:
        tables.append(
            Table(
                f"Paired with {next(iter(results))}",
                [["system", "trials", "EER difference", "95% interval", "p"], *paired],
                2,
            )
        )
    return tables


LEGEND = (
    "EER is interpolated, with ties grouped; hull EER lies on the ROC's convex hull. DCFs are normalised, "
    "at costs (1, 1, 0.01) unless stated. actDCF and Cllr read scores as natural-log likelihood ratios, so "
    "they mean something only after calibration. Intervals resample speakers."
)
