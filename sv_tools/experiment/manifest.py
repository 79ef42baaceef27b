"""What an experiment holds: for each system, the outputs in EXP/work that it consists of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from sv_tools import options
from sv_tools.formats import store
from sv_tools.stages.fuse import Fuse

FINISHED = "plan/outputs.json"
PLANNED = "plan/planned.json"


class StreamEntry(TypedDict):
    scoring: dict[str, Any]  # the options of its `score`
    method: list[str]
    outputs: dict[str, list[str]]  # by split


class SystemEntry(TypedDict):
    streams: dict[str, StreamEntry]
    weights: list[float]
    size_powers: list[float]  # the options of its `fuse`
    pooled: list[str]  # each split's scores


def stream_weights(entry: Mapping[str, Any], sides: float) -> list[float]:
    """Of each of a system's streams in its score, for an enrolment of so many sides."""
    if (count := len(entry["streams"])) == 1:
        return [1.0]
    weights: list[float] = options.from_json(Fuse, entry).weights_for(count, sides).tolist()
    return weights


def work_of(entry: SystemEntry) -> set[str]:
    outputs = (names for stream in entry["streams"].values() for names in stream["outputs"].values())
    return {name for names in outputs for name in names} | set(entry["pooled"])


def read_manifest(exp: Path, *, reported_only: bool = False) -> dict[str, SystemEntry]:
    """The systems that have been run to the end, or only those in the report."""
    entries: dict[str, SystemEntry] = store.read_json(exp / FINISHED) if (exp / FINISHED).exists() else {}
    if not reported_only:
        return entries
    return {name: entries[name] for name in store.read_json(exp / "report/results.json") if name in entries}
