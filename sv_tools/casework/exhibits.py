"""The files of a case, described so that someone else can tell that they have the same ones."""

from dataclasses import dataclass
from pathlib import Path

from sv_tools.casework.names import printable
from sv_tools.formats import audio, store
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.recordings import chosen_channel
from sv_tools.stages.common.sample import Sample


@dataclass(frozen=True)
class Exhibit:
    path: str  # as it was given
    sha256: str
    form: str  # the codec, rate and channels; or the kind of file
    used: str  # the amount of speech, and the part of the file that it was taken from


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}"


def _audio_form(files: CaseFiles) -> str:
    source = audio.Source(files.name, str(files.audio), channel=chosen_channel(files.channel))
    channels = audio.channels_of(source)
    return (
        f"{audio.codec_of(source)}, {audio.sample_rate_of(source):,} Hz, "
        f"{'mono' if channels == 1 else f'{channels} channels'}, {clock(audio.duration_of(source))} long"
    )


def _part(files: CaseFiles) -> list[str]:
    parts = [f"channel {files.channel}"] if files.channel else []
    parts += [f"speaker '{files.speaker}'"] if files.speaker else []
    if files.spans:
        spans = (
            f"from {clock(start)}" if end == float("inf") else f"{clock(start)}–{clock(end)}"
            for start, end in files.spans
        )
        parts.append(" and ".join(spans))
    return parts


def exhibits_of(files: CaseFiles, seconds: float | None) -> list[Exhibit]:
    """One recording's files. `seconds` is the speech that the systems found in its audio, if any read it."""

    def exhibit(path: Path, form: str, *used: str) -> Exhibit:
        return Exhibit(printable(str(path)), store.file_hash(path), form, printable("; ".join(used)))

    exhibits = []
    if files.audio:
        used = ["not used"] if seconds is None else [f"{seconds:.1f} s of speech", *_part(files)]
        exhibits.append(exhibit(files.audio, _audio_form(files), *used))
    if files.transcript:
        form = "transcript" if files.timed_rows is None else "transcript with word times"
        words = len(Sample([files]).tokens().ids)
        exhibits.append(exhibit(files.transcript, form, f"{words:,} words", *_part(files)))
    if files.marks:
        exhibits.append(exhibit(files.marks, "speaker marks", *_part(files)))
    if files.embedding:
        exhibits.append(exhibit(files.embedding, "another tool's embedding"))
    return exhibits
