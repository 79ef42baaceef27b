"""TalkBank's CHAT transcripts, through rustling (the parser of PyLangAcq)."""

import re
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.turns import Turn, Word, with_times

_BULLET = re.compile(r"\x15?(\d{1,12})_(\d{1,12})\x15?")


def _spoken(item: str) -> str:
    """A word as it was heard, without the codes that the parser leaves in."""
    if item.startswith("&="):
        return f"[{re.sub(r'[^a-zA-Z]+', '-', item[2:])}]"
    if item in ("xxx", "yyy", "www") or not re.search(r"\w", item):
        return ""
    return re.sub(r"[:^ˈˌ↑↓≠]", "", item)


def _timed_words(tier: str) -> list[Word]:
    """From `%wor`, in which a word's times follow it."""
    words: list[Word] = []
    for item in tier.replace("\x15", " ").split():
        if not (bullet := _BULLET.fullmatch(item)):
            words += [Word(text)] if (text := _spoken(item)) else []
        elif words and words[-1].start is None:
            start, end = int(bullet[1]) / 1000, int(bullet[2]) / 1000
            words[-1] = Word(words[-1].text, start, end - start)
    return words


def read_turns(path: Path) -> list[Turn]:
    from rustling.chat import CHAT

    lines = texts.transcript_lines(path)
    if "@Begin" in map(str.strip, lines) and "@End" not in map(str.strip, lines):
        raise InputError(f"{path} has no @End line: it is truncated. Copy it again.")
    for number, line in enumerate(lines, 1):
        if line.strip() and not re.match(r"[@%\t ]|\*[^\s:]+:", line):
            raise InputError(
                f"{path}, line {number}: a CHAT line starts with @, %, *SPEAKER: or a tab. Correct it."
            )
        if re.search(r"\[x +\d{4}", line):
            raise InputError(f"{path}, line {number}: a word is repeated over 999 times. Correct the count.")
    try:
        chat = CHAT.from_strs(["\n".join(lines)], parallel=False, strict=False, mor_tier=None, gra_tier=None)
    except ValueError as error:
        raise InputError(
            f"{path} is not a CHAT file ({texts.shortened(error)}). Run CLAN's CHECK on it."
        ) from error
    names = {participant.code: participant.name for participant in chat.participants()}
    turns = []
    for utterance in chat.utterances():
        if (code := utterance.participant) is None:
            continue
        text = " ".join(filter(None, map(_spoken, (utterance.audible or "").split())))
        marks, tiers = utterance.time_marks, utterance.tiers or {}
        # Several participants may share a name such as `Student`.
        speaker = names[code] if names.get(code) and list(names.values()).count(names[code]) == 1 else code
        timed = _timed_words(tiers.get("%wor") or tiers.get("%xwor") or "")
        span = (marks[0] / 1000, marks[1] / 1000) if marks else None
        turns.append(Turn(text, speaker, span, with_times(text, timed), alias=code))
    return turns
