"""A record and its arrays in one zip file, which one rename replaces and whose CRCs show damage.

The arrays are the fields of a single `.npy`, since reading dozens of small ones would slow a search.
"""

import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from sv_tools.arrays import Arrays
from sv_tools.formats import store

_ARRAYS = "arrays.npy"


class DamagedBundleError(Exception):
    """The file no longer holds what was written."""


def write_bundle(path: Path, record: store.Record, arrays: Arrays) -> None:
    widest_first = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # which keeps every field aligned
    fields = np.zeros((), [(name, arrays[name].dtype, arrays[name].shape) for name in widest_first])
    for name, values in arrays.items():
        fields[name] = values
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(store.RECORD, json.dumps(asdict(record)))
        with archive.open(_ARRAYS, "w") as member:
            np.lib.format.write_array(member, fields, (2, 0), allow_pickle=False)
    store.write_file(path, content.getvalue(), precious=True)


def _members(path: Path, *names: str) -> list[bytes]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return [archive.read(name) for name in names]
        except MemoryError:
            raise
        except Exception as error:  # zipfile and its decompressors raise a dozen kinds for damaged headers
            raise DamagedBundleError(path) from error


def _record(path: Path, content: bytes) -> store.Record:
    if (record := store.parse_record(content, path)) is None:
        raise DamagedBundleError(path)
    return record


def read_bundle_record(path: Path) -> store.Record:
    return _record(path, *_members(path, store.RECORD))


def read_bundle(path: Path) -> tuple[store.Record, Arrays]:
    record, content = _members(path, store.RECORD, _ARRAYS)
    fields = np.load(io.BytesIO(content), max_header_size=len(content))
    return _record(path, record), {name: fields[name] for name in fields.dtype.names}
