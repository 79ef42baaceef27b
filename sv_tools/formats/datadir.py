"""Kaldi data directories: which utterances make each side, and the sides' labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.channels import channel_letter, channel_number, counts_from_zero

GENDERS = {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "woman": "f"}
SESSIONS_UNKNOWN = "sessions-unknown"  # a file by which prepare-data says that a recording may be a piece
# Where only some of the joined directories had spk2gender or side2session, which must be complete.
SOME_GENDERS, SOME_SESSIONS = "spk2gender.partial", "side2session.partial"


@dataclass
class DataDir:
    path: Path
    # utterance, speaker, recording, start, end (-1: to the end) and side; each side in time order
    utterances: pl.DataFrame

    @cached_property
    def speakers(self) -> dict[str, str]:
        """Side -> speaker, sorted by side."""
        return dict(self.utterances.select("side", "speaker").unique().sort("side").iter_rows())

    @cached_property
    def recordings(self) -> dict[str, str]:
        return dict(self.utterances.select("side", "recording").unique().sort("side").iter_rows())

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def require(self, name: str, purpose: str) -> Path:
        if not self.has(name):
            raise InputError(f"{self.path} has no {name}, which is needed for {purpose}.")
        return self.path / name

    def _covering(self, name: str, table: dict[str, str], needed: set[str], what: str) -> dict[str, str]:
        if missing := sorted(needed - table.keys()):
            raise InputError(
                f"{self.path / name} has no line for the {what} {some(missing)}. Add one for each."
            )
        return table

    def labels(self, label: str) -> dict[str, str]:
        """Side -> label. Gender and session cover every side; others hold what `side2LABEL` holds."""
        if label == "gender":
            return self._genders()
        if not self.has(name := f"side2{label}"):
            return self._default_sessions() if label == "session" else {}
        table = tables.read_map(self.path / name, "side", "label")
        if label == "session":
            self._covering(name, table, set(self.speakers), "sides")
        return {side: table[side] for side in self.speakers if side in table}

    @property
    def states_sessions(self) -> bool:
        """Whether it says which sides share a session, or shows it by holding whole recordings or calls."""
        shows_them = self.has("segments") or self.has("reco2file_and_channel")
        return self.has("side2session") or (shows_them and not self.has(SESSIONS_UNKNOWN))

    @property
    def names_speakers(self) -> bool:
        """Where speakers are not known, Kaldi's convention is to give each utterance its own id as one."""
        is_own = (pl.col("speaker") == pl.col("utterance")) | (pl.col("speaker") == pl.col("recording"))
        return not self.utterances.select(is_own.all()).item()

    def require_sessions(self) -> None:
        if not self.states_sessions:
            raise InputError(
                f"{self.path} does not say which sides come from one session. Pieces of one recording, tried "
                "against each other, would flatter the results. Add side2session, with a 'side session' "
                "line for "
                "each side; or, if every file is a session of its own, give --file-sessions."
            )

    def label_names(self) -> list[str]:
        found = {
            path.name.removeprefix("side2") for path in self.path.glob("side2*") if path.name.isidentifier()
        }
        return sorted(found | {"session"} | ({"gender"} if self.has("spk2gender") else set()))

    def _default_sessions(self) -> dict[str, str]:
        # The two channels of one call are one session.
        known = tables.read_map(self.path / SOME_SESSIONS, "side", "label") if self.has(SOME_SESSIONS) else {}
        return {
            side: known.get(side, self.channels.get(name, (name,))[0])
            for side, name in self.recordings.items()
        }

    @cached_property
    def known_genders(self) -> dict[str, str]:
        """Speaker -> gender, for all speakers or for some."""
        if self.has(SOME_GENDERS) and not self.has("spk2gender"):
            return tables.read_map(self.path / SOME_GENDERS, "speaker", "gender")
        return {self.speakers[side]: gender for side, gender in self._genders().items()}

    def _genders(self) -> dict[str, str]:
        if not self.has("spk2gender"):
            return {}
        path = self.path / "spk2gender"
        table = tables.read_table(path, "speaker", "gender")
        unknown = table.filter(~pl.col("gender").str.to_lowercase().is_in(list(GENDERS)))
        tables.refuse(path, unknown, "the gender '{gender}' is neither m nor f. Correct it.")
        genders = {speaker: GENDERS[gender.lower()] for _, speaker, gender in table.iter_rows()}
        self._covering(path.name, genders, set(self.speakers.values()), "speakers")
        return {side: genders[speaker] for side, speaker in self.speakers.items()}

    @cached_property
    def channels(self) -> dict[str, tuple[str, str]]:
        """Recording -> (file, channel), from `reco2file_and_channel`."""
        if not self.has("reco2file_and_channel"):
            return {}
        table = tables.read_table(self.path / "reco2file_and_channel", "recording", "file", "channel")
        from_zero = counts_from_zero(table["channel"])
        return {
            recording: (
                file,
                channel_letter(number)
                if from_zero and (number := channel_number(channel, from_zero=True)) is not None
                else channel,
            )
            for _, recording, file, channel in table.iter_rows()
        }

    @cached_property
    def channels_count_from_zero(self) -> bool:
        """Whether `reco2file_and_channel` has the channels 0 and 1, which `channels` gives as A and B."""
        path = self.path / "reco2file_and_channel"
        return path.exists() and counts_from_zero(
            tables.read_table(path, "recording", "file", "channel")["channel"]
        )

    @cached_property
    def audio(self) -> dict[str, str]:
        """Recording -> its path, or its command ending in `|`."""
        table = tables.read_keyed_lines(self.require("wav.scp", "audio systems"), "recording", "source")
        tables.refuse(self.path / "wav.scp", table.filter(source=""), "'{recording}' has no path. Add it.")
        sources = dict(table.select("recording", "source").iter_rows())
        return self._covering("wav.scp", sources, set(self.recordings.values()), "recordings")

    def only(self, sides: Sequence[str]) -> DataDir:
        part = DataDir(self.path, self.utterances.filter(pl.col("side").is_in(sides)))
        part.channels = {
            name: self.channels[name] for name in part.recordings.values() if name in self.channels
        }
        part.channels_count_from_zero = self.channels_count_from_zero
        return part

    def transcripts(self, lines: pl.DataFrame | None = None) -> pl.DataFrame:
        """The utterances with their `text`, from the whole file or from these lines of it."""
        path, names = self.require("text", "transcripts"), ("utterance", "text")
        text = tables.read_keyed_lines(path, *names) if lines is None else tables.keyed(path, lines, names)
        unknown = text.join(self.utterances, on="utterance", how="anti")
        tables.refuse(
            path, unknown, "the utterance '{utterance}' is not in utt2spk. Add it there, or remove it here."
        )
        joined = self.utterances.join(text.drop("line"), on="utterance", how="left", maintain_order="left")
        if missing := joined.filter(pl.col("text").is_null())["utterance"].to_list():
            raise InputError(
                f"{path} has no line for {some(missing)}. For an utterance with no words, give its id alone."
            )
        return _without_markup(path, joined)


def _without_markup(path: Path, utterances: pl.DataFrame) -> pl.DataFrame:
    """Each side's lines are read as one transcript, by the code that reads transcript files."""
    # Their patterns are slow to compile, and most stages read no transcript.
    from sv_tools.formats.markup import SIGN_OF_MARKUP, SIGN_OF_NAMES, typed_turns
    from sv_tools.formats.turns import Turn, speakers_of

    suspects = utterances.filter(pl.col("text").str.contains(f"{SIGN_OF_MARKUP}|{SIGN_OF_NAMES}"))[
        "side"
    ].unique()
    if suspects.is_empty():
        return utterances
    sides = utterances.with_row_index("row").filter(pl.col("side").is_in(suspects.implode()))
    places, texts = [], []
    for _, rows, names, lines in (
        sides.group_by("side", maintain_order=True).agg("row", "utterance", "text").iter_rows()
    ):
        said: list[list[Turn]] = [[] for _ in lines]
        for turn in typed_turns(lines):
            said[turn.line - 1].append(turn)
        for name, turns in zip(names, said, strict=True):
            if len(speakers := speakers_of(turns)) > 1:
                raise InputError(
                    f"{path}: the utterance '{name}' holds the words of several speakers: {some(speakers)}. "
                    "Keep one speaker's, or let prepare-data make a side for each."
                )
            texts.append(" </s> ".join(turn.text for turn in turns))
        places += rows
    return utterances.with_columns(utterances["text"].scatter(places, texts))


def _segmented(path: Path, speakers: pl.DataFrame) -> pl.DataFrame:
    file = path / "segments"
    segments = tables.read_table(file, "utterance", "recording", "start", "end")
    segments = tables.with_numbers(file, segments, "start", "end")
    start, end = pl.col("start"), pl.col("end")
    backwards = segments.filter((start < 0) | ((end <= start) & (end != -1)))
    tables.refuse(
        file,
        backwards,
        "'{utterance}' runs from {start} to {end}. Give seconds, with the end after the start.",
    )
    joined = segments.join(speakers.drop("line"), on="utterance", maintain_order="left")
    for name, table, other_name in [("segments", segments, "utt2spk"), ("utt2spk", speakers, "segments")]:
        if table.height > joined.height:
            problem = (
                f"the utterance '{{utterance}}' is not in {other_name}. Add it there, or remove it here."
            )
            tables.refuse(path / name, table.join(joined, on="utterance", how="anti"), problem)
    shared = pl.len().over("recording") > 1
    side = pl.when(shared).then(pl.concat_str("speaker", "recording", separator="-")).otherwise("recording")
    sides = joined.group_by("recording", "speaker").agg(pl.col("line").min()).with_columns(side=side)
    joined = joined.join(sides.drop("line"), on=["recording", "speaker"], maintain_order="left")
    clash = sides.filter(pl.col("side").is_duplicated())
    tables.refuse(file, clash, "two recordings give the side name '{side}'. Rename one.")
    return joined


@lru_cache(1)
def _utterances(path: Path, content: tuple[str, ...]) -> pl.DataFrame:
    """Kept by the files' `content`, since a stage reads them for its fingerprint and again for its work."""
    speakers = tables.read_table(path / "utt2spk", "utterance", "speaker")
    if speakers.is_empty():
        raise InputError(f"{path / 'utt2spk'} is empty. List one 'utterance speaker' pair a line.")
    if (path / "segments").exists():
        utterances = _segmented(path, speakers)
    else:
        utterances = speakers.with_columns(recording="utterance", side="utterance", start=0.0, end=-1.0)
    ordered = utterances.select("utterance", "speaker", "recording", "start", "end", "side")
    return ordered.sort("side", "start", "end", "utterance")


def read_data_dir(path: Path) -> DataDir:
    if not (path / "utt2spk").is_file():
        raise InputError(
            f"{path} is not a data directory: it has no utt2spk. Make one with sv-tools prepare-data."
        )
    files = [file for file in (path / "utt2spk", path / "segments") if file.exists()]
    return DataDir(path, _utterances(path, tuple(map(store.remembered_hash, files))))
