"""From the files of one recording to its entries: a side for the speaker who is meant, or one for each."""

import bisect
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from sv_tools.corpora.entries import Entry, as_id, audio_location
from sv_tools.errors import InputError
from sv_tools.formats import audio, spans
from sv_tools.formats.case_files import clipped
from sv_tools.formats.channels import channel_letter
from sv_tools.formats.conversation import Conversation, of_recording, select
from sv_tools.formats.file_kinds import named_recording, recording_name
from sv_tools.formats.labels import LEAST_TIMED
from sv_tools.formats.spans import Span
from sv_tools.formats.tokens import NOT_WORDS
from sv_tools.formats.transcript_files import read_transcript
from sv_tools.formats.turns import UNLABELLED, Turn
from sv_tools.tokens.streams import END, STRETCH_PAUSE

# Labels that tell the voices of one recording apart, and mean other people in the next.
_ANONYMOUS = re.compile(
    r"(?i)(?:speaker|sprecher|locuteur|locutor|hablante|talker|person|voice|participant|unknown|unidentified)"
    r"[ _#-]*(?:\d+|[a-z]|male|female|speaker)?|spk[ "
    r"_-]?\d{1,2}|[a-z]?\d|[a-z]|(?:par|inv|chi|mot|fat|exp|int)\d?"
    r"|(?:the )?(?:interviewer|interviewee|respondent|subject|caller|agent|customer|operator|host"
    r"|guest|moderator|reporter|officer|suspect|witness|court|doctor|patient|teacher|student|child|mother|father|man"
    r"|woman|male|female)[ _#-]*\d*"
)


def is_anonymous(label: str) -> bool:
    return _ANONYMOUS.fullmatch(label) is not None


def _by_recording(path: Path) -> dict[str, list[Turn]]:
    by_file = defaultdict(list)
    for turn in read_transcript(path):
        by_file[turn.file or ""].append(turn)
    named = {named_recording(file): turns for file, turns in by_file.items()}
    return named if len(named) == len(by_file) else dict(by_file)


@dataclass
class Reading:
    """What one run has read so far, and what it has left out."""

    only: str | None = None  # `audio` or `text`
    who: str | None = None
    other_speakers: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)
    anonymous: list[str] = field(default_factory=list)
    durations: dict[Path, float] = field(default_factory=dict)
    uses: Counter[tuple[Path, str | None]] = field(
        default_factory=Counter
    )  # of whole transcripts, by speaker

    def __post_init__(self) -> None:
        # One file may serve all the rows of a manifest.
        self.recordings_in = lru_cache(4)(_by_recording)
        self.rate_of = lru_cache(4)(
            lambda path: audio.sample_rate_of(audio.Source("The recording", str(path)))
        )

    def seconds_in(self, path: Path) -> float:
        if path not in self.durations:
            self.durations[path] = audio.duration_of(audio.Source("The recording", str(path)))
        return self.durations[path]


def _timed_words(turns: list[Turn]) -> list[tuple[float, float, str]]:
    words = [word for turn in turns for word in turn.words]
    timed = [(start, duration or 0.0, text) for text, start, duration in words if start is not None]
    return sorted(timed, key=lambda word: word[0])


def _count_words(turns: list[Turn]) -> int:
    return sum(len(turn.all_words()) for turn in turns)


def _text(turns: list[Turn]) -> str:
    """Pauses end the stretches where every word has times, and otherwise the turns do."""
    if len(timed := _timed_words(turns)) < _count_words(turns):
        stretches = [[word.text for word in turn.all_words()] for turn in turns]
    else:
        stretches, last_end = [], -math.inf
        for start, duration, text in timed:
            if text.lower() not in NOT_WORDS:
                stretches += [[]] if round(start - last_end, 4) > STRETCH_PAUSE else []
                stretches[-1].append(text)
                last_end = start + duration
    # Labels are gone by now, so no colon may pass for one when `text` is read.
    return re.sub(r"[:：](?!\d)", " ", f" {END} ".join(" ".join(words) for words in stretches if words))


@dataclass
class RecordingFiles:
    reading: Reading
    name: str  # its id in the data directory
    audio: Path | None = None
    transcript: Path | None = None
    marks: Path | None = None
    channel: str | None = None  # a letter
    span: Span | None = None  # the part that is meant
    name_in_files: str | None = None  # in transcripts and marks that hold several recordings

    @cached_property
    def conversation(self) -> Conversation:
        def read(path: Path | None) -> list[Turn]:
            if path is None:
                return []
            name = self.name_in_files or recording_name(self.audio or path)
            held = self.reading.recordings_in(path)
            turns = held.get(name) or [turn for of_speaker in held.values() for turn in of_speaker]
            return of_recording(path, turns, name, self.channel)

        return Conversation(self.transcript, read(self.transcript), self.marks, read(self.marks))

    def label_of(self, speaker: str, who: str | None = None) -> str | None:
        """The label that stands for this speaker; None if there are several and none does."""
        conversation = self.conversation
        if who and conversation.speakers and not conversation.find(who):
            raise InputError(
                f"{conversation.source} has no speaker '{who}', only {conversation.listing()}. "
                f"Name one of those."
            )
        if len(conversation.speakers) == 1:
            return conversation.speakers[0]
        names = filter(None, (who, speaker, self.reading.who))
        return next(filter(None, map(conversation.find, names)), None)

    def _cuts(self, label: str | None) -> list[Span] | None:
        conversation = self.conversation
        if self.audio is None or self.reading.only == "text":
            return [self.span] if self.span else None
        has_voices = label is not None and (len(conversation.speakers) > 1 or self.marks is not None)
        if (
            has_voices
            and label
            and (not self.span or self.marks or all(turn.span for turn in conversation.said))
        ):
            speaker_spans = conversation.spans_of(label)
            speaker_spans = spans.within(speaker_spans, self.span) if self.span else speaker_spans
            if not (
                cuts := clipped(
                    speaker_spans, self.audio, self.reading.seconds_in(self.audio), conversation.source
                )
            ):
                raise InputError(
                    f"{self.audio} has no stretch in which {label} alone is heard. "
                    f"Correct the times in {conversation.source}, or remove the speaker."
                )
            return cuts
        if any(turn.new_voice for turn in conversation.said):
            conversation.words_of(None)  # stops, and names the change of speaker
        return [self.span] if self.span else None

    def _said(self, label: str | None) -> list[Turn] | None:
        if self.transcript is None or self.reading.only == "audio":
            return None
        turns = self.conversation.words_of(label)
        if not _count_words(turns):
            raise InputError(
                f"{self.transcript} has no words{f' of {label}' if label else ''}. "
                "Correct it, leave the recording out, or give --only audio."
            )
        if self.span and all(turn.span for turn in turns):
            if not (turns := select(self.transcript, turns, [self.span], None)):
                raise InputError(
                    f"{self.transcript} has no words between this row's start and end. "
                    "Its times must count from the start of the recording."
                )
        elif self.span:
            self.reading.uses[self.transcript, label] += 1
            if self.reading.uses[self.transcript, label] > 1:
                raise InputError(
                    f"{self.transcript} has no times, so each segment that names it would get all its words. "
                    "Give each row its own text."
                )
        return turns

    def entries(self, speaker: str, label: str | None) -> list[Entry]:
        """The speaker's utterances: one, or one for each stretch in which the `label` alone is heard."""
        channel = self.channel
        if (
            channel is None
            and label
            and self.audio
            and (number := self.conversation.channel_of(label)) is not None
        ):
            channel = channel_letter(number)
        recording = f"{self.name}-{channel}" if channel else self.name
        cuts, said = self._cuts(label), self._said(label)
        dealt: list[list[Turn]] = [[] for _ in range(len(cuts) if cuts else 1)]
        place = 0
        for turn in said or []:
            if cuts and turn.span:  # words that were said over someone else's go with the next stretch
                place = min(bisect.bisect_right(cuts, turn.span[0], key=lambda cut: cut[1]), len(cuts) - 1)
            dealt[place].append(turn)
        is_timed = len(_timed_words(said or [])) >= LEAST_TIMED * _count_words(said or [])
        entries = []
        for place, turns in enumerate(dealt):
            entry = Entry(f"{speaker}-{recording.removeprefix(speaker + '-')}", speaker, file=self.name)
            entry.origin = str(self.audio or self.transcript)
            if cuts:
                start, end = cuts[place]
                entry.utterance += f"-{round(start * 100):07d}"
                entry.segment = (recording, round(start, 6), -1.0 if math.isinf(end) else round(end, 6))
            entry.call = (self.name, channel) if channel else None
            entry.audio = audio_location(self.audio) if self.audio and self.reading.only != "text" else None
            if said is not None:
                entry.text, entry.words = _text(turns), _timed_words(turns) if is_timed else None
            entries.append(entry)
        return entries

    def entries_of_one(self, speaker: str, label: str | None) -> list[Entry]:
        others = [name for name in self.conversation.speakers if name != label]
        if len(self.conversation.speakers) > 1:
            self.reading.other_speakers += [f"{name} in {self.conversation.source}" for name in others]
            self.reading.taken.add(f"{label} in {self.conversation.source}")
        return self.entries(as_id(speaker), label)

    def entries_of_all(self) -> list[Entry]:
        """A side for each label. One such as `SPEAKER_00` names a speaker of this recording alone."""
        entries = []
        for label in self.conversation.speakers:
            speaker = as_id(label)
            if label == UNLABELLED:
                self.reading.other_speakers.append(f"{label} words in {self.conversation.source}")
                continue
            if is_anonymous(label):
                self.reading.anonymous.append(speaker := f"{self.name}-{speaker}")
            entries += self.entries(speaker, label)
        return entries
