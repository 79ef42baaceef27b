"""For each attacker, a data directory that holds the original and the anonymised speech.

Only their protocols differ. So every front end has the same fingerprint for all attackers, and runs once.
"""

import json
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from sv_tools.corpora.attackers import ANONYMISED, HALF, ORIGINAL, Attacker, versions_in
from sv_tools.corpora.entries import new_data_dir, write_texts
from sv_tools.corpora.parts import Part, apart_from, write_parts
from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.dense import embeddings_file
from sv_tools.formats.protocol_names import DEVELOPMENT_TRIALS, SET, TITLE
from sv_tools.formats.splits import enrolments_text, read_enrolments, trials_text_with
from sv_tools.formats.trials import read_trials, trials_text

log = logging.getLogger(__name__)

LISTING = "plan/attackers"  # one name a line
SOURCES = "plan/sources.json"  # the data's note, and the files that the anonymiser left as they were
_PREFIX = "original-"
_LABELS = ("side2*", "spk2gender*")
_SPEECH = ("segments", "reco2file_and_channel", "wav.scp", "text", "*.ctm")
_DERIVED = ("embeddings.scp", "embeddings.npz", "feats.scp", "vad.scp")  # from the audio, by other tools

type Names = Mapping[str, Mapping[str, str]]  # version -> side -> its id beside the other version


def _are_identical(original: DataDir, anonymised: DataDir, name: str) -> bool:
    paths = [original.path / name, anonymised.path / name]
    return all(map(Path.is_file, paths)) and len(set(map(store.file_hash, paths))) == 1


def _usable_files(original: DataDir, anonymised: DataDir) -> list[str]:
    """Anonymisers' scripts often copy a whole directory, with the vectors of the old audio."""
    has_new_audio = anonymised.has("wav.scp") and not _are_identical(original, anonymised, "wav.scp")
    stale = [name for name in _DERIVED if has_new_audio and _are_identical(original, anonymised, name)]
    if stale:
        log.warning("Left out as mere copies of the original's, in %s: %s", anonymised.path, some(stale))
    return [*_SPEECH, *(name for name in _DERIVED if name not in stale)]


def _relabelled(data: DataDir, files: Sequence[str], original: DataDir, folder: Path) -> Part:
    """Links to a version's speech, with the original's speakers and labels, which an anonymiser may hide."""
    folder.mkdir()
    speakers = data.utterances.select("utterance", pl.col("side").replace_strict(original.speakers))
    texts = {"utt2spk": speakers.rows(), "side2session": list(original.labels("session").items())}
    write_texts(folder, {name: tables.table_text(rows) for name, rows in texts.items()})
    for source, patterns in [(data, files), (original, _LABELS)]:
        for path in [path for pattern in patterns for path in source.path.glob(pattern)]:
            if path.name not in texts:
                (folder / path.name).symlink_to(path.absolute())
    view = read_data_dir(folder)
    return Part(view, view.utterances)


def _write_both(original: DataDir, anonymised: DataDir, folder: Path) -> Names:
    files, views = _usable_files(original, anonymised), folder.parent
    versions = {ORIGINAL: original, ANONYMISED: anonymised}
    try:
        before, after = (_relabelled(data, files, original, views / name) for name, data in versions.items())
        placed = write_parts(folder, [apart_from(before, [after], _PREFIX), after])
    except InputError as error:
        message = str(error)
        for name, data in versions.items():
            message = message.replace(str(views / name), str(data.path))
        raise InputError(message) from error
    return {
        name: dict(frame.select("side", "new_side").iter_rows())
        for name, frame in zip(versions, placed, strict=True)
    }


def _population(protocol: Path, original: DataDir) -> list[str]:
    """The sides that are in any split's background, speaker by speaker."""
    backgrounds = (tables.read_map(path, "side", "speaker") for path in protocol.glob("splits/*/background"))
    sides = {side for background in backgrounds for side in background}
    return sorted(sides, key=lambda side: (original.speakers[side], side))


def _background(sides: Sequence[str], speech: str, names: Names) -> list[str]:
    if speech == HALF:
        return [names[ANONYMISED if at % 2 else ORIGINAL][side] for at, side in enumerate(sides)]
    return [names[version][side] for version in versions_in(speech) for side in sides]


def _protocol_texts(
    protocol: Path, population: list[str], attacker: Attacker, names: Names
) -> dict[str, str]:
    listed = read_enrolments(protocol / "enroll")
    enrolments = pl.concat(
        listed.with_columns(pl.col("side").replace_strict(names[version]))
        for version in versions_in(attacker.enrolment)
    )
    background = _background(population, attacker.background, names)
    texts = {
        "background": tables.table_text([side] for side in background),
        "enroll": enrolments_text(enrolments),
    }
    if (protocol / "spk2fold").exists():
        texts["spk2fold"] = tables.read_text(protocol / "spk2fold")
    for name in ("trials", DEVELOPMENT_TRIALS):
        if (protocol / name).exists():
            trials = read_trials(protocol / name, [SET]).rename({f"by {SET}": SET}, strict=False)
            trials = trials.with_columns(pl.col("side").cast(pl.String).replace_strict(names[attacker.test]))
            texts[name] = trials_text_with(trials, [SET]) if SET in trials else trials_text(trials)
    return {f"protocol/{name}": text for name, text in texts.items()}


def _usual_systems(data: DataDir) -> list[str]:
    """The best for each kind of input, of those that need no download."""
    usable = {
        "acoustic": data.has("wav.scp"),
        "embedding": embeddings_file(data) is not None,
        "word": data.has("text") or data.has("words.ctm"),
        "word-timing": data.has("words.ctm"),
    }
    return [system for system, has_input in usable.items() if has_input]


def _notes(original: DataDir, anonymised: DataDir) -> dict[str, str]:
    """For each version. What is said of the original, such as that it is synthetic, holds for both."""
    before, after = (
        tables.read_text(data.path / "NOTE").strip() if data.has("NOTE") else ""
        for data in (original, anonymised)
    )
    return {ORIGINAL: before, ANONYMISED: after if before in after else f"{before} {after}".strip()}


def _link(source: Path, copy: Path) -> None:
    try:
        os.link(source, copy)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, copy)


def _share_work(exp: Path, attacker: Attacker) -> None:
    (exp / "work").mkdir(exist_ok=True)
    if not (link := exp / attacker.name / "work").exists():
        link.symlink_to("../work")


def make_audit_data(
    protocol: Path, original_path: Path, anonymised_path: Path, exp: Path, attackers: Sequence[Attacker]
) -> None:
    original, anonymised = read_data_dir(original_path), read_data_dir(anonymised_path)
    if unmatched := sorted(original.speakers.keys() ^ anonymised.speakers.keys()):
        raise InputError(
            f"The sides {some(unmatched)} are in only one of {original_path} and {anonymised_path}. "
            "Give both the same side ids."
        )
    title = store.read_record(protocol, "protocol").details["data"]
    if tables.read_map(protocol / "side2spk", "side", "speaker") != original.speakers:
        raise InputError(f"{protocol} is not that of {original_path}. Run make-protocol on the original.")
    population, notes = _population(protocol, original), _notes(original, anonymised)
    with store.scratch_beside(exp / "paired") as scratch:
        (paired := scratch / "paired").mkdir()
        names = _write_both(original, anonymised, paired)
        for attacker in attackers:
            output = exp / attacker.name / "data"
            with new_data_dir(
                output, "make-audit-data", [protocol, original_path, anonymised_path]
            ) as folder:
                for path in paired.iterdir():
                    _link(path, folder / path.name)
                texts = _protocol_texts(protocol, population, attacker, names)
                texts[TITLE] = f"{title}: the {attacker.title}\n"
                texts["NOTE"] = f"{attacker.description} {notes[attacker.test]}\n"
                write_texts(folder, texts)
            _share_work(exp, attacker)
        store.write_file(exp / "plan/systems", " ".join(_usual_systems(read_data_dir(paired))) + "\n")
    unchanged = [
        name for name in ("wav.scp", "text", "words.ctm") if _are_identical(original, anonymised, name)
    ]
    store.write_file(exp / SOURCES, json.dumps({"note": notes[ANONYMISED], "unchanged": unchanged}))
    store.write_file(exp / LISTING, "".join(f"{attacker.name}\n" for attacker in attackers))
