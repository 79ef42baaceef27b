"""A record and its arrays in one zip file, which one rename replaces and whose CRCs show damage.

The arrays are the fields of one numpy structure, whose dtype is in the record as `details.fields`. Parsing a
`.npy` header for each would take most of a search's time.
"""

import io
import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sv_tools.arrays import Arrays
from sv_tools.formats import store

_ARRAYS = "arrays"


class DamagedBundleError(Exception):
    """The file no longer holds what was written."""


def write_bundle(path: Path, record: store.Record, arrays: Arrays) -> None:
    widest_first = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # which keeps every field aligned
    layout = [(name, arrays[name].dtype.str, arrays[name].shape) for name in widest_first]
    record, fields = replace(record, details=record.details | {"fields": layout}), np.zeros((), layout)
    for name, values in arrays.items():
        fields[name] = values
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(store.RECORD, json.dumps(asdict(record)))
        archive.writestr(_ARRAYS, fields.tobytes())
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
    stored, content = _members(path, store.RECORD, _ARRAYS)
    record = _record(path, stored)
    layout = [(name, kind, tuple(shape)) for name, kind, shape in record.details["fields"]]
    fields = np.frombuffer(content, layout).reshape(())
    return record, {name: fields[name] for name, _, _ in layout}
