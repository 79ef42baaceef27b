"""Copying a data directory through one of the simple anonymisers."""

import logging
import shutil
from pathlib import Path

import numpy as np

from sv_tools.acoustic.anonymisers import mcadams, shift_pitch
from sv_tools.arrays import Array
from sv_tools.corpora.degradations import Condition
from sv_tools.corpora.degraded import degraded_audio, origin_hash
from sv_tools.corpora.entries import new_data_dir, write_texts
from sv_tools.formats import store, tables
from sv_tools.formats.datadir import SESSIONS_UNKNOWN, read_data_dir
from sv_tools.formats.recordings import recordings_of

log = logging.getLogger(__name__)

_ORIGIN = "anonymised-from"  # a hash of the source and the request, so that asking again redoes nothing
_METHODS = {"mcadams": mcadams, "pitch": shift_pitch}
# All that stays true of the new audio. Embeddings and features would still be those of the old.
_LISTS = (
    "utt2spk",
    "spk2utt",
    "spk2gender*",
    "segments",
    "reco2file_and_channel",
    "side2*",
    SESSIONS_UNKNOWN,
)
_KEPT = (*_LISTS, "text", "words.ctm", "protocol/*", "trials", "enroll", "enrolls", "spk2fold")


def _anonymiser(method: str, strengths: tuple[float, ...]) -> Condition:
    """Its strength is drawn anew for each recording."""

    def change(samples: Array, rate: int, unused: float, rng: np.random.Generator) -> Array:
        return _METHODS[method](samples, rate, rng.uniform(min(strengths), max(strengths)))

    return Condition(method, [(change, 0.0)], tidies=False)


def anonymise_data(
    source: Path,
    output: Path,
    method: str,
    strengths: tuple[float, ...],
    channel: str | None,
    seed: int,
    threads: int,
) -> None:
    """Ids, labels, transcripts and any protocol stay."""
    data = read_data_dir(source)
    data.require("wav.scp", "anonymising")
    origin = origin_hash(data, [method, strengths, channel, seed, output.resolve()])
    if store.find_record(output) and (output / _ORIGIN).exists() and (output / _ORIGIN).read_text() == origin:
        log.info("%s is up to date.", output)
        return
    sources = {data.recordings[found.sides[0]]: found.source for found in recordings_of(data, channel)}
    earlier = tables.read_text(source / "NOTE").strip() + " " if data.has("NOTE") else ""
    setting = " to ".join(f"{strength:g}" for strength in sorted(set(strengths)))
    with new_data_dir(output, "anonymise-data", [source]) as folder:
        files = degraded_audio(sources, _anonymiser(method, strengths), seed, folder, threads)
        for path in [path for pattern in _KEPT for path in source.glob(pattern) if path.is_file()]:
            copy = folder / path.relative_to(source)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)
        texts = {
            "wav.scp": tables.table_text({name: output.absolute() / file for name, file in files.items()}),
            "NOTE": f"{earlier}Through a simple anonymiser ({method} {setting}), which protects nobody.\n",
            _ORIGIN: origin,
        }
        write_texts(folder, texts)
