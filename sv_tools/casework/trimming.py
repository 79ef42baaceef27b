"""Cutting a system folder's stages down to the reference population.

Front ends work on a whole corpus, so their vectors include the speakers who were left out. Their rows go,
with every id, and so do the terms that no weighting uses. No score changes.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from sv_tools.arrays import Array, Arrays
from sv_tools.backend.vectors import Vectors
from sv_tools.formats import dense, store
from sv_tools.formats.vectors import read_source, sparse_arrays

type Records = Mapping[Path, store.Record]
# Details that only inform whoever trains, and that list sides, utterances or words in clear.
_LISTS = ("empty_sides", "unaligned", "missing_words")


def _replace_arrays(stage: Path, arrays: Arrays) -> None:
    for name in arrays:
        (stage / f"{name}.npy").unlink(missing_ok=True)  # the old file is still mapped into memory
    store.save_arrays(stage, arrays)


def _descendants(stage: Path, records: Records) -> Iterator[Path]:
    for path, record in records.items():
        if "vectors" in record.inputs and Path(record.inputs["vectors"]["path"]).name == stage.name:
            yield path
            yield from _descendants(path, records)


def _trim_source(stage: Path, kept: Vectors, weightings: list[Path]) -> None:
    """Write a front end's output anew, with only these vectors."""
    for file in stage.iterdir():
        if file.suffix in (".npy", ".ark"):
            file.unlink()
    arrays = {"sides": np.array(kept.ids), "amounts": kept.amounts, "digests": kept.digests}
    if kept.terms is None:
        arrays |= dense.write_shard(stage, "vectors", 0, zip(kept.ids, kept.matrix, strict=True))
    else:
        columns = np.unique(kept.matrix.indices)
        if weightings:
            used = np.concatenate([store.load_arrays(path)["keys"] for path in weightings])
            columns = columns[np.isin(kept.terms.keys[columns], used)]
        arrays |= sparse_arrays(kept.matrix[:, columns]) | {"keys": kept.terms.keys[columns]}
    store.save_arrays(stage, arrays)


def _trim_fitted(stage: Path, record: store.Record, rows: Array, is_sparse: bool) -> None:
    """Renumber what refers to the front end's rows. Nothing was fitted on those that go."""
    arrays, trimmed = store.load_arrays(stage), {}
    if "coordinates" in arrays:
        trimmed["coordinates"] = arrays["coordinates"][rows]
        if is_sparse:
            trimmed["basis"] = np.ascontiguousarray(arrays["basis"][:, rows])
    if record.kind == "models":
        has_own_weights = "weights" in arrays or "weights_data" in arrays
        for name in ["background", "cohort_rows"] + ([] if has_own_weights else ["indices"]):
            trimmed[name] = np.searchsorted(rows, arrays[name]).astype(arrays[name].dtype)
    _replace_arrays(stage, trimmed)


def keep_only(stages: Path, sides: Collection[str]) -> None:
    """Remove every other side from the stage outputs in a folder."""
    records = {path: store.read_record(path) for path in stages.iterdir() if (path / store.RECORD).exists()}
    for path, record in records.items():
        if record.kind != "vectors" or "vectors" in record.inputs:
            continue
        source, descendants = read_source(path, record), list(_descendants(path, records))
        rows = np.flatnonzero([side in sides for side in source.ids])
        _trim_source(path, source.take(rows), [at for at in descendants if records[at].stage == "weight"])
        for descendant in descendants:
            _trim_fitted(descendant, records[descendant], rows, source.terms is not None)
    for path, record in records.items():
        record.details = {name: value for name, value in record.details.items() if name not in _LISTS}
        store.record_folder(path, record)
