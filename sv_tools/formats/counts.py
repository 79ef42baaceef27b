"""Joining the counts of a corpus's parts into one stored CSR matrix, without holding it in memory."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np

from sv_tools.arrays import Array, Arrays, offsets_of

KEYS_AT_ONCE = 1 << 21


def write_part(folder: Path, number: int, counts: Arrays) -> Arrays:
    """Put the matrix aside, and return what is known of each side."""
    for name in ("keys", "data", "indices"):
        np.save(folder / f"{name}.{number}.npy", counts[name])
    return {"sizes": np.diff(counts["indptr"]), "amounts": counts["amounts"], "digests": counts["digests"]}


def _write_header(file: IO[bytes], kind: str, length: int) -> int:
    """numpy pads a header so that its size does not depend on the length."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": (length,)})
    return file.tell()


def _merge_keys(paths: Sequence[Path], output: Path, scratch: Path) -> None:
    """Write the sorted distinct keys, a range at a time, and to `scratch` each part's new columns."""

    def between(path: Path, low: int, high: int) -> Array:
        keys = np.load(path, mmap_mode="r")
        return np.array(keys[slice(*np.searchsorted(keys, np.array([low, high], np.uint64)))])

    stride = max(KEYS_AT_ONCE >> 10, 1)
    sample = np.sort(np.concatenate([np.load(path)[::stride].copy() for path in paths]))
    edges, width = [0, *sample[:: KEYS_AT_ONCE // stride][1:].tolist(), 2**64 - 1], 0
    with output.open("wb") as merged:
        _write_header(merged, "<u8", 0)
        for low, high in pairwise(edges):
            pieces = [between(path, low, high) for path in paths]
            keys = np.sort(np.concatenate(pieces))
            keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]
            for place, piece in enumerate(pieces):
                with (scratch / f"{place}.columns").open("ab") as columns:
                    columns.write((np.searchsorted(keys, piece) + width).astype("<i4").data)
            merged.write(keys.data)
            width += len(keys)
        _write_header(merged, "<u8", width)


def merge_parts(
    parts: Sequence[tuple[Path, int]], sizes: Sequence[Array], order: Array, folder: Path, scratch: Path
) -> None:
    """`parts` are each one's folder and number, and `sizes` counts the entries of its rows. `order` lists all
    the rows as they are to be stored."""
    _merge_keys([source / f"keys.{number}.npy" for source, number in parts], folder / "keys.npy", scratch)
    starts = offsets_of(np.concatenate(sizes)[order])
    np.save(folder / "indptr.npy", starts.astype(np.int32) if starts[-1] < 2**31 else starts)
    places = np.split(starts[np.argsort(order)], offsets_of(list(map(len, sizes)))[1:-1])
    for name, kind in [("data", "<f4"), ("indices", "<i4")]:
        with (folder / f"{name}.npy").open("wb") as file:
            first = _write_header(file, kind, int(starts[-1]))
            for at, (source, number) in enumerate(parts):
                values = np.load(source / f"{name}.{number}.npy")
                if name == "indices":
                    values = np.fromfile(scratch / f"{at}.columns", kind)[values]
                for place, (start, stop) in zip(places[at], pairwise(offsets_of(sizes[at])), strict=True):
                    file.seek(first + values.itemsize * place)
                    file.write(values[start:stop].data)
