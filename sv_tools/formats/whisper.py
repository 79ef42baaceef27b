"""The JSON and TSV of Whisper, WhisperX, whisper.cpp and Transformers' speech pipeline."""

import bisect
import itertools
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.markup import typed_turns, without_styles
from sv_tools.formats.spans import Span
from sv_tools.formats.speaker_labels import take_labels
from sv_tools.formats.turns import UNLABELLED, Turn, Word, speakers_of, with_times

_SEGMENT_LISTS = ("segments", "transcription", "chunks", "word_segments", "words")


def _span(item: dict[str, Any]) -> Span | None:
    if "offsets" in item:
        return item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000
    start, end = item.get("timestamp") or (item.get("start"), item.get("end"))
    if start is None or end is None or math.isnan(float(start)) or math.isnan(float(end)):
        return None
    return float(start), float(end)


def _text(item: dict[str, Any]) -> str:
    return without_styles(item["word" if "word" in item else "text"] or "").strip()


def _speaker(item: dict[str, Any]) -> str | None:
    return None if item.get("speaker") is None else str(item["speaker"]).strip() or None


def _word(item: dict[str, Any]) -> Word:
    text, span = _text(item), _span(item)
    if span is None or len(text.split()) != 1:
        return Word(text)
    return Word(text, span[0], max(span[1] - span[0], 0))


def _segment_turns(segment: dict[str, Any]) -> list[Turn]:
    """One turn, or several where the segment's words have different speakers."""
    items = [item for item in segment.get("words") or [] if _text(item)]
    text = " ".join(map(_text, items)) if items and "text" not in segment else _text(segment)
    # A word with no times has no speaker either, and goes with the one before it.
    speakers = list(
        itertools.accumulate(
            map(_speaker, items), lambda last, named: named or last, initial=_speaker(segment)
        )
    )[1:]
    if len(set(speakers)) < 2:
        speaker = speakers[0] if speakers else _speaker(segment)
        return [Turn(text, speaker, _span(segment), with_times(text, list(map(_word, items))))]
    turns = []
    for speaker, run in itertools.groupby(zip(speakers, items, strict=True), lambda pair: pair[0]):
        words = [item for _, item in run]
        spans = list(filter(None, map(_span, words)))
        span = (spans[0][0], max(end for _, end in spans)) if spans else _span(segment)
        turns.append(Turn(" ".join(map(_text, words)), speaker, span, list(map(_word, words))))
    return turns


def _deal_words(segments: list[dict[str, Any]], words: list[dict[str, Any]]) -> None:
    """OpenAI's service lists the words apart from their segments."""
    starts, dealt = [segment["start"] for segment in segments], defaultdict(list)
    for word in words:
        dealt[max(bisect.bisect_right(starts, (word["start"] + word["end"]) / 2) - 1, 0)].append(word)
    for place, segment in enumerate(segments):
        segment.setdefault("words", dealt[place])


def _turns(document: Any) -> list[Turn]:
    if isinstance(document, list):
        document = {"segments": document}
    name = next((name for name in _SEGMENT_LISTS if document.get(name)), None)
    if name is None:
        if not any(name in document for name in (*_SEGMENT_LISTS, "text")):
            raise KeyError("segments")
        return typed_turns(document.get("text", "").splitlines())
    segments = document[name]
    if name == "segments" and document.get("words"):
        _deal_words(segments, document["words"])
    # Asked for word times, some tools make each word a segment.
    if len(segments) > 1 and all(len(_text(item).split()) <= 1 and "words" not in item for item in segments):
        lengths = sorted(end - start for start, end in filter(None, map(_span, segments)))
        if name != "segments" and lengths and lengths[len(lengths) // 2] <= 1:
            segments = [segment | {"words": [segment]} for segment in segments]
    return [turn for segment in segments for turn in _segment_turns(segment)]


def read_json(path: Path) -> list[Turn]:
    document = texts.parse_json(path, texts.read_text(path, texts.MOST_STRUCTURED_BYTES))
    try:
        turns = [turn for turn in _turns(document) if turn.text]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a transcript as Whisper writes it: 'segments', each with 'text', 'start' and "
            f"'end' ({texts.shortened(repr(error))}). Export it as that, or as SRT or text."
        ) from error
    if not (speakers := speakers_of(turns)):
        return turns if any(turn.words for turn in turns) else take_labels(turns)
    for turn in turns:
        turn.speaker = turn.speaker or (speakers[0] if len(speakers) == 1 else UNLABELLED)
    return turns


def read_tsv(path: Path) -> list[Turn]:
    """Rows of start, end and text, with times in milliseconds."""
    lines = [(number, line) for number, line in enumerate(texts.transcript_lines(path), 1) if line.strip()]
    if not lines or lines[0][1].lower().split() != ["start", "end", "text"]:
        raise InputError(
            f"{path} is not a transcript as Whisper writes it, with the header 'start end text'. "
            "Save the transcript as .txt."
        )
    turns = []
    for number, line in lines[1:]:
        if not (found := re.fullmatch(r" *(\d{1,12}) *\t *(\d{1,12}) *(?:\t(.*))?", line)):
            raise InputError(f"{path}, line {number}: expected 'start end text', in whole milliseconds.")
        if text := without_styles(found[3] or "").strip():
            turns.append(Turn(text, span=(int(found[1]) / 1000, int(found[2]) / 1000), line=number))
    return take_labels(turns)
