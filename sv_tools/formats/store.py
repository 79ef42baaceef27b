"""Stored outputs and their records.

An output is a folder with `record.json`, or a single file with its record in `.NAME.json` beside it.
Outputs are built under another name and renamed into place, so they appear whole or not at all.
A folder's files are checked by size. A sealed folder, which is kept and moved about, also has their hashes.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
import secrets
import shutil
import time
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools.errors import InputError, some
from sv_tools.formats.migrations import migrate_record

if TYPE_CHECKING:
    from sv_tools.arrays import Arrays

log = logging.getLogger(__name__)

FORMAT = 3
RECORD = "record.json"
_COARSEST_STAMP = 2.0  # seconds, as on FAT
_HASHES: dict[tuple[Path, int, int, int, int], str] = {}


@dataclass
class Record:
    kind: str
    stage: str
    settings: dict[str, Any]
    fingerprint: str
    inputs: dict[str, dict[str, str]]  # role -> its fingerprint, and its path from the output's parent folder
    fitted_on: list[str]  # speakers seen by anything that was fitted on the way here
    chain: list[dict[str, Any]]  # the front end and transforms, which must match wherever two outputs meet
    details: dict[str, Any]
    files: dict[str, int] = field(default_factory=dict)  # name -> bytes
    sha256: str = ""  # of a single file; in a sealed folder, of the rest of this record
    checksums: dict[str, str] = field(default_factory=dict)  # in a sealed folder, name -> SHA-256
    format: int = FORMAT


def _json_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def fingerprint(value: object) -> str:
    return _json_hash(value)[:32]


def _seal(stored: dict[str, Any]) -> str:
    return _json_hash(stored | {"sha256": ""})


def file_hash(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def remembered_hash(path: Path) -> str:
    """For staleness, where a job asks for one file's hash many times. It trusts the file's time stamps, so it
    is no check for damage. A file that has only just changed could do so again within the same stamp."""
    status = path.stat()
    version = (path, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    is_settled = time.time() - max(status.st_ctime, status.st_mtime) > _COARSEST_STAMP
    hashed = _HASHES.get(version) or file_hash(path)
    if is_settled:
        _HASHES[version] = hashed
    return hashed


def _record_path(output: Path) -> Path:
    return output / RECORD if output.is_dir() else output.with_name(f".{output.name}.json")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and make it again.") from error


def parse_record(content: bytes, output: Path) -> Record | None:
    """None if it is damaged."""
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise InputError(f"{output} has format {stored['format']}, from a newer sv-tools. Upgrade.")
        if stored.get("checksums") and stored["sha256"] != _seal(stored):
            return None
        migrate_record(stored)
        return Record(**stored)
    except ValueError, TypeError, KeyError:
        return None


def _stored_record(output: Path) -> Record | None:
    try:
        return parse_record(_record_path(output).read_bytes(), output)
    except FileNotFoundError, NotADirectoryError:
        return None


def find_record(output: Path) -> Record | None:
    """The record of a whole, unchanged output."""
    record = _stored_record(output)
    if record is None:
        return None
    try:
        if output.is_dir():
            whole = all((output / name).stat().st_size == size for name, size in record.files.items())
        else:
            whole = remembered_hash(output) == record.sha256
    except FileNotFoundError:
        return None
    return record if whole else None


def read_record(output: Path, kind: str | None = None) -> Record:
    record = find_record(output)
    if record is None:
        state = "is incomplete, changed, or not from sv-tools" if output.exists() else "does not exist"
        raise InputError(f"{output} {state}. Run the stage that makes {kind or 'it'}.")
    if kind is not None and record.kind != kind:
        raise InputError(f"{output} holds {record.kind} from {record.stage}, but {kind} are needed here.")
    return record


def changed_files(folder: Path, record: Record) -> list[str]:
    """The files of a sealed folder that no longer hold what was written."""
    return [name for name, checksum in record.checksums.items() if file_hash(folder / name) != checksum]


def referenced(output: Path, record: Record, role: str) -> Path:
    """The input that an output refers to in place of holding a copy."""
    reference = record.inputs[role]
    path = Path(os.path.normpath(output.resolve().parent / reference["path"]))
    found = find_record(path)
    if found is None or found.fingerprint != reference["fingerprint"]:
        raise InputError(
            f"{output} refers to {path}, which has changed or gone. Restore it, or run {record.stage} again."
        )
    return path


def load_arrays(output: Path, prefix: str = "") -> Arrays:
    import numpy as np

    arrays = {}
    for path in output.glob(f"{prefix}*.npy"):
        try:
            arrays[path.stem.removeprefix(prefix)] = np.asarray(np.load(path, mmap_mode="c"))
        except (ValueError, EOFError, SyntaxError, tokenize.TokenError) as error:
            raise InputError(f"{path} is damaged. Restore {output}, or make it again.") from error
    return arrays


def save_arrays(folder: Path, arrays: Arrays) -> None:
    import numpy as np

    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def _files_in(folder: Path) -> dict[str, int]:
    found = sorted(path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.lstat().st_size for path in found}


def foreign_files(folder: Path) -> list[str]:
    """Files in a folder that its record does not list."""
    record = _stored_record(folder)
    own = {RECORD, *record.files} if record else set()
    return [name for name in _files_in(folder) if name not in own]


def check_writable(output: Path, inputs: Iterable[Path], *, folder: bool) -> None:
    target = output.resolve()
    for source in inputs:
        if source.resolve().is_relative_to(target):
            raise InputError(
                f"The output {output} would overwrite the input {source}. Choose another output."
            )
    if output.exists() and not (output.is_dir() if folder else output.is_file()):
        raise InputError(
            f"{output} exists and is not a {'folder' if folder else 'file'}. Choose another output."
        )
    if folder and output.exists() and (foreign := foreign_files(output)):
        raise InputError(
            f"{output} holds files that this stage did not write ({some(foreign)}). Choose another output."
        )


def check_replaceable(output: Path, kind: str, stage: str) -> None:
    """Refuse an output that is someone else's file, or is ours but of another sort."""
    record = _stored_record(output)
    if output.is_file() and output.stat().st_size and record is None:
        raise InputError(
            f"{output} exists, and sv-tools has no record of writing it. Remove it, or choose another output."
        )
    if output.exists() and record and (record.stage != stage if output.is_file() else record.kind != kind):
        raise InputError(
            f"{output} holds {record.kind} from {record.stage}, which {stage} would replace. "
            "Remove it, or choose another output."
        )


def remove(output: Path) -> None:
    """Delete an output, unless someone has changed it or added to it."""
    if output.is_file() and find_record(output):
        record_path = _record_path(output)
        output.unlink()
        record_path.unlink()
    elif output.is_dir() and _stored_record(output) and not foreign_files(output):
        with scratch_beside(output) as scratch:
            output.rename(scratch / "removed")


@contextlib.contextmanager
def scratch_beside(output: Path) -> Iterator[Path]:
    """A temporary folder on the output's file system, which other users cannot enter."""
    scratch = output.resolve().with_name(f".partial-{secrets.token_hex(6)}")
    scratch.mkdir(0o700, parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_scratch(folder: Path) -> None:
    """Delete the temporary folders that killed processes left. No live process may be writing there."""
    for scratch in folder.glob(".partial-*"):
        if re.fullmatch(r"\.partial-[0-9a-f]{12}", scratch.name):
            shutil.rmtree(scratch, ignore_errors=True)


def write_file(path: Path, content: str | bytes, *, precious: bool = False) -> None:
    """A `precious` file is its owner's alone, and is on the disk before it replaces another."""
    with scratch_beside(path) as scratch:
        (scratch / "new").touch(0o600 if precious else 0o666)
        with (scratch / "new").open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if precious:
                file.flush()
                os.fsync(file.fileno())
        (scratch / "new").replace(path.resolve())


def _write_record(path: Path, record: Record) -> None:
    path.write_text(json.dumps(asdict(record), ensure_ascii=False, default=str), encoding="utf-8")


def record_folder(folder: Path, record: Record) -> None:
    """Write a folder's record, with the files that it now has."""
    (folder / RECORD).unlink(missing_ok=True)
    record.files = _files_in(folder)
    _write_record(folder / RECORD, record)


def _seal_folder(folder: Path, record: Record) -> None:
    record.files = _files_in(folder)
    record.checksums = {name: file_hash(folder / name) for name in record.files}
    record.sha256 = _seal(asdict(record))
    _write_record(folder / RECORD, record)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


def commit(staged: Path, output: Path, record: Record, *, sealed: bool = False) -> None:
    """Move a finished file or folder into place with its record. `staged` lies in a scratch folder.

    A `sealed` folder gets the hash of every file, and is closed to other users.
    """
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    if staged.is_dir():
        (_seal_folder if sealed else record_folder)(staged, record)
        if output.exists():
            check_writable(output, [], folder=True)
            output.rename(staged.with_name("replaced"))
    else:
        record.sha256 = file_hash(staged)
        _write_record(written := staged.with_name(RECORD), record)
        if output.exists() and output.stat().st_size and find_record(output) is None:
            kept = output.rename(output.with_name(f"{output.name}.changed-{file_hash(output)[:8]}"))
            log.warning("%s had been changed since it was written. It is kept as %s.", output, kept.name)
        output.unlink(missing_ok=True)  # so that the old file never stands beside the new record
        written.replace(_record_path(output))
    staged.replace(output)
