"""A case's files as a user gives them, and the command that says so."""

import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sv_tools.casework.names import printable
from sv_tools.errors import InputError, some
from sv_tools.formats.case_files import CaseFiles, group_case_files, parse_spans
from sv_tools.stages.common.sample import Sample

type Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
type Spans = str | Sequence[tuple[float, float]]


def as_list(values: Sequence[str] | str) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


@dataclass(frozen=True)
class Given:
    """Files, and the part of them that is meant."""

    paths: list[Path]
    channel: str | None
    who: str | None
    spans: Sequence[tuple[float, float]]

    @classmethod
    def of(cls, files: Files, channel: str | None, who: str | None, spans: Spans) -> Given:
        paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
        if not paths:
            raise InputError("No files are given. Name a recording or a transcript.")
        if isinstance(spans, str):
            spans = parse_spans(spans) if spans else ()
        return cls(paths, channel, who, spans)

    def _case_files(self, paths: Sequence[Path]) -> CaseFiles:
        files = CaseFiles.of(paths, self.channel, self.who, self.spans)
        files.name = printable(files.name)
        return files

    def recording(self) -> CaseFiles:
        return self._case_files(self.paths)

    def sessions(self, labels: list[str]) -> list[Sample]:
        """`labels` name each recording's session, or that of all. With none, each is a session."""
        groups = group_case_files(self.paths)
        if self.spans and len(groups) > 1:
            raise InputError(
                "--spans are times in one recording, and several are given. Give each an RTTM file."
            )
        recordings = [self._case_files(paths) for paths in groups]
        if not labels:
            return [Sample([recording]) for recording in recordings]
        if len(labels) == 1:
            labels = labels * len(recordings)
        if len(labels) != len(recordings):
            raise InputError(
                f"--sessions has {len(labels)} labels for {len(recordings)} recordings "
                f"({some(recording.name for recording in recordings)}). Give one for each, or one for all."
            )
        labelled = list(zip(recordings, labels, strict=True))
        return [
            Sample([recording for recording, label in labelled if label == session])
            for session in dict.fromkeys(labels)
        ]

    def options(self, prefix: str = "") -> dict[str, object]:
        spans = [f"{start:.10g}-" + ("" if math.isinf(end) else f"{end:.10g}") for start, end in self.spans]
        return {f"{prefix}channel": self.channel, f"{prefix}who": self.who, f"{prefix}spans": spans}


def last_recording(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files before those of the last recording, and those."""
    last = next(group for group in reversed(group_case_files(paths)) if paths[-1] in group)
    count = len(paths) - len(last)
    if not count:
        raise InputError(
            f"There is only one recording in {some(paths)}: files of one name go together. Give the known "
            "speaker's recordings, then a questioned one with another name."
        )
    if set(paths[count:]) != set(last):
        raise InputError(
            f"{some(last)} have one name, so they are taken as the questioned recording, but they do not all "
            "come last. Put them last, or rename those of the known speaker."
        )
    return list(paths[:count]), last


def command_line(name: str, options: dict[str, object], *arguments: object) -> str:
    """The command that gives the same result, whether it was asked for by command or from Python."""
    words = ["sv-tools", name]
    for option, value in options.items():
        if value:
            words.append(f"--{option}={','.join(map(str, value)) if isinstance(value, list) else value}")
    plain = [str(argument) for argument in arguments]
    return printable(shlex.join([*words, *["--"] * any(word.startswith("-") for word in plain), *plain]))
