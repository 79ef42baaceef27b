"""Stretches of time in a recording, in seconds."""

import bisect
import math
import re
from collections.abc import Iterable, Sequence

from sv_tools.errors import InputError
from sv_tools.formats.texts import shortened

type Span = tuple[float, float]  # an infinite end is the recording's


def seconds_of(text: str) -> float:
    """From seconds, minutes:seconds or hours:minutes:seconds, with a decimal point or comma."""
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or not all(map(math.isfinite, parts)):
        raise InputError(f"'{shortened(text)}' is not a time. Give seconds, or minutes:seconds.")
    return float(sum(part * 60**place for place, part in enumerate(reversed(parts))))


def parse_spans(text: str) -> list[Span]:
    """Spans typed by hand, such as `0:10-1:05,90-120`. `5:00-` runs to the end."""
    spans = []
    for item in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text))):
        if not (found := re.fullmatch(r"([\d:.]+)-([\d:.]*)", item)):
            raise InputError(
                f"'{shortened(item)}' is not a span of time. "
                "Write START-END with a decimal point, as in 0:10-1:05,90-120.5."
            )
        spans.append((seconds_of(found[1]), seconds_of(found[2]) if found[2] else math.inf))
    if not spans:
        raise InputError("No span of time is given. Write START-END, as in 0:10-1:05,90-120.5.")
    return checked(spans)


def checked(spans: Iterable[Span]) -> list[Span]:
    listed = [(float(start), float(end)) for start, end in spans]
    for start, end in listed:
        if not 0 <= start < end:
            raise InputError(f"The span from {start:g} s to {end:g} s must end after it starts. Correct it.")
    return listed


def merged(spans: Iterable[Span], gap: float = 0.0) -> list[Span]:
    """In order, and joined where they lie no more than `gap` apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        elif end > start:
            joined.append((start, end))
    return joined


def within(spans: Sequence[Span], span: Span) -> list[Span]:
    """The parts of merged `spans` that lie in `span`."""
    first = bisect.bisect_right(spans, span[0], key=lambda other: other[1])
    last = bisect.bisect_left(spans, span[1], key=lambda other: other[0])
    return [(max(start, span[0]), min(end, span[1])) for start, end in spans[first:last]]


def without(spans: Iterable[Span], removed: Iterable[Span]) -> list[Span]:
    edges = [-math.inf, *(edge for span in merged(removed) for edge in span), math.inf]
    gaps = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]
    return [part for span in spans for part in within(gaps, span)]


def share_within(spans: Sequence[Span], span: Span) -> float:
    """How much of `span` the merged `spans` cover. An instant, or a span with no end, counts by its start."""
    start, end = span
    if math.isinf(end) or end <= start:
        end = start + (1.0 if math.isinf(end) else 0.001)
    return sum(last - first for first, last in within(spans, (start, end))) / max(end - start, 1e-9)
