"""An enrolment set and a test set, with the models and trials that they list or imply."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sv_tools.corpora.sessions import joined_names
from sv_tools.errors import InputError
from sv_tools.evaluation import protocol
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.splits import read_enrolments
from sv_tools.formats.trials import read_trials
from sv_tools.memory import require_memory

_SIZES = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class TrialSet:
    enroll: DataDir
    test: DataDir
    enrolments: pl.DataFrame  # model, utterance
    trials: pl.DataFrame  # model, side, target; with `line` if they were read
    unit: str  # what the trials' `side` names: side or utterance
    listed_in: Path | None  # of the trials
    speakers: dict[str, str]  # true names, where the test set's utt2spk does not know them


def _list_in(data: DataDir, *names: str) -> Path | None:
    paths = [folder / name for folder in (data.path / "protocol", data.path) for name in names]
    found = [path for path in paths if path.exists()]
    if len(found) > 1:
        raise InputError(f"There are both {found[0]} and {found[1]}. Keep the one that is meant.")
    return found[0] if found else None


def _utterances_named(data: DataDir, rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The rows with the `utterance` and `speaker` of each `side`, which may also name one utterance."""
    sides = data.utterances.select("side", "utterance", "speaker")
    singles = sides.with_columns(side="utterance").join(sides, on="side", how="anti")
    known = pl.concat([sides, singles])
    tables.refuse(
        path,
        rows.join(known, on="side", how="anti").with_columns(data=pl.lit(str(data.path))),
        "'{side}' is no side or utterance of {data}. Correct the id, or remove the line.",
    )
    return rows.join(known, on="side")


def _listed_enrolments(data: DataDir, path: Path) -> pl.DataFrame:
    """Rows of model and utterance. VoicePrivacy's `enrolls` lists utterances, and a model is a speaker."""
    if path.name == "enrolls":
        listed = tables.read_keyed_lines(path, "utterance", "rest").select("line", side="utterance")
        return _utterances_named(data, listed, path).select(model="speaker", utterance="utterance")
    rows = _utterances_named(data, read_enrolments(path), path)
    tables.refuse(
        path,
        rows.filter(pl.col("speaker").n_unique().over("model") > 1),
        "'{model}' has sides of several speakers. Correct it or utt2spk.",
    )
    return rows.select("model", "utterance")


def _implied_enrolments(data: DataDir, trials: pl.DataFrame, path: Path, is_tested: bool) -> pl.DataFrame:
    """With no list, a model is a speaker with all its sides, as in Kaldi, or else one side."""
    models = trials.unique("model", keep="first").select("line", "model")
    by_speaker = data.utterances.select(model="speaker", utterance="utterance")
    if is_tested:
        tables.refuse(
            path,
            models.join(by_speaker, on="model").filter(~pl.col("model").is_in(list(data.speakers))),
            "the model '{model}' is a speaker, and nothing says which sides enrol it. List the utterances "
            "in a file named enrolls, or give enrolment a directory of its own.",
        )
    others = models.join(by_speaker, on="model", how="anti").with_columns(side="model")
    return pl.concat([by_speaker, _utterances_named(data, others, path).select("model", "utterance")])


def _owners(data: DataDir, enrolments: pl.DataFrame) -> pl.DataFrame:
    return enrolments.join(data.utterances, on="utterance").select("model", owner="speaker").unique()


def _true_speakers(labelled: pl.DataFrame) -> dict[str, str]:
    """Kaldi's test sets often give each utterance as its own speaker. Target trials then say whose it is."""
    links = labelled.filter("target").select("owner", "speaker").unique()
    enrolled = set(labelled["owner"])
    ranked = {name: ("0" if name in enrolled else "1") + name for row in links.iter_rows() for name in row}
    names = joined_names((ranked[owner], ranked[speaker]) for owner, speaker in links.iter_rows())
    return {name[1:]: first[1:] for name, first in names.items()}


def _given(enroll: DataDir, test: DataDir, enrolments: pl.DataFrame | None, path: Path) -> TrialSet:
    if not path.is_file():
        raise InputError(f"{path} is not a file of trials. Name one with --trials.")
    trials = read_trials(path).with_columns(pl.col("model", "side").cast(pl.String))
    if enrolments is None:
        enrolments = _implied_enrolments(enroll, trials, path, enroll is test)
    tables.refuse(
        path,
        trials.join(enrolments, on="model", how="anti"),
        "the model '{model}' is not in the list of enrolments. Add it there, or remove its trials.",
    )
    tested = _utterances_named(test, trials.unique("side", keep="first").select("line", "side"), path)
    unit = "side" if set(tested["side"]) <= test.speakers.keys() else "utterance"
    if unit == "utterance":
        tables.refuse(
            path,
            tested.filter(pl.col("side") != pl.col("utterance")),
            "'{side}' is a whole side, and other trials name utterances. Name only one kind.",
        )
    labelled = trials.join(_owners(enroll, enrolments), on="model").join(
        tested.select("side", "speaker").unique(), on="side"
    )
    speakers = {} if test.names_speakers else _true_speakers(labelled)
    is_same = pl.col("owner").replace(speakers) == pl.col("speaker").replace(speakers)
    tables.refuse(
        path,
        labelled.filter(is_same != pl.col("target")),
        "the label of '{model} {side}' contradicts utt2spk or other trials: the model is {owner}'s, and the "
        "side is {speaker}'s. Correct the label, or give a speaker one id in both sets.",
    )
    enrolments = enrolments.join(trials, on="model", how="semi").unique()
    return TrialSet(enroll, test, enrolments, trials, unit, path, speakers)


def _drawn_enrolments(data: DataDir) -> pl.DataFrame:
    """Models as in the jackknife."""
    sides_of = defaultdict(list)
    for side, speaker in data.speakers.items():
        sides_of[speaker].append(side)
    models = protocol.draw_models(sides_of, data.labels("session"), _SIZES, seed=0)
    rows = [(model, side) for model, sides in models.items() for side in sides]
    enrolled = pl.DataFrame(rows, {"model": pl.String, "side": pl.String}, orient="row")
    return enrolled.join(data.utterances, on="side").select("model", "utterance")


def _made_trials(enroll: DataDir, test: DataDir, enrolments: pl.DataFrame) -> pl.DataFrame:
    """Each model meets each test side of its gender, where genders are known, and of another session."""
    models = _owners(enroll, enrolments)
    sides = test.utterances.select("side", "speaker").unique()
    count = models.height * sides.height
    require_memory(250 * count, f"A protocol of {count:,} trials", "List the trials that you want.")
    pairs = models.join(sides, how="cross")
    genders = enroll.known_genders | test.known_genders
    if genders.keys() >= {*models["owner"], *sides["speaker"]}:
        pairs = pairs.filter(pl.col("owner").replace(genders) == pl.col("speaker").replace(genders))
    trials = pairs.select("model", "side", target=pl.col("owner") == pl.col("speaker"))
    # The two sets may use one id for different sides.
    enrolled = enrolments.join(enroll.utterances, on="utterance").select("model", side=" " + pl.col("side"))
    sessions = {f" {side}": session for side, session in enroll.labels("session").items()}
    is_stated = enroll is test or (enroll.states_sessions and test.states_sessions)
    if is_stated:
        trials = trials.filter(~protocol.shares_label(trials, enrolled, sessions | test.labels("session")))
    return trials


def read_trial_set(enroll_path: Path, test_path: Path, trials: Path | None, file_sessions: bool) -> TrialSet:
    test = read_data_dir(test_path)
    enroll = test if enroll_path.resolve() == test_path.resolve() else read_data_dir(enroll_path)
    listed = _list_in(enroll, "enroll", "enrolls") or _list_in(test, "enroll", "enrolls")
    enrolments = _listed_enrolments(enroll, listed) if listed else None
    if trials := trials or _list_in(test, "trials"):
        return _given(enroll, test, enrolments, trials)
    if enroll is test and not (file_sessions or listed):
        test.require_sessions()
    if enrolments is None:
        everything = enroll.utterances.select(model="speaker", utterance="utterance")
        enrolments = _drawn_enrolments(test) if enroll is test else everything
    made = _made_trials(enroll, test, enrolments)
    if made["target"].n_unique() < 2:
        raise InputError(
            f"{enroll_path} and {test_path} give no {'non-' * made['target'].any()}target trials. They need "
            "two speakers of one gender, each with the same id in both, and with sides of different sessions "
            "in each. Check utt2spk and side2session, or give --trials."
        )
    return TrialSet(enroll, test, enrolments.join(made, on="model", how="semi"), made, "side", None, {})
