"""A system folder, opened: its systems' streams, its checks and its calibrations."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.casework.conditions import ConditionChecks
from sv_tools.casework.deployed import DeployedStream, Scored, input_needed
from sv_tools.casework.ratios import Calibrations
from sv_tools.casework.repeats import PopulationCopies
from sv_tools.errors import InputError, some
from sv_tools.experiment.manifest import stream_weights
from sv_tools.formats import store
from sv_tools.stages.common.sample import MissingInputError

UNCOVERED = "was not validated on speech like this: "
_UNCHECKED = (
    "This system folder is from an earlier release, and lacks the checks of conditions and of its own "
    "content: on material unlike its population the ratio can be wrong by any amount. Train it again to have "
    "them."
)


def damaged(folder: Path, how: str) -> InputError:
    return InputError(
        f"The system folder {folder} is damaged: {how}. Restore it from a copy. Or train it again into a new "
        "folder with the same data and options, and move speakers/ there."
    )


def read_system_record(folder: Path) -> store.Record:
    if (folder / "stages").is_dir() and store.find_record(folder) is None:
        raise damaged(folder, f"a file is missing or has changed its size, or {store.RECORD} has changed")
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Give a system folder from recipes/case/train.sh.")
    return store.read_record(folder, "system")


def _changed_files(folder: Path, record: store.Record) -> list[str]:
    """Formats 1 and 2 have no hashes. There, only the damage that would crash the process is found."""
    if record.checksums:
        return store.changed_files(folder, record)
    starts = (folder / name for name in record.files if name.endswith("indptr.npy"))
    return [
        str(path.relative_to(folder))
        for path in starts
        if (np.diff(store.load_arrays(path.parent, path.stem)[""]) < 0).any()
    ]


def folder_notes(record: store.Record) -> list[str]:
    notes = [" ".join(record.details["note"].split())] if record.details["note"] else []
    return notes if "checks" in record.details else [*notes, _UNCHECKED]


class SystemFolder:
    """Opening it checks the content of every file."""

    def __init__(self, path: Path, record: store.Record) -> None:
        if changed := _changed_files(path, record):
            raise damaged(path, f"the content of {some(changed)} has changed")
        self.path, self.record = path, record
        self.systems: dict[str, dict[str, Any]] = record.details["systems"]
        self.background: dict[str, str] = record.details["background"]
        self.streams = {
            name: {
                stream: DeployedStream(path / "stages", entry) for stream, entry in system["streams"].items()
            }
            for name, system in self.systems.items()
        }
        every_stream = [stream for streams in self.streams.values() for stream in streams.values()]
        self.checks = ConditionChecks(path, record.details, every_stream)
        self.copies = PopulationCopies(path, self.background, every_stream)
        self.calibrations = Calibrations(path, record)

    @cached_property
    def audio_streams(self) -> list[DeployedStream]:
        every_stream = (stream for streams in self.streams.values() for stream in streams.values())
        return [stream for stream in every_stream if input_needed(stream.records[0]) == "audio"]

    def needs_audio(self, system: str) -> bool:
        return "audio" in self.systems[system]["needs"]

    def sides_of(self, speakers: Sequence[str]) -> set[str]:
        return {side for side, speaker in self.background.items() if speaker in speakers}

    def checks_of(self, system: str) -> list[str]:
        return list(dict.fromkeys(name for stream in self.streams[system].values() for name in stream.checks))

    def stream_weights(self, system: str, streams: Sequence[Scored]) -> list[float]:
        return stream_weights(self.systems[system], streams[0].sides)

    def unit_of(self, system: str) -> str:
        """Of its amounts of speech."""
        stream = next(iter(self.streams[system].values()))
        if stream.lineage.source.terms:
            return "tokens"
        return "seconds of speech" if stream in self.audio_streams else "embeddings"

    def require_enough(self, system: str, role: str, amount: float) -> None:
        if amount < (least := self.systems[system]["least"][role]):
            raise MissingInputError(
                f"{least:.0f} {self.unit_of(system)} in the {role}, which has {amount:.0f}"
            )

    def refuse_if_none(self, unused: Mapping[str, str], action: str) -> None:
        if len(unused) < len(self.systems):
            return
        reasons = ". ".join(f"{system} {reason}" for system, reason in unused.items())
        if any(reason.startswith(UNCOVERED) for reason in unused.values()):
            raise InputError(f"Declining to {action}, since a ratio could mislead: {reasons}.")
        raise InputError(f"There is too little speech, or not the right input, to {action}: {reasons}.")
