"""Users' own corpora: which reader a source needs, and the checks that hold for all of them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sv_tools.corpora.entries import Entry
from sv_tools.corpora.manifest import from_manifest
from sv_tools.corpora.recordings import Reading
from sv_tools.corpora.tree import from_conversations, from_tree
from sv_tools.errors import InputError, some
from sv_tools.formats.file_kinds import MARKS_SUFFIXES, TRANSCRIPT_SUFFIXES
from sv_tools.formats.words import fold

log = logging.getLogger(__name__)

_CONVERSATIONS = (TRANSCRIPT_SUFFIXES | MARKS_SUFFIXES) - {".json", ".tsv", ".txt"}  # these may be manifests


def _check_spellings(entries: Sequence[Entry]) -> None:
    spellings: dict[str, str] = {}
    for entry in entries:
        if (
            earlier := spellings.setdefault(fold(entry.speaker).strip("._-"), entry.speaker)
        ) != entry.speaker:
            raise InputError(
                f"{entry.origin}: the speaker '{entry.speaker}' was spelt '{earlier}' before. "
                "Use one spelling, or clearly different names."
            )


def _check_voices(entries: Sequence[Entry]) -> None:
    """Two speakers never get the very same sound."""
    claims: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        claims[entry.audio, entry.call, entry.segment[1:] if entry.segment else (0, -1)].append(entry)
    for first, *others in claims.values():
        if first.audio and (
            other := next((entry for entry in others if entry.speaker != first.speaker), None)
        ):
            raise InputError(
                f"{other.origin}: {first.speaker} and {other.speaker} would get the same sound from "
                f"{first.audio}. "
                "Give each a channel, or a start and an end, or add an 'rttm' column."
            )


def read_corpus(source: Path, only: str | None = None, who: str | None = None) -> list[Entry]:
    reading = Reading(only, who)
    if (source / "validated.tsv").is_file() and (source / "clips").is_dir():  # Common Voice
        entries = from_manifest(source / "validated.tsv", reading)
    elif source.is_dir():
        entries = from_tree(source, reading)
    elif source.suffix.lower() in _CONVERSATIONS:
        entries = from_conversations(source, reading)
    else:
        entries = from_manifest(source, reading)
    _check_spellings(entries)
    _check_voices(entries)
    if others := [name for name in dict.fromkeys(reading.other_speakers) if name not in reading.taken]:
        log.info("Left out, as other people's speech: %s", some(others))
    if reading.anonymous:
        log.warning(
            "These labels name no one, so each counts as a different person in each recording: %s. "
            "To say who they are, use a manifest with 'speaker' and 'who' columns.",
            some(reading.anonymous),
        )
    return entries
