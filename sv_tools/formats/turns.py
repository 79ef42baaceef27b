"""What every transcript reader gives: turns of speech, with whatever the file says of speaker and time."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sv_tools.formats.spans import Span

UNLABELLED = "unlabelled"  # the speaker of words that have none, in a file whose other words do
_LONGEST_ALIGNMENT = 2000


class Word(NamedTuple):
    text: str
    start: float | None = None
    duration: float | None = None


@dataclass(slots=True)
class Turn:
    """A line, cue, interval or word of one speaker."""

    text: str
    speaker: str | None = None
    span: Span | None = None
    words: Sequence[Word] = ()  # all of the text's, but only where the file times single words
    line: int = 0  # counted from 1, where the format has lines
    file: str | None = None  # the recording, in formats that can hold several
    channel: str = "1"
    alias: str | None = None  # the speaker's code or tier, which also serves to choose them
    new_voice: bool = False  # the file marks a change of speaker here, and gives no name

    @classmethod
    def of_word(cls, text: str, start: float, end: float, speaker: str | None = None) -> Turn:
        return cls(text, speaker, (start, end), [Word(text, start, end - start)])

    def all_words(self) -> Sequence[Word]:
        return self.words or [Word(text) for text in self.text.split()]


def speakers_of(turns: Iterable[Turn]) -> list[str]:
    """In the order in which they first speak."""
    return list(dict.fromkeys(turn.speaker for turn in turns if turn.speaker is not None))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def with_times(text: str, timed: Sequence[Word]) -> Sequence[Word]:
    """The text's words, with times from a list that may lack some of them, or predate a correction."""
    if not timed or _letters(text) == _letters("".join(word.text for word in timed)):
        return timed
    words = [Word(item) for item in text.split() if _letters(item)]
    if max(len(words), len(timed)) > _LONGEST_ALIGNMENT:
        return ()
    matcher = difflib.SequenceMatcher(
        None, [_letters(word.text) for word in words], [_letters(word.text) for word in timed], autojunk=False
    )
    for place, source, size in matcher.get_matching_blocks():
        words[place : place + size] = timed[source : source + size]
    return words
