"""One data directory that enrols on original speech and tests on anonymised speech."""

from pathlib import Path

import polars as pl

from sv_tools.corpora.copying import entries_of
from sv_tools.corpora.entries import new_data_dir, write_entries, write_texts
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.splits import enrolments_text, read_enrolments

_PREFIX = "original-"


def _holds(data: DataDir) -> set[str]:
    found = {name for name in ("wav.scp", "words.ctm", "embeddings.scp") if data.has(name)}
    return found | ({"words"} if data.has("text") or data.has("words.ctm") else set())


def _background(original: DataDir, renamed: dict[str, str], informed: bool) -> list[str]:
    """An informed attacker hears every other side anonymised, so it learns what the anonymiser changes
    within a speaker."""
    listed = (
        set(tables.read_keyed_lines(original.path / "protocol/background", "side", "rest")["side"])
        if original.has("protocol/background")
        else original.speakers
    )
    sides = sorted(listed, key=lambda side: (original.speakers[side], side))
    return [side if informed and at % 2 else renamed[side] for at, side in enumerate(sides)]


def make_audit_data(
    protocol: Path, original_path: Path, anonymised_path: Path, output: Path, informed: bool
) -> None:
    original, anonymised = read_data_dir(original_path), read_data_dir(anonymised_path)
    if unmatched := sorted(original.speakers.keys() ^ anonymised.speakers.keys()):
        raise InputError(
            f"The sides {some(unmatched)} are in only one of {original_path} and {anonymised_path}. "
            "Give both the same side ids."
        )
    if not (shared := _holds(original) & _holds(anonymised)):
        raise InputError(
            f"{original_path} and {anonymised_path} have no kind of input in common. "
            "Give both audio, text or words.ctm."
        )
    with new_data_dir(output, "make-audit-data", [protocol, original_path, anonymised_path]) as folder:
        sides = write_entries(
            folder,
            entries_of(original, original, lambda name: _PREFIX + name, shared)
            + entries_of(anonymised, original, str, shared),
        )
        renamed = {
            side: sides[_PREFIX + name]
            for name, side in original.utterances.select("utterance", "side").iter_rows()
        }
        texts = {
            f"protocol/{name}": tables.read_text(protocol / name)
            for name in ("trials", "spk2fold")
            if (protocol / name).exists()
        }
        texts["protocol/enroll"] = enrolments_text(
            read_enrolments(protocol / "enroll").with_columns(pl.col("side").replace_strict(renamed))
        )
        background = _background(original, renamed, informed)
        if "protocol/spk2fold" not in texts:
            allowed = {
                speaker
                for path in protocol.glob("splits/*/background")
                for speaker in tables.read_map(path, "side", "speaker").values()
            }
            owners = original.speakers | {new: original.speakers[side] for side, new in renamed.items()}
            background = [side for side in background if owners[side] in allowed]
        texts["protocol/background"] = tables.table_text([side] for side in background)
        if "embeddings.scp" in shared:
            originals, others = (
                tables.read_keyed_lines(data.path / "embeddings.scp", "key", "place").drop("line").rows()
                for data in (original, anonymised)
            )
            texts["embeddings.scp"] = tables.table_text(
                [(renamed.get(key, _PREFIX + key), place) for key, place in originals] + others
            )
        write_texts(
            folder,
            texts | ({"NOTE": tables.read_text(original_path / "NOTE")} if original.has("NOTE") else {}),
        )
