"""Figures, at the size of a paper's column. Lines differ in dash as well as colour, for print."""

import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Detection
from sv_tools.evaluation.trials import MIXED_SIZES, ScoredTrials

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777", "#882255"]
_DASHES = ["-", "--", "-.", ":"]
STYLE: Any = {
    "font.size": 9,
    "axes.grid": True,
    "grid.color": "#e2e2e2",
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # where it would go anyway, after measuring every label
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "svg.hashsalt": "",
}
_PERCENTS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95])
_CALIBRATION_QUANTILES = [0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.997]
_LOG10_E = 1 / np.log(10)
_ENOUGH_TARGETS = 100
_LEGEND_ROW_INCHES = 0.19
_HALF_WIDTH_LETTERS = 27


class _Curve(NamedTuple):
    system: str
    detection: Detection
    style: dict[str, Any]


def _styles() -> Iterator[dict[str, Any]]:
    for colour, dash in zip(itertools.cycle(COLOURS), itertools.cycle(_DASHES)):
        yield {"color": colour, "linestyle": dash, "linewidth": 1.4}


def _curves(trials: ScoredTrials) -> Iterator[_Curve]:
    for system, style in zip(trials.scores, _styles(), strict=False):
        yield _Curve(system, trials.detection(system), style)


def _with_speakers(label: str, trials: ScoredTrials) -> str:
    count = trials.target_speakers
    return label if count is None else f"{label} ({count} speaker{'' if count == 1 else 's'})"


def _deviates(rates: Array) -> Array:
    return np.asarray(ndtri(np.clip(rates, 1e-9, 1 - 1e-9)))


def _det(axes: Axes, trials: ScoredTrials) -> None:
    worst = 0.0
    for system, detection, style in _curves(trials):
        miss, false_alarm = detection.curve
        steps = np.log(np.maximum(miss, 1e-9)) - np.log(np.maximum(false_alarm, 1e-9))
        _, corners = np.unique((steps * 100).round(), return_index=True)  # enough for any print
        axes.plot(
            _deviates(false_alarm[corners]),
            _deviates(miss[corners]),
            label=f"{system} ({detection.eer:.1f}%)",
            **style,
        )
        worst = max(worst, detection.eer)
    if worst < 12:
        highest_rate = 0.4
    elif worst < 35:
        highest_rate = 0.8
    else:
        highest_rate = 0.95
    limits = _deviates(np.array([0.001, highest_rate]))
    axes.plot(limits, limits, color="#bbbbbb", linewidth=0.6, zorder=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_deviates(_PERCENTS / 100), [f"{percent:g}" for percent in _PERCENTS])
    axes.set(
        xlim=limits,
        ylim=limits,
        xlabel="False-alarm probability (%)",
        ylabel="Miss probability (%)",
        aspect="equal",
    )


def _eer_lines(axes: Axes, lines: Mapping[str, Mapping[int, float]], ticks: Mapping[int, str]) -> None:
    """Each line maps a value to an EER. The values are evenly spaced, whatever their size."""
    values = sorted(ticks)
    for (label, line), style in zip(lines.items(), _styles(), strict=False):
        axes.plot(
            [values.index(value) for value in sorted(line)],
            [line[value] for value in sorted(line)],
            marker="o",
            markersize=3.5,
            label=label,
            **style,
        )
    axes.set_xticks(range(len(values)), [ticks[value] for value in values])
    axes.set(ylabel="Equal error rate (%)", ylim=(0, None))


def _sizes(axes: Axes, trials: ScoredTrials) -> None:
    if trials.sizes is None:
        raise InputError("This plot needs enrolment sizes. Put an 'enroll' file beside the trials.")
    parts = {int(size): part for size, part in trials.by_size.items() if size != MIXED_SIZES}
    lines = {system: {size: part.eer(system) for size, part in parts.items()} for system in trials.scores}
    if trials.target_speakers is None:
        _eer_lines(axes, lines, {size: str(size) for size in parts})
        axes.set_xlabel("Enrolment sides")
    else:
        _eer_lines(axes, lines, {size: f"{size} ({part.target_speakers})" for size, part in parts.items()})
        axes.set_xlabel("Enrolment sides (speakers)")


def _sweep(axes: Axes, trials: ScoredTrials) -> None:
    """EER against the number that ends each system's name, with a line for each group of the first
    breakdown."""
    numbers, setting = {}, ""
    for system in trials.scores:
        if not (found := re.fullmatch(r"(?P<setting>.*?)[-_]?(?P<number>\d+)", system)):
            raise InputError(
                "This plot needs score files whose names end in a number, such as corank-32.txt. Rename them."
            )
        numbers[system], setting = int(found["number"]), setting or found["setting"]
    parts = {"all trials": trials}
    if trials.breakdowns:
        parts = dict(trials.divided(next(iter(trials.breakdowns.values()))))
    lines = {
        _with_speakers(group, part): {number: part.eer(system) for system, number in numbers.items()}
        for group, part in parts.items()
        if part.by_size
    }
    _eer_lines(axes, lines, {number: str(number) for number in numbers.values()})
    axes.set_xlabel(setting.capitalize())
    if any(part.has_several_sizes for part in parts.values()):
        axes.set_title("Mean over enrolment sizes", fontsize=9)


def _score_range(trials: ScoredTrials) -> Array:
    ends = [
        np.quantile(scores[in_class], [0.002, 0.998])
        for scores in trials.scores.values()
        for in_class in (trials.is_target, ~trials.is_target)
    ]
    return np.linspace(np.min(ends) - 1e-6, np.max(ends) + 1e-6, 400)


def _scores(axes: Axes, trials: ScoredTrials) -> None:
    edges = _score_range(trials)[::7]

    def density(scores: Array) -> Array:
        counts, _ = np.histogram(scores, edges)
        return np.asarray(counts / len(scores) / np.diff(edges))

    for system, detection, style in _curves(trials):
        colour = style["color"]
        axes.stairs(
            density(detection.targets), edges, fill=True, alpha=0.4, color=colour, label=f"{system}, targets"
        )
        axes.stairs(density(detection.impostors), edges, color=colour, label=f"{system}, non-targets")
    axes.set(xlabel="Score", ylabel="Density")


def _tippett(axes: Axes, trials: ScoredTrials) -> None:
    thresholds = _score_range(trials)
    for system, detection, style in _curves(trials):
        miss, false_alarm = detection.errors_at(thresholds)
        axes.plot(thresholds * _LOG10_E, miss, label=f"{system}, targets below", color=style["color"])
        axes.plot(
            thresholds * _LOG10_E,
            false_alarm,
            label=f"{system}, non-targets above",
            color=style["color"],
            linestyle="--",
        )
    axes.axvline(0, color="#888888", linewidth=0.6)
    axes.set(xlabel="log₁₀ likelihood ratio", ylabel="Share of trials", ylim=(0, 1))


def _calibration(axes: Axes, trials: ScoredTrials) -> None:
    """The ratio that trials turned out to have, against the ratio that they were given."""
    for system, detection, style in _curves(trials):
        classes = (detection.targets, detection.impostors)
        edges = np.unique([np.quantile(scores, _CALIBRATION_QUANTILES) for scores in classes])
        targets, impostors = (np.histogram(scores, edges)[0] for scores in classes)
        enough = np.minimum(targets, impostors) >= 5
        target_shares = targets[enough] / len(detection.targets)
        impostor_shares = impostors[enough] / len(detection.impostors)
        # A bin's mean score gives the two classes equal weight.
        sums = np.sum([np.histogram(scores, edges, weights=scores)[0] / len(scores) for scores in classes], 0)
        given = sums[enough] / (target_shares + impostor_shares)
        axes.plot(
            given * _LOG10_E,
            np.log10(target_shares / impostor_shares),
            marker="o",
            markersize=3.5,
            label=system,
            **style,
        )
    axes.axline((0, 0), slope=1, color="#888888", linewidth=0.6, label="perfect")
    axes.set(xlabel="log₁₀ likelihood ratio given", ylabel="log₁₀ likelihood ratio observed")


_OF_SCORES: dict[str, Callable[[Axes, ScoredTrials], None]] = {
    "det": _det,
    "scores": _scores,
    "tippett": _tippett,
    "calibration": _calibration,
}
_OF_ERROR_RATES: dict[str, Callable[[Axes, ScoredTrials], None]] = {"sizes": _sizes, "sweep": _sweep}


def size_to_plot(kind: str, trials: ScoredTrials) -> str | None:
    """The enrolment size that a figure is limited to, if it would otherwise mix the scores of several: the
    largest that has enough target trials for a curve."""
    if kind not in _OF_SCORES or not trials.has_several_sizes:
        return None
    most = max(part.targets for part in trials.by_size.values())
    enough = min(max(_ENOUGH_TARGETS, most // 3), most)
    return [size for size, part in trials.by_size.items() if part.targets >= enough][-1]


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Below the axes, which keep their size while the figure grows."""
    _, labels = axes.get_legend_handles_labels()
    columns = 2 if len(labels) > 1 and max(map(len, labels)) <= _HALF_WIDTH_LETTERS else 1
    legend_height = _LEGEND_ROW_INCHES * math.ceil(len(labels) / columns)
    height = 4.1 + legend_height
    figure.set_size_inches(4.2, height)
    axes.set_position((0.16, (0.6 + legend_height) / height, 0.79, 3.2 / height))
    figure.legend(
        loc="upper center",
        bbox_to_anchor=(0.54, (0.17 + legend_height) / height),
        ncols=columns,
        frameon=False,
        fontsize=8,
    )


def plot(kind: str, trials: ScoredTrials, calibrated: bool = False) -> Figure:
    """A figure of scores shows one enrolment size, and names it. Only `calibrated` scores, which mean the
    same at every size, are shown all together."""
    title = _with_speakers("All trials", trials) if calibrated else ""
    if not calibrated and (size := size_to_plot(kind, trials)):
        trials = trials.by_size[size]
        title = _with_speakers(f"{size} enrolment side{'' if size == '1' else 's'}", trials)
    with mpl.rc_context(STYLE):
        figure = Figure()
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_title(title, fontsize=9)
        (_OF_SCORES | _OF_ERROR_RATES)[kind](axes, trials)
        _add_legend(figure, axes)
    return figure


def file_content(figure: Figure, form: str) -> bytes:
    """A figure as a png, svg or pdf file. It holds no date, so equal figures give equal bytes."""
    content = io.BytesIO()
    with mpl.rc_context(STYLE):
        figure.savefig(
            content, format=form, dpi=200, metadata={"CreationDate" if form == "pdf" else "Date": None}
        )
    return content.getvalue()
