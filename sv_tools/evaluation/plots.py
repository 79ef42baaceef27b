"""Figures, at the size of a paper's column. Lines differ in dash as well as colour, for print."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Detection
from sv_tools.evaluation.results import Judged

_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777", "#882255"]
_DASHES = ["-", "--", "-.", ":"]
_STYLE: Any = {
    "font.size": 9,
    "axes.grid": True,
    "grid.color": "#e2e2e2",
    "axes.axisbelow": True,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "svg.hashsalt": "",
}
_PERCENTS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95])
_PER_TEN = 1 / np.log(10)


def _styles() -> Iterator[dict[str, Any]]:
    return (
        {"color": colour, "linestyle": dash, "linewidth": 1.4}
        for colour, dash in zip(itertools.cycle(_COLOURS), itertools.cycle(_DASHES))
    )


def _systems(judged: Judged) -> Iterator[tuple[str, Detection, dict[str, Any]]]:
    return (
        (name, judged.detection(name), style) for name, style in zip(judged.scores, _styles(), strict=False)
    )


def _deviates(rates: Array) -> Array:
    return np.array([NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-9, 1 - 1e-9)])


def _det(axes: Axes, judged: Judged) -> None:
    worst = 0.0
    for name, detection, style in _systems(judged):
        miss, false_alarm = detection.curve
        steps = np.log(np.maximum(miss, 1e-9)) - np.log(np.maximum(false_alarm, 1e-9))
        corners = np.unique((steps * 100).round(), return_index=True)[1]  # enough for any print
        axes.plot(
            _deviates(false_alarm[corners]),
            _deviates(miss[corners]),
            label=f"{name} ({detection.eer:.1f}%)",
            **style,
        )
        worst = max(worst, detection.eer)
    ticks = _deviates(_PERCENTS / 100)
    limits = _deviates(np.array([0.001, 0.4 if worst < 12 else 0.8 if worst < 35 else 0.95]))
    axes.plot(limits, limits, color="#bbbbbb", linewidth=0.6, zorder=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{percent:g}" for percent in _PERCENTS])
    axes.set(
        xlim=limits,
        ylim=limits,
        xlabel="False-alarm probability (%)",
        ylabel="Miss probability (%)",
        aspect="equal",
    )


def _against(axes: Axes, lines: dict[str, dict[int, float]], label: str) -> None:
    places = sorted({value for line in lines.values() for value in line})
    for (name, line), style in zip(lines.items(), _styles(), strict=False):
        axes.plot(
            [places.index(value) for value in sorted(line)],
            [line[value] for value in sorted(line)],
            marker="o",
            markersize=3.5,
            label=name,
            **style,
        )
    axes.set_xticks(range(len(places)), [str(value) for value in places])
    axes.set(xlabel=label, ylabel="Equal error rate (%)", ylim=(0, None))


def _sizes(axes: Axes, judged: Judged) -> None:
    if "size" not in judged.groupings:
        raise InputError(
            "This plot needs enrolment sizes. Put an 'enroll' file beside the trials, and give --by=size."
        )
    parts = [(int(size), part) for size, part in judged.parts("size") if part.has_both_classes]
    _against(
        axes,
        {name: {size: part.detection(name).eer for size, part in parts} for name in judged.scores},
        "Enrolment sides",
    )


def _sweep(axes: Axes, judged: Judged) -> None:
    """EER against the number that ends each system's name, with a line for each group of the first
    breakdown."""
    found = [match for name in judged.scores if (match := re.fullmatch(r"(.*?)[-_]?(\d+)", name))]
    if len(found) < len(judged.scores):
        raise InputError(
            "This plot needs score files whose names end in a number, such as corank-32.txt. Rename them."
        )
    parts = judged.parts(next(iter(judged.groupings))) if judged.groupings else [("all trials", judged)]
    lines = {
        group: {int(match[2]): part.detection(match[0]).eer for match in found}
        for group, part in parts
        if part.has_both_classes
    }
    _against(axes, lines, found[0][1].capitalize())


def _span(judged: Judged) -> Array:
    ends = [
        np.quantile(scores[own], [0.002, 0.998])
        for scores in judged.scores.values()
        for own in (judged.is_target, ~judged.is_target)
    ]
    return np.linspace(np.min(ends) - 1e-6, np.max(ends) + 1e-6, 400)


def _scores(axes: Axes, judged: Judged) -> None:
    edges = _span(judged)[::7]
    for name, detection, style in _systems(judged):
        for scores, label, filled in [
            (detection.targets, "targets", True),
            (detection.impostors, "non-targets", False),
        ]:
            density = np.histogram(scores, edges)[0] / len(scores) / np.diff(edges)
            axes.stairs(
                density,
                edges,
                fill=filled,
                alpha=0.4 if filled else 1,
                color=style["color"],
                label=f"{name}, {label}",
            )
    axes.set(xlabel="Score", ylabel="Density")


def _tippett(axes: Axes, judged: Judged) -> None:
    thresholds = _span(judged)
    for name, detection, style in _systems(judged):
        miss, false_alarm = detection.errors_at(thresholds)
        axes.plot(thresholds * _PER_TEN, miss, label=f"{name}, targets below", color=style["color"])
        axes.plot(
            thresholds * _PER_TEN,
            false_alarm,
            label=f"{name}, non-targets above",
            color=style["color"],
            linestyle="--",
        )
    axes.axvline(0, color="#888888", linewidth=0.6)
    axes.set(xlabel="log₁₀ likelihood ratio", ylabel="Share of trials", ylim=(0, 1))


def _calibration(axes: Axes, judged: Judged) -> None:
    """The ratio that trials turned out to have, against the ratio that they were given."""
    for name, detection, style in _systems(judged):
        both = [detection.targets, detection.impostors]
        edges = np.unique(
            [
                np.quantile(scores, [0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.997])
                for scores in both
            ]
        )
        counts = [np.histogram(scores, edges)[0] for scores in both]
        sums = sum(np.histogram(scores, edges, weights=scores)[0] / len(scores) for scores in both)
        shares = [own / len(scores) for own, scores in zip(counts, both, strict=True)]
        enough = np.minimum(*counts) >= 5
        given = np.asarray(sums)[enough] / (shares[0] + shares[1])[enough]
        axes.plot(
            given * _PER_TEN,
            np.log10(shares[0][enough] / shares[1][enough]),
            marker="o",
            markersize=3.5,
            label=name,
            **style,
        )
    axes.axline((0, 0), slope=1, color="#888888", linewidth=0.6, label="perfect")
    axes.set(xlabel="log₁₀ likelihood ratio given", ylabel="log₁₀ likelihood ratio observed")


_KINDS: dict[str, Callable[[Axes, Judged], None]] = {
    "det": _det,
    "sizes": _sizes,
    "sweep": _sweep,
    "scores": _scores,
    "tippett": _tippett,
    "calibration": _calibration,
}


def draw(kind: str, judged: Judged, form: str, title: str = "") -> bytes:
    """A figure as the content of a png, svg or pdf file."""
    with mpl.rc_context(_STYLE):
        entries = len(judged.scores) * (2 if kind in ("scores", "tippett") else 1) + (kind == "calibration")
        columns = (
            2
            if max(map(len, judged.scores)) <= 18
            and (kind not in ("scores", "tippett") or entries == 2)
            and len(judged.scores) > 1
            else 1
        )
        figure = Figure((4.2, 4.1 + 0.19 * (rows := -(-entries // columns))))
        height = figure.get_figheight()
        axes = figure.add_axes((0.16, (0.6 + 0.19 * rows) / height, 0.79, 3.2 / height))
        _KINDS[kind](axes, judged)
        axes.set_title(title, fontsize=9)
        figure.legend(
            loc="upper center",
            bbox_to_anchor=(0.54, (0.17 + 0.19 * rows) / height),
            ncols=columns,
            frameon=False,
            fontsize=8,
        )
        content = io.BytesIO()
        figure.savefig(
            content, format=form, dpi=200, metadata={"CreationDate" if form == "pdf" else "Date": None}
        )
    return content.getvalue()
