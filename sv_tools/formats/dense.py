"""Dense vectors as Kaldi archives, and other tools' vector files."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sv_tools.arrays import Array, Arrays
from sv_tools.errors import InputError, some
from sv_tools.formats import kaldi
from sv_tools.formats.texts import shortened
from sv_tools.memory import require_memory

if TYPE_CHECKING:
    from sv_tools.formats.datadir import DataDir


def write_shard(folder: Path, name: str, shard: int, entries: Iterable[tuple[str, Array]]) -> Arrays:
    offsets = kaldi.write_archive(folder / f"{name}.{shard}.ark", entries)
    return {f"{name}_offsets": offsets, "shards": np.full(len(offsets), shard)}


def script_file(output: Path, index: Arrays) -> dict[str, str]:
    entries = sorted(
        zip(*(index[name].tolist() for name in ("sides", "shards", "vectors_offsets")), strict=True)
    )
    return {
        "vectors.scp": "".join(
            f"{side} {output}/vectors.{shard}.ark:{offset}\n" for side, shard, offset in entries
        )
    }


def _read_npz(path: Path) -> list[tuple[str, Array]]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require_memory(2.0 * size, f"Reading {path}", "Ask for more memory, or save it as a Kaldi archive.")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        names = [array for array in arrays.values() if array.dtype.kind in "US"]
        tables = [array for array in arrays.values() if array.ndim == 2]
        entries = (
            zip(names[0].astype(str).tolist(), tables[0], strict=True)
            if len(names) == len(tables) == 1
            else arrays.items()
        )
        return [(key, np.atleast_1d(vector.astype(np.float32).squeeze())) for key, vector in entries]
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not an npz file of one array a side, or of an array of ids and a matrix "
            f"({error}). Save it so."
        ) from error


def read_foreign(path: Path) -> dict[str, Array]:
    """Vectors by id, from a Kaldi archive or script file, or from an npz file."""
    vectors: dict[str, Array] = {}
    for key, vector in (
        _read_npz(path) if path.suffix == ".npz" else kaldi.read_table(kaldi.specifier_of(path), vectors=True)
    ):
        first = next(iter(vectors.values()), vector)
        problems = {
            "appears twice": key in vectors,
            "has a space in its id": len(key.split()) != 1,
            f"has the shape {vector.shape}, and the first has {first.shape}": vector.shape != first.shape[:1],
            "holds NaN or infinite values": not np.isfinite(vector).all(),
        }
        if problem := next((problem for problem, found in problems.items() if found), None):
            raise InputError(f"{path}: the vector '{shortened(key)}' {problem}. Correct or remove it.")
        vectors[key] = vector
    if not vectors:
        raise InputError(f"{path} holds no vectors.")
    return vectors


def embeddings_file(data: DataDir) -> Path | None:
    return next((data.path / name for name in ("embeddings.scp", "embeddings.npz") if data.has(name)), None)


def read_embeddings(data: DataDir, path: Path | None = None) -> dict[str, list[Array]]:
    """Each side's vector, or else those of all its utterances; by default from the data directory's file."""
    path = path or embeddings_file(data) or data.require("embeddings.scp", "the embedding system")
    vectors = read_foreign(path)
    grouped = data.utterances.group_by("side", maintain_order=True).agg("utterance").iter_rows()
    members = {side: [side] if side in vectors else names for side, names in grouped}
    if missing := [name for names in members.values() for name in names if name not in vectors]:
        if len(missing) == sum(map(len, members.values())):
            raise InputError(
                f"{path} has no vector for any side or utterance, such as '{missing[0]}'. Use the same ids."
            )
        raise InputError(
            f"{path} has no vector for {some(missing)}. Compute them, or remove them from utt2spk."
        )
    return {side: [vectors[name] for name in names] for side, names in members.items()}
