"""A system folder's enrolled speakers: one file each in `speakers/`, changed under a lock.

Formats 1 and 2 kept a folder for each speaker, under the name as it was typed.
"""

import contextlib
import fcntl
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sv_tools.arrays import Arrays
from sv_tools.casework.exhibits import Exhibit
from sv_tools.casework.names import normal_name, printable
from sv_tools.casework.speakers import Speaker
from sv_tools.errors import InputError, some
from sv_tools.formats import store
from sv_tools.formats.bundles import DamagedBundleError, read_bundle, read_bundle_record, write_bundle

_STORED = re.compile(r"[0-9a-f]{32}(\.zip)?")


@dataclass(frozen=True)
class Unusable:
    """An enrolled speaker who cannot be weighed."""

    name: str
    reason: str


@dataclass(frozen=True)
class Listed:
    speaker: str
    systems: list[str]  # that can weigh them
    recordings: list[str]
    files: list[Exhibit]
    fault: str | None = None


def _stored_name(path: Path) -> str:
    """Where damage has taken the name, the file's own stands for it."""
    try:
        record = store.find_record(path) if path.is_dir() else read_bundle_record(path)
    except DamagedBundleError:
        record = None
    return str(record.details["name"]) if record else path.name


def _read_stored(path: Path) -> tuple[store.Record, Arrays]:
    if not path.is_dir():
        return read_bundle(path)
    try:
        return store.read_record(path), store.load_arrays(path)
    except InputError as error:
        raise DamagedBundleError(path) from error


class Roster:
    def __init__(self, system: Path) -> None:
        self._system, self._folder = system, system / "speakers"

    def paths(self) -> list[Path]:
        found = {path.name: path for path in self._folder.glob("*") if _STORED.fullmatch(path.name)}
        return [path for name, path in sorted(found.items()) if f"{name}.zip" not in found]

    def names(self) -> list[str]:
        return sorted(map(_stored_name, self.paths()))

    def _path_for(self, name: str) -> Path:
        return self._folder / f"{store.fingerprint(normal_name(name))}.zip"  # a name never becomes a path

    def _paths_of(self, name: str) -> list[Path]:
        """What is stored under a name, newest first. There are two only if a replacement was cut short."""
        earlier = [self._folder / store.fingerprint(name)]
        if not earlier[0].exists():
            folders = (path for path in self._folder.glob("?" * 32) if _STORED.fullmatch(path.name))
            earlier = [path for path in folders if normal_name(_stored_name(path)) == normal_name(name)][:1]
        if _STORED.fullmatch(name) and (path := self._folder / name).exists() and _stored_name(path) == name:
            return [path]
        return [path for path in (self._path_for(name), *earlier) if path.exists()]

    def _require(self, name: str) -> list[Path]:
        if not (paths := self._paths_of(name)):
            raise InputError(
                f"'{printable(name)}' is not enrolled in {self._system}. Enrolled: "
                f"{printable(some(self.names(), 20)) or 'no one'}."
            )
        return paths

    def require_absent(self, name: str) -> None:
        if self._paths_of(name):
            raise InputError(f"'{name}' is already enrolled. Give --replace, with all their recordings.")

    def _read(self, path: Path, system: store.Record) -> Speaker | Unusable:
        try:
            record, arrays = _read_stored(path)
        except DamagedBundleError:
            return Unusable(
                _stored_name(path), f"is damaged, in {path}. Enrol again with --replace, or give --remove"
            )
        if record.inputs["system"]["fingerprint"] != system.fingerprint:
            return Unusable(
                record.details["name"], "was enrolled with another system. Enrol again with --replace"
            )
        return Speaker.from_stored(record, arrays)

    def speaker(self, name: str, system: store.Record) -> Speaker:
        found = self._read(self._require(name)[0], system)
        if isinstance(found, Unusable):
            raise InputError(f"'{printable(name)}' {found.reason}.")
        return found

    def speakers(self, system: store.Record) -> Iterator[Speaker | Unusable]:
        for path in self.paths():
            with contextlib.suppress(FileNotFoundError):  # removed since the listing
                yield self._read(path, system)

    def listing(self, system: store.Record) -> list[Listed]:
        listed = []
        for speaker in self.speakers(system):
            if isinstance(speaker, Unusable):
                listed.append(Listed(speaker.name, [], [], [], speaker.reason))
            else:
                systems = [name for name in system.details["systems"] if name not in speaker.unused]
                listed.append(Listed(speaker.name, systems, speaker.files, list(speaker.exhibits)))
        return sorted(listed, key=lambda entry: entry.speaker)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """One change at a time. Whoever holds the lock deletes what a killed change left behind.

        The lock is on the system's record, which is open for writing only because NFS needs that.
        """
        with (self._system / store.RECORD).open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            store.remove_scratch(self._folder)
            yield

    def remove_leftovers(self) -> None:
        with self._locked():
            pass

    def add(self, speaker: Speaker, system: store.Record, *, replace: bool) -> None:
        with self._locked():
            if not replace:
                self.require_absent(speaker.name)
            self._folder.mkdir(0o700, exist_ok=True)
            replaced, path = self._paths_of(speaker.name), self._path_for(speaker.name)
            write_bundle(path, speaker.record(system), speaker.arrays())
            self._delete([other for other in replaced if other != path])

    def remove(self, name: str) -> None:
        """It reads nothing of the speaker, so damage cannot stop it."""
        with self._locked():
            self._delete(self._require(name))

    def _delete(self, paths: list[Path]) -> None:
        for path in reversed(paths):
            with store.scratch_beside(path) as scratch:
                path.rename(scratch / "removed")
