"""The case report's figures, as SVG."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sv_tools.casework.exhibits import clock
from sv_tools.casework.ratios import LN10, Tippett
from sv_tools.casework.timeline import Stretch
from sv_tools.evaluation.plots import COLOURS, STYLE

_SAME, _DIFFERENT = COLOURS[:2]


@contextmanager
def _axes(height: float) -> Iterator[tuple[Figure, Axes]]:
    with mpl.rc_context(STYLE):
        figure = Figure((7, height), layout="constrained")
        yield figure, figure.add_subplot()
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)


def tippett_figure(tippett: Tippett, log10_lr: float) -> Figure:
    """The steps at either end are the trials that are held at a bound."""
    inner = tippett.thresholds / LN10
    margin = max(inner[-1] - inner[0], 0.5) / 12
    places = np.r_[inner[0] - margin, inner[0], inner, inner[-1], inner[-1] + margin]
    misses, false_alarms = np.r_[0, 0, tippett.misses, 1, 1], np.r_[1, 1, tippett.false_alarms, 0, 0]
    with _axes(2.9) as (figure, axes):
        axes.plot(places, misses, color=_SAME, label="same speaker: share below")
        axes.plot(places, false_alarms, "--", color=_DIFFERENT, label="different speakers: share at or above")
        axes.axvline(0, color="#888888", linewidth=0.6)
        axes.axvline(log10_lr, color="black", linewidth=1.8, label=f"this case ({log10_lr:+.2f})")
        axes.set(xlabel="log₁₀ likelihood ratio", ylabel="Share of trials", xlim=places[[0, -1]], ylim=(0, 1))
    return figure


def timeline_figure(stretches: Sequence[Stretch], score: float, baseline: float) -> Figure:
    starts, ends, scores = np.array([(part.start, part.end, part.score) for part in stretches]).T
    colours = [_SAME if value > baseline else _DIFFERENT for value in scores]
    with _axes(2.1) as (figure, axes):
        axes.use_sticky_edges = False
        axes.bar(
            starts, scores - baseline, ends - starts, baseline, align="edge", color=colours, edgecolor="white"
        )
        axes.axhline(score, color="black", linestyle="--", linewidth=1, label="the whole recording")
        axes.axhline(baseline, color="#555555", linewidth=1, label="an average side of the population")
        axes.xaxis.set_major_formatter(lambda seconds, _: clock(seconds).removesuffix(".0"))
        axes.set(xlabel="Time in the questioned recording", ylabel="Score", xlim=(starts[0], ends[-1]))
    return figure
