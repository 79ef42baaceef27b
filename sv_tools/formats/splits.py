"""Protocols and splits.

A split is a folder of tables: `background` (side speaker), `side2LABEL` for the background's labels,
`enroll` (model side...), `trials`, and `under-test` (side speaker). It may have a `shared-background`, the
part of its background that other splits have too. A data directory also serves as a split, for fitting alone:
all its sides are the background.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.layouts import ids_hold
from sv_tools.formats.trials import read_trials


def read_enrolments(path: Path) -> pl.DataFrame:
    """Rows of line, model and side. A model's sides may be on one line or on several."""
    lines = tables.read_keyed_lines(path, "model", "side", repeats=True)
    tables.refuse(path, lines.filter(side=""), "the model '{model}' has no sides. List them after its name.")
    side = r"\S+" if ids_hold(path, ",") else r"[^\s,]+"
    rows = lines.with_columns(pl.col("side").str.extract_all(side)).explode("side")
    return rows.unique(["model", "side"], keep="first", maintain_order=True)


def given_enrolments(data: DataDir, folder: Path, trials: pl.DataFrame) -> tuple[Path, pl.DataFrame]:
    """The enrolments of a data directory's own protocol, and the file whose lines they are.

    VoicePrivacy's `enrolls` lists utterances, and a model is a speaker. With neither that nor `enroll`, as
    for VoxCeleb, a model is named after its one side.
    """
    if (folder / "enroll").exists():
        return folder / "enroll", read_enrolments(folder / "enroll")
    if (folder / "enrolls").exists():
        return folder / "enrolls", _enrolled_by_speaker(folder / "enrolls", data)
    rows = trials.unique("model", keep="first").select("line", pl.col("model").cast(pl.String))
    speakers = list(set(data.speakers.values()) - data.speakers.keys())
    tables.refuse(
        folder / "trials",
        rows.filter(pl.col("model").is_in(speakers)),
        "the model '{model}' is a speaker, and nothing says which sides enrol it. "
        f"Add {(folder / 'enroll').relative_to(data.path)}, with lines of 'model side...'.",
    )
    return folder / "trials", rows.with_columns(side="model")


def _enrolled_by_speaker(path: Path, data: DataDir) -> pl.DataFrame:
    listed = tables.read_keyed_lines(path, "utterance", "rest")
    unknown = listed.join(data.utterances, on="utterance", how="anti")
    tables.refuse(path, unknown, "'{utterance}' is not in utt2spk. Correct the id, or remove the line.")
    rows = listed.join(data.utterances, on="utterance", maintain_order="left")
    return rows.select("line", model="speaker", side="side").unique(
        ["model", "side"], keep="first", maintain_order=True
    )


def sides_by_model(enrolments: pl.DataFrame) -> dict[str, list[str]]:
    return dict(
        enrolments.sort("model", "side").group_by("model", maintain_order=True).agg("side").iter_rows()
    )


def enrolments_text(enrolments: pl.DataFrame) -> str:
    return tables.table_text((model, *sides) for model, sides in sides_by_model(enrolments).items())


def trials_text_with(trials: pl.DataFrame, columns: Sequence[str]) -> str:
    """Trials with further columns, under a header that names them."""
    label = pl.when("target").then(pl.lit("target")).otherwise(pl.lit("nontarget"))
    rows = trials.select("model", "side", label.alias("target"), *columns).cast(pl.String)
    return " ".join(rows.columns) + "\n" + tables.frame_text(rows.sort("model", "side"))


@dataclass(frozen=True)
class Split:
    path: Path

    @cached_property
    def _data(self) -> DataDir | None:
        return read_data_dir(self.path) if (self.path / "utt2spk").exists() else None

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(
                f"{self.path} has no '{name}' file. "
                "Give a split, such as those that make-protocol writes in OUT/splits."
            )
        return self.path / name

    @cached_property
    def background(self) -> dict[str, str]:
        """Side -> speaker."""
        return (
            self._data.speakers if self._data else tables.read_map(self.file("background"), "side", "speaker")
        )

    @property
    def shared_background(self) -> dict[str, str]:
        """For a model that needs few speakers, and that is dear to apply to every side for every split."""
        path = self.path / "shared-background"
        return tables.read_map(path, "side", "speaker") if path.exists() else self.background

    def labels(self, label: str) -> dict[str, str]:
        if self._data:
            return self._data.labels(label)
        path = self.path / f"side2{label}"
        return tables.read_map(path, "side", "label") if path.exists() else {}

    @property
    def enrolments(self) -> dict[str, list[str]]:
        return sides_by_model(read_enrolments(self.file("enroll")))

    @property
    def trials(self) -> pl.DataFrame:
        return read_trials(self.file("trials"))

    @property
    def speakers_under_test(self) -> set[str]:
        return set(tables.read_map(self.file("under-test"), "side", "speaker").values())


@dataclass(frozen=True)
class Conditions:
    """What is known about trials beyond their labels: from a protocol folder, and perhaps a data
    directory."""

    protocol: Path
    data: DataDir | None = None

    @classmethod
    def beside(cls, trials: Path, data: Path | None = None) -> Conditions:
        protocol = trials.absolute().parent
        if data is None and protocol.name == "protocol" and (protocol.parent / "utt2spk").exists():
            data = protocol.parent
        return cls(protocol, read_data_dir(data) if data else None)

    def labels(self, label: str) -> dict[str, str]:
        """Side -> label; `spk` gives speakers."""
        if (path := self.protocol / f"side2{label}").exists():
            return tables.read_map(path, "side", "label")
        if self.data is None:
            return {}
        return self.data.speakers if label == "spk" else self.data.labels(label)

    @cached_property
    def enrolments(self) -> dict[str, list[str]]:
        """Model -> sides. With no `enroll` file, as for VoxCeleb, a model is named after its one side."""
        if (path := self.protocol / "enroll").exists():
            return sides_by_model(read_enrolments(path))
        if self.data and (path := self.protocol / "enrolls").exists():
            return sides_by_model(_enrolled_by_speaker(path, self.data))
        return {side: [side] for side in self.labels("spk")}

    def model_folds(self) -> dict[str, int]:
        if not (path := self.protocol / "spk2fold").exists() or not (speakers := self.labels("spk")):
            raise InputError(
                f"{self.protocol} has no folds (spk2fold and side2spk) to train on. "
                "Use train-fusion on other trials, then fuse --fusion."
            )
        folds = tables.read_map(path, "speaker", "fold")
        numbers = {fold: number for number, fold in enumerate(sorted(set(folds.values())))}
        return {model: numbers[folds[speakers[sides[0]]]] for model, sides in self.enrolments.items()}
