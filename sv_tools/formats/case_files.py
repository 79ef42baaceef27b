"""The files of one recording in a case, and the speaker who is meant in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sv_tools.errors import InputError, some
from sv_tools.formats import spans as time_spans
from sv_tools.formats.channels import channel_letter
from sv_tools.formats.conversation import Conversation, of_recording, select
from sv_tools.formats.file_kinds import TRANSCRIPT_SUFFIXES, kind_of, recording_name
from sv_tools.formats.spans import Span
from sv_tools.formats.spans import parse_spans as parse_spans
from sv_tools.formats.turns import Turn

if TYPE_CHECKING:
    import polars as pl

_OVERSHOOT = 2.0  # seconds by which a last cue may outlast its recording
# A recogniser writes one transcript in all these forms. The earlier hold more.
_RECOGNISER_FORMS = (".json", ".vtt", ".srt", ".tsv", ".txt")


def group_case_files(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each recording: those of one name, such as `day1.wav`, `day1.wav.txt` and `day1.rttm`.

    Files of one name in different folders go together, unless two of them are of one kind.
    """
    by_name: dict[str, list[Path]] = {}
    for path in paths:
        by_name.setdefault(recording_name(path), []).append(path)
    groups: list[list[Path]] = []
    for named in by_name.values():
        by_folder: dict[Path, list[Path]] = {}
        for path in named:
            by_folder.setdefault(path.absolute().parent, []).append(path)
        kinds = [kind for in_folder in by_folder.values() for kind in set(map(kind_of, in_folder))]
        groups += [named] if len(set(kinds)) == len(kinds) else by_folder.values()
    return groups


def fullest_transcript(paths: Sequence[Path]) -> Path:
    """Of a recording's transcripts, the one with the most in it. Times are worth more than plain text."""
    others = [path for path in paths if path.suffix.lower() not in _RECOGNISER_FORMS]
    suffixes = [path.suffix.lower() for path in paths]
    if len(set(suffixes)) < len(suffixes) or (others and len(set(suffixes) - {".txt"}) > 1):
        raise InputError(f"{some(paths)} are transcripts of one recording. Keep one, or rename the others.")
    best = others[0] if others else min(paths, key=lambda path: _RECOGNISER_FORMS.index(path.suffix.lower()))
    if len(paths) > 1:
        from sv_tools.formats.transcript_files import read_transcript

        voices = {path: len({turn.speaker for turn in read_transcript(path)}) for path in paths}
        return max(paths, key=lambda path: (voices[path], path == best))
    return best


def files_by_kind(paths: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        path.stat()
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the files in it.")
        if (kind := kind_of(path)) is None:
            raise InputError(
                f"{path} is neither audio that can be decoded, nor a transcript "
                f"({', '.join(sorted(TRANSCRIPT_SUFFIXES))}), an RTTM file or an embedding. "
                f"Convert or rename it."
            )
        found.setdefault(kind, []).append(path)
    for kind, of_kind in found.items():
        if len(of_kind) > 1 and kind != "transcript":
            raise InputError(
                f"{of_kind[0]} and {of_kind[1]} are both the {kind} of one recording. Give one, or rename "
                "one."
            )
    return {
        kind: fullest_transcript(of_kind) if kind == "transcript" else of_kind[0]
        for kind, of_kind in found.items()
    }


def clipped(turns: Sequence[Span], audio: Path, seconds: float, source: object) -> list[Span]:
    """The turns within a recording of so many seconds. Times far beyond it belong to another one."""
    if late := [(start, end) for start, end in turns if start > seconds + _OVERSHOOT]:
        raise InputError(
            f"{audio} lasts {seconds:.2f} s, but {source} has speech from {late[0][0]:.2f} s. "
            "Check that the times are seconds from the start of this recording."
        )
    return [(start, min(end, seconds)) for start, end in turns if start < seconds]


@dataclass
class CaseFiles:
    """One speaker in one recording. `who` is a label in the transcript or the marks; `spans` are by hand."""

    name: str
    audio: Path | None = None
    transcript: Path | None = None
    embedding: Path | None = None
    marks: Path | None = None
    channel: str | None = None  # after `of`, the speaker's own if the transcript or the marks give it
    who: str | None = None
    spans: Sequence[Span] = ()

    @classmethod
    def of(
        cls,
        paths: Sequence[Path],
        channel: str | None = None,
        who: str | None = None,
        spans: Sequence[Span] = (),
    ) -> Self:
        """Stops if the files hold several speakers and none is chosen."""
        files = files_by_kind(paths)
        if set(files) <= {"marks"}:
            raise InputError(
                f"{some(paths) or 'No file'} has no recording or transcript to go with it. "
                f"Give one of the same name."
            )
        case = cls(
            recording_name(files.get("audio") or paths[0]),
            files.get("audio"),
            files.get("transcript"),
            files.get("embedding"),
            files.get("marks"),
            channel,
            who,
            time_spans.merged(time_spans.checked(spans)),
        )
        speaker = case.speaker
        if speaker and channel is None and (number := case._conversation.channel_of(speaker)) is not None:
            case.channel = channel_letter(number)
        return case

    def _read(self, path: Path | None, phones: bool = False) -> list[Turn]:
        if path is None:
            return []
        from sv_tools.formats.transcript_files import read_transcript

        return of_recording(path, read_transcript(path, phones), self.name, self.channel)

    @cached_property
    def _conversation(self) -> Conversation:
        return Conversation(self.transcript, self._read(self.transcript), self.marks, self._read(self.marks))

    @cached_property
    def speaker(self) -> str | None:
        """The label of the speaker who is meant; None where the files name no one."""
        conversation = self._conversation
        speakers = conversation.speakers
        if self.who is not None and speakers:
            if (found := conversation.find(self.who)) is None:
                raise InputError(
                    f"{conversation.source} has no speaker '{self.who}', only {conversation.listing()}. "
                    "Give --who one of those."
                )
            return found
        if self.who is not None and not self.spans:
            raise InputError(
                f"Nothing in {self.transcript or self.audio or self.embedding} says who speaks, so "
                f"'{self.who}' cannot be picked out. Add an RTTM file or a labelled transcript, "
                f"or leave out --who."
            )
        if self.spans and (main := conversation.main_speaker(self.spans)):
            return main
        if len(speakers) > 1:
            raise InputError(
                f"{conversation.source} holds several speakers: {conversation.listing()}. "
                f"Choose one with --who."
            )
        return speakers[0] if speakers else None

    def _rows(self, conversation: Conversation) -> pl.DataFrame:
        from sv_tools.formats.labels import rows_of

        if self.transcript is None:
            raise InputError(f"{self.name} has no transcript. Give one of the same name.")
        turns = conversation.words_of(self.speaker)
        if self.spans and (not self.speaker or all(turn.span for turn in turns)):
            turns = select(self.transcript, turns, self.spans, None)
        return rows_of(turns, self.name)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """All the speaker's words, as `labels` describes them."""
        return self._rows(self._conversation)

    @cached_property
    def timed_rows(self) -> pl.DataFrame | None:
        """The words that have times, if nearly all do: what `prepare-data` writes to `words.ctm`."""
        from sv_tools.formats.labels import timed_rows

        return timed_rows(self.rows)

    @cached_property
    def phone_rows(self) -> pl.DataFrame:
        """The speaker's phones, from a file that has both words and phones, or phones alone."""
        said = self._read(self.transcript, phones=True)
        return self._rows(Conversation(self.transcript, said, self.marks, self._conversation.marked))

    @cached_property
    def turns(self) -> list[Span] | None:
        """The seconds of the audio to use, in order and within its length; None for all of it."""
        if self.audio is None:
            return None
        conversation, turns = self._conversation, list(self.spans)
        source: object = "the span that was given"
        if self.speaker and (len(conversation.speakers) > 1 or self.marks):
            is_timed = self.marks or any(turn.span for turn in conversation.said)
            if is_timed or not self.spans:
                speaker_spans, source = conversation.spans_of(self.speaker), conversation.source
                turns = (
                    [part for span in self.spans for part in time_spans.within(speaker_spans, span)]
                    if self.spans
                    else speaker_spans
                )
        elif not turns:
            if any(turn.new_voice for turn in conversation.said):
                conversation.words_of(None)  # stops, and names the change of speaker
            return None
        from sv_tools.formats.audio import Source, duration_of

        turns = clipped(turns, self.audio, duration_of(Source(self.name, str(self.audio))), source)
        if not turns:
            raise InputError(
                f"{self.audio} has no stretch in which {self.speaker or 'the speaker'} alone is heard. "
                "Check the times, or choose another speaker."
            )
        return turns
