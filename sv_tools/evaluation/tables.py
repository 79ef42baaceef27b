"""Results as tables of text, for the terminal, the report and export. Nothing heavy is imported here."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sv_tools.evaluation.summary import Summary

_LEGEND = (
    "EER is interpolated, with ties grouped; hull EER lies on the ROC's convex hull. DCFs are normalised, "
    "at costs (1, 1, 0.01) unless stated. actDCF and Cllr read scores as natural-log likelihood ratios, so "
    "they mean something only after calibration. Intervals resample speakers."
)
_SIZES_LEGEND = (
    "Raw scores do not compare across enrolment sizes, so each size is measured apart, and a mean over sizes "
    "weights them by their target trials."
)
_SPEAKERS_LEGEND = "The speakers counted are those with a target trial."
NOT_MEASURED = "–"
HEADLINES = ("set", "set+size", "size")  # the breakdowns that a run leads with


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


def _figure(value: float | None, decimals: int) -> str:
    return NOT_MEASURED if value is None else f"{value:.{decimals}f}"


def _eer_interval(intervals: Mapping[str, Sequence[float]]) -> str:
    if "eer" not in intervals:
        return ""
    low, high = intervals["eer"]
    return f"{low:.2f} to {high:.2f}"


def _titled(title: str, summaries: Sequence[Summary]) -> str:
    if any("averaged_over_sizes" in summary for summary in summaries):
        return f"{title} (mean over sizes)"
    return title


def _table(title: str, records: Sequence[Mapping[str, str]], labels: int) -> Table:
    """A row for each record of heading -> cell. Blank columns are left out."""
    headings = [heading for heading in records[0] if any(record[heading] for record in records)]
    return Table(
        title, [headings, *([record[heading] for heading in headings] for record in records)], labels
    )


def _measures(summary: Summary) -> dict[str, str]:
    return {
        "speakers": str(summary.get("speakers", "")),
        "targets": str(summary["targets"]),
        "non-targets": str(summary["nontargets"]),
        "EER %": _figure(summary.get("eer"), 2),
        "95% interval": _eer_interval(summary.get("intervals", {})),
        "hull EER %": _figure(summary.get("hull_eer"), 2),
        "minDCF": _figure(summary.get("min_dcf"), 3),
        "actDCF": _figure(summary.get("actual_dcf"), 3),
        "Cllr": _figure(summary.get("cllr"), 3),
        "minCllr": _figure(summary.get("min_cllr"), 3),
    }


def _conditions(result: Summary) -> Iterator[tuple[str, Summary]]:
    yield "all", result
    for by, groups in result.get("by", {}).items():
        for group, summary in groups.items():
            yield f"{by} {group}", summary


def _first(results: Mapping[str, Summary]) -> Summary:
    """Counts, groups and costs are the same for every system."""
    return next(iter(results.values()))


def overall_table(results: Mapping[str, Summary]) -> Table:
    records = [{"system": system, **_measures(summary)} for system, summary in results.items()]
    return _table(_titled("All trials", [_first(results)]), records, labels=1)


def eer_table(results: Mapping[str, Summary], by: str, *, foot: bool = True) -> Table:
    """One line a system, and one column a group, with its speakers at the foot."""
    groups = _first(results)["by"][by]
    rows = [["system", *groups]]
    for system, result in results.items():
        rows.append([system, *(_figure(summary.get("eer"), 2) for summary in result["by"][by].values())])
    if foot and "speakers" in _first(results):
        rows.append(["(speakers)", *(str(summary["speakers"]) for summary in groups.values())])
    title = f"EER % by {'enrolment sides' if by == 'size' else by}"
    return Table(_titled(title, list(groups.values())), rows)


def _breakdown_table(results: Mapping[str, Summary], by: str) -> Table:
    groups = _first(results)["by"][by]
    records = [
        {by: group, "system": system, **_measures(result["by"][by][group])}
        for group in groups
        for system, result in results.items()
    ]
    return _table(_titled(f"By {by}", list(groups.values())), records, labels=2)


def _cost_table(results: Mapping[str, Summary]) -> Table:
    records = []
    for system, result in results.items():
        record = {"system": system}
        for name, cost in result["costs"].items():
            heading = f"{name} ({cost['miss']:g}, {cost['false_alarm']:g}, {cost['prior']:g})"
            record[heading] = f"{cost['min_dcf']:.4f} / {cost['actual_dcf']:.4f}"
        records.append(record)
    title = "Minimum / actual DCF, at (miss cost, false-alarm cost, target prior)"
    return _table(_titled(title, [_first(results)]), records, labels=1)


def _cost_rows(results: Mapping[str, Summary]) -> Table:
    """The costs with one figure in each cell."""
    records = [
        {
            "system": system,
            "setting": name,
            "miss cost": f"{cost['miss']:g}",
            "false-alarm cost": f"{cost['false_alarm']:g}",
            "target prior": f"{cost['prior']:g}",
            "minDCF": f"{cost['min_dcf']:.4f}",
            "actDCF": f"{cost['actual_dcf']:.4f}",
        }
        for system, result in results.items()
        for name, cost in result["costs"].items()
    ]
    return _table(_titled("Costs", [_first(results)]), records, labels=2)


def _measure_tables(results: Mapping[str, Summary]) -> list[Table]:
    return [overall_table(results), *(_breakdown_table(results, by) for by in _first(results).get("by", {}))]


def _paired_tables(results: Mapping[str, Summary]) -> list[Table]:
    comparisons = [
        {
            "system": system,
            "trials": _titled(condition, [summary]),
            "speakers": str(summary.get("speakers", "")),
            "EER difference": f"{against['differences']['eer']:+.2f}",
            "95% interval": _eer_interval(against["intervals"]),
            "p": f"{against['eer_p_value']:.3f}",
        }
        for system, result in results.items()
        for condition, summary in _conditions(result)
        if (against := summary.get("against"))
    ]
    return [_table(f"Paired with {next(iter(results))}", comparisons, labels=2)] if comparisons else []


def all_tables(results: Mapping[str, Summary]) -> list[Table]:
    return [*_measure_tables(results), _cost_table(results), *_paired_tables(results)]


def exported_tables(results: Mapping[str, Summary]) -> list[Table]:
    """For a paper or a notebook: the same figures, and the EERs of each breakdown side by side."""
    eers = [eer_table(results, by, foot=False) for by in _first(results).get("by", {})]
    return [*_measure_tables(results), *eers, _cost_rows(results), *_paired_tables(results)]


def legend(results: Mapping[str, Summary]) -> str:
    """How to read the tables of these results."""
    sentences = [_LEGEND]
    if "speakers" in _first(results):
        sentences.append(_SPEAKERS_LEGEND)
    if "averaged_over_sizes" in _first(results):
        sentences.append(_SIZES_LEGEND)
    return " ".join(sentences)
