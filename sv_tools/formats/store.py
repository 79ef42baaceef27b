"""Stored outputs and their records.

An output is a folder with `record.json`, or a single file with its record in `.NAME.json` beside it.
Outputs are built under another name and renamed into place, so they appear whole or not at all.
"""

import contextlib
import hashlib
import json
import logging
import os
import secrets
import shutil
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
    sha256: str = ""  # of a single file
    format: int = FORMAT


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_hash(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _record_path(output: Path) -> Path:
    return output / RECORD if output.is_dir() else output.with_name(f".{output.name}.json")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and make it again.") from error


def _stored_record(output: Path) -> Record | None:
    path = _record_path(output)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"{output} has format {stored['format']}, from a newer sv-tools. Upgrade.")
        migrate_record(stored)
        return Record(**stored)
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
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
            whole = file_hash(output) == record.sha256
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


def load_arrays(output: Path, prefix: str = "") -> "Arrays":
    import numpy as np

    paths = output.glob(f"{prefix}*.npy")
    return {path.stem.removeprefix(prefix): np.asarray(np.load(path, mmap_mode="c")) for path in paths}


def save_arrays(folder: Path, arrays: "Arrays") -> None:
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
    """A temporary folder on the output's file system."""
    scratch = output.resolve().with_name(f".partial-{secrets.token_hex(6)}")
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_file(path: Path, content: str | bytes) -> None:
    with scratch_beside(path) as scratch:
        (scratch / "new").write_bytes(content.encode() if isinstance(content, str) else content)
        (scratch / "new").replace(path.resolve())


def commit(staged: Path, output: Path, record: Record) -> None:
    """Move a finished file or folder into place with its record. `staged` lies in a scratch folder."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    if staged.is_dir():
        record.files = _files_in(staged)
        written = staged / RECORD
    else:
        record.sha256 = file_hash(staged)
        written = staged.with_name(RECORD)
    written.write_text(json.dumps(asdict(record), ensure_ascii=False, default=str), encoding="utf-8")
    if not staged.is_dir():
        if output.exists() and output.stat().st_size and find_record(output) is None:
            kept = output.rename(output.with_name(f"{output.name}.changed-{file_hash(output)[:8]}"))
            log.warning("%s had been changed since it was written. It is kept as %s.", output, kept.name)
        output.unlink(missing_ok=True)  # so that the old file never stands beside the new record
        written.replace(_record_path(output))
    elif output.exists():
        check_writable(output, [], folder=True)
        output.rename(staged.with_name("replaced"))
    staged.replace(output)
