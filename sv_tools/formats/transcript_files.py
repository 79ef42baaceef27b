"""One reader for each kind of transcript, imported when it is needed."""

import logging
import math
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.file_kinds import TRANSCRIPT_SUFFIXES
from sv_tools.formats.markup import typed_turns
from sv_tools.formats.turns import UNLABELLED, Turn, speakers_of

log = logging.getLogger(__name__)

_LONGEST_HEADING = 80  # words
_TYPED = (".txt", ".docx", ".lab")


def _read(path: Path, phones: bool, tier: str | None) -> list[Turn]:
    from sv_tools.formats import (
        chat,
        elan,
        htk,
        nist,
        subtitles,
        textgrid,
        tiers,
        transcriber,
        whisper,
        word_documents,
    )

    match path.suffix.lower():
        case ".txt":
            lines = texts.transcript_lines(path)
            return [Turn(line) for line in lines] if phones else typed_turns(lines)
        case ".ctm":
            from sv_tools.formats import ctm

            return ctm.read_turns(path)
        case ".lab" | ".rec" | ".mlf":
            return htk.read_turns(path, phones)
        case ".textgrid":
            return tiers.turns_of_tiers(path, textgrid.read_tiers(path), phones, tier)
        case ".eaf":
            return tiers.turns_of_tiers(path, elan.read_tiers(path), phones, tier)
        case ".srt" | ".vtt" | ".sbv":
            return subtitles.read_turns(path)
        case ".json":
            return whisper.read_json(path)
        case ".tsv":
            return whisper.read_tsv(path)
        case ".cha":
            return chat.read_turns(path)
        case ".stm":
            return nist.read_stm(path)
        case ".rttm":
            return nist.read_rttm(path)
        case ".trs":
            return transcriber.read_turns(path)
        case ".docx":
            return word_documents.read_turns(path)
    raise InputError(
        f"{path}: transcripts are read from files ending in {', '.join(sorted(TRANSCRIPT_SUFFIXES))}. "
        "Convert or rename it."
    )


def _check(path: Path, turn: Turn) -> None:
    place = f"{path}, line {turn.line}" if turn.line else str(path)
    if max(len(turn.speaker or ""), len(turn.file or ""), len(turn.channel)) > texts.LONGEST_ID:
        raise InputError(f"{place}: a name has over {texts.LONGEST_ID:,} characters. Shorten it.")
    if len(turn.text) > texts.LONGEST_LINE:
        raise InputError(f"{place}: a turn has over {texts.LONGEST_LINE:,} characters. Divide it.")
    spans = [turn.span] if turn.span else []
    spans += [
        (word.start, word.start + (word.duration or 0)) for word in turn.words if word.start is not None
    ]
    for start, end in spans:
        if not (math.isfinite(start) and start <= end) or (turn.words and math.isinf(end)):
            raise InputError(
                f"{place}: '{texts.shortened(turn.text or turn.speaker, 40)}' runs from {start:g} s to "
                f"{end:g} s. "
                "Correct the times."
            )


def _settle_unlabelled(path: Path, turns: list[Turn]) -> list[Turn]:
    """A few words above the first label are a heading. Other words with no label are no known speaker's."""
    first = next(place for place, turn in enumerate(turns) if turn.speaker is not None)
    above = [word for turn in turns[:first] for word in turn.text.split()]
    if above and len(above) <= _LONGEST_HEADING and path.suffix.lower() in _TYPED:
        log.warning(
            "%s: '%s' is taken for a heading, and left out.", path, texts.shortened(" ".join(above), 60)
        )
        turns = turns[first:]
    for turn in turns:
        turn.speaker = turn.speaker or UNLABELLED
    return turns


def read_transcript(path: Path, phones: bool = False, tier: str | None = None) -> list[Turn]:
    """The file's turns. Either all of them have a speaker, or none has."""
    turns = _read(path, phones, tier)
    if path.suffix.lower() != ".ctm":  # whose reader has checked all its rows at once
        for turn in turns:
            _check(path, turn)
    return _settle_unlabelled(path, turns) if speakers_of(turns) else turns
