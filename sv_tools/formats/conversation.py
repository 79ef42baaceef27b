"""Who said what, and when, in one recording: from its transcript, its speaker marks, or both."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats import spans
from sv_tools.formats.channels import channel_number, counts_from_zero
from sv_tools.formats.file_kinds import named_recording
from sv_tools.formats.spans import Span
from sv_tools.formats.texts import shortened
from sv_tools.formats.turns import Turn, speakers_of

_PAUSE = 0.5  # seconds: a shorter gap in one speaker's speech stays in their audio
_SHORTEST = 0.05
_LEAST_SHARE = 0.75  # of a line's speech that must be one speaker's, for its untimed words to be theirs


def plain_name(name: str) -> str:
    """A name as it is compared: `Anna Lee` is `anna_lee`."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _channels(turns: Sequence[Turn]) -> dict[str, int | None]:
    names = {turn.channel for turn in turns}
    return {name: channel_number(name, from_zero=counts_from_zero(names)) for name in names}


def of_recording(path: Path, turns: list[Turn], name: str, channel: str | None) -> list[Turn]:
    """The turns of one recording and channel, from a file that may hold several."""
    if len(files := list(dict.fromkeys(turn.file for turn in turns))) > 1:
        matching = {file for file in files if file and name in (file, named_recording(file))}
        if len(matching) != 1:
            raise InputError(
                f"{path} holds several recordings ({some(shortened(file, 60) for file in files)}), and none "
                f"is '{name}'. Keep one, or name the audio file after one."
            )
        turns = [turn for turn in turns if turn.file in matching]
    if channel is not None and len(numbers := _channels(turns)) > 1:
        wanted = channel_number(channel)
        turns = [
            t for t in turns if (t.channel == channel if wanted is None else numbers[t.channel] == wanted)
        ]
        if not turns:
            raise InputError(f"{path} has only the channels {some(sorted(numbers))}. Choose one of those.")
    return turns


def select(
    path: Path, turns: Sequence[Turn], inside: Sequence[Span], others: Sequence[Span] | None
) -> list[Turn]:
    """The words said `inside` these merged spans, rather than in `others` (by default, all other times).

    A line with no word times is taken whole or not at all, and only if it is nearly all on one side.
    """

    def belongs(span: Span, least: float) -> bool:
        within = spans.share_within(inside, span)
        rest = 1 - within if others is None else spans.share_within(others, span)
        return within > 0 and within >= least * (within + rest)

    chosen = []
    for turn in turns:
        if turn.span and inside and (turn.span[1] < inside[0][0] or turn.span[0] > inside[-1][1]):
            continue
        if any(word.start is not None for word in turn.words):
            words, taken = [], turn.span is not None and belongs(turn.span, 0.5)
            for word in turn.words:
                if word.start is not None:  # a word with no times goes with the one before it
                    taken = belongs((word.start, word.start + (word.duration or 0)), 0.501)
                words += [word] if taken else []
            chosen += (
                [replace(turn, text=" ".join(word.text for word in words), words=words)] if words else []
            )
        elif turn.span is None:
            raise InputError(
                f"{path} has no times, so its words cannot be matched to stretches of the recording. "
                "Label its lines with their speakers (Anna: ...) and choose one, or leave it out."
            )
        elif belongs(turn.span, _LEAST_SHARE):
            chosen.append(turn)
    return chosen


@dataclass
class Conversation:
    transcript: Path | None = None
    said: list[Turn] = field(default_factory=list)
    marks: Path | None = None
    marked: list[Turn] = field(default_factory=list)

    @property
    def source(self) -> Path | None:
        """The file whose speakers count: the one that tells more of them apart."""
        return self.marks if len(speakers_of(self.marked)) > len(speakers_of(self.said)) else self.transcript

    @cached_property
    def speakers(self) -> list[str]:
        return speakers_of(self.marked if self.source == self.marks else self.said)

    def listing(self) -> str:
        """The speakers, each with their amount of speech, for a message."""
        amounts: dict[str | None, float] = defaultdict(float)
        if self.source == self.marks:
            unit = "s"
            for turn in self.marked:
                amounts[turn.speaker] += turn.span[1] - turn.span[0] if turn.span else 0
        else:
            unit = "words"
            for turn in self.said:
                amounts[turn.speaker] += len(turn.text.split())
        return some((f"{shortened(name, 60)} ({amounts[name]:.0f} {unit})" for name in self.speakers), 20)

    def find(self, who: str) -> str | None:
        """The speaker with this name, code or tier, in any letter case."""
        turns = [turn for turn in self.said + self.marked if turn.speaker is not None]
        names = dict.fromkeys((turn.speaker, turn.alias) for turn in turns)
        for found in (
            {name for name, _ in names if name == who},
            {name for name, _ in names if plain_name(name or "") == plain_name(who)},
            {name for name, alias in names if alias and plain_name(alias) == plain_name(who)},
        ):
            if found:
                in_order = [name for name, _ in names if name in found]
                one_in_each = all(
                    len(found & set(speakers_of(turns))) < 2 for turns in (self.said, self.marked)
                )
                return in_order[0] if one_in_each else None
        return None

    def main_speaker(self, inside: Sequence[Span]) -> str | None:
        """The one speaker whose turns these merged spans cover, but for their edges."""
        seconds: dict[str, float] = defaultdict(float)
        for turn in self.marked if self.source == self.marks else self.said:
            if turn.span and turn.speaker:
                finite = (turn.span[0], min(turn.span[1], turn.span[0] + 3600))
                seconds[turn.speaker] += sum(end - start for start, end in spans.within(inside, finite))
        return next((name for name, spoken in seconds.items() if spoken > 0.9 * sum(seconds.values())), None)

    def _own(self, turns: list[Turn], speaker: str) -> tuple[list[Turn], list[Turn]]:
        """The speaker's turns, and other people's. The two files may spell a name differently."""
        names = speakers_of(turns)
        labels = (
            {speaker}
            if speaker in names
            else {name for name in names if plain_name(name) == plain_name(speaker)}
        )
        return [t for t in turns if t.speaker in labels], [t for t in turns if t.speaker not in labels]

    def _timing(self, speaker: str) -> tuple[list[Turn], list[Turn]]:
        spoken, others = self._own(self.marked, speaker)
        if spoken:
            return spoken, others
        self._require_agreement(speaker)
        return self._own(self.said, speaker)

    def _require_agreement(self, speaker: str) -> None:
        if len(speakers_of(self.marked)) > 1 and not all(
            turn.span for turn in self._own(self.said, speaker)[0]
        ):
            raise InputError(
                f"{self.marks} names {some(speakers_of(self.marked))}, and {self.transcript} names "
                f"{some(speakers_of(self.said))}. Use the same names in both."
            )

    def channel_of(self, speaker: str) -> int | None:
        """The speaker's channel, where the file tells channels apart."""
        spoken, others = self._timing(speaker)
        numbers = _channels(spoken + others)
        found = {numbers[turn.channel] for turn in spoken}
        return found.pop() if len(numbers) > 1 and len(found) == 1 else None

    def spans_of(self, speaker: str) -> list[Span]:
        """When the speaker alone is heard. Overlaps with others on the same channel are left out."""
        spoken, others = self._timing(speaker)
        channels = {turn.channel for turn in spoken}
        others = [turn for turn in others if turn.channel in channels]
        if not (times := [turn.span for turn in spoken if turn.span]) or len(times) < 0.8 * len(spoken):
            raise InputError(
                f"{self.transcript} does not say when {speaker} speaks, so the audio cannot be cut to their "
                "turns. Add an RTTM file or time stamps, or use the transcript alone."
            )
        alone = spans.without(spans.merged(times, _PAUSE), [turn.span for turn in others if turn.span])
        return [(max(start, 0.0), end) for start, end in alone if end - max(start, 0.0) >= _SHORTEST]

    def words_of(self, speaker: str | None) -> list[Turn]:
        """The speaker's turns in the transcript: by its labels, or else by the marks' times."""
        assert self.transcript is not None
        labelled = [] if speaker is None else self._own(self.said, speaker)[0]
        if speaker is not None and not labelled and len(speakers_of(self.marked + self.said)) > 1:
            spoken, others = self._own(self.marked, speaker)
            if len(speakers_of(self.said)) > 1 and not all(turn.span for turn in self.said):
                raise InputError(
                    f"{self.transcript} names {some(speakers_of(self.said))}, and not {speaker}. "
                    f"Use the same names there and in {self.marks}."
                )
            if others or len(speakers_of(self.said)) > 1:
                times = [spans.merged(turn.span for turn in turns if turn.span) for turns in (spoken, others)]
                return select(self.transcript, self.said, times[0], times[1] if others else None)
        turns = labelled or self.said
        if changes := [turn for turn in turns if turn.new_voice]:
            raise InputError(
                f"{self.transcript} marks a change of speaker at '{shortened(changes[0].text, 40)}', "
                f"and gives "
                "no name. Label the lines (Anna: ...), or add an RTTM file, and choose a speaker."
            )
        if len(channels := sorted({turn.channel for turn in turns})) > 1 and not labelled:
            raise InputError(
                f"{self.transcript} holds several channels ({some(channels)}). Choose a channel."
            )
        return turns
