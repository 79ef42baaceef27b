"""One data directory with a fixed protocol, from training, enrolment, test and development sets."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from sv_tools.corpora.entries import as_id, new_data_dir, write_texts
from sv_tools.corpora.parts import Part, apart_from, require_own_output, write_parts
from sv_tools.corpora.trial_sets import TrialSet
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.protocol_names import ADAPTATION, DEVELOPMENT_TRIALS, SET, TITLE
from sv_tools.formats.recordings import recordings_of
from sv_tools.formats.splits import enrolments_text, trials_text_with
from sv_tools.formats.trials import trials_text

PREFIXES = "protocol/prefixes.json"  # of several test sets, what each has before its models' and sides' ids


def _with_sources(part: Part) -> pl.DataFrame:
    """The utterances with the `source` of their audio: a command, or a file's real path with a channel."""
    sources: dict[str, str] = {}
    for recording in recordings_of(part.data, None) if part.data.has("wav.scp") else []:
        source = recording.source
        place = " ".join(source.location.split()) if source.is_command else os.path.realpath(source.location)
        channel = f", channel {source.channel + 1}" if source.channel else ""
        sources |= dict.fromkeys(recording.sides, place + channel)
    return part.renamed.with_columns(
        source=pl.col("side").replace_strict(sources, default=None, return_dtype=pl.String)
    )


def _require_apart(fitted: Sequence[Part], tested: Sequence[Part], roles: str) -> None:
    """Copies under other names are left to make-protocol, which reads the speech."""
    first, second = (pl.concat(map(_with_sources, parts)) for parts in (fitted, tested))
    places = " and ".join(some(dict.fromkeys(part.data.path for part in parts)) for parts in (fitted, tested))
    if speakers := sorted(set(first["new_speaker"]) & set(second["new_speaker"])):
        raise InputError(
            f"The speakers {some(speakers)} are in both the {roles} data ({places}), which would flatter the "
            "results. Take them out of one, as with subset-data --without. If they are different people with "
            "the same ids, rename them with combine-data --prefixes."
        )
    shared = first.unique("source", keep="first").join(second.unique("source", keep="first"), on="source")
    if shared.height:
        rows = shared.sort("source").select("source", "recording", "recording_right").iter_rows()
        raise InputError(
            f"The same audio is in both the {roles} data ({places}): "
            f"{some(f'{source} as {one} and {other}' for source, one, other in rows)}. Take it out of one."
        )


def _parts_of(trial_set: TrialSet) -> tuple[Part, Part]:
    """The utterances that enrol, and those that are tested. They are one part if they can be."""
    enroll, test = trial_set.enroll, trial_set.test
    enrols = pl.col("utterance").is_in(trial_set.enrolments["utterance"].implode())
    is_tested = pl.col(trial_set.unit).is_in(trial_set.trials["side"].unique().implode())
    # Where a model takes only some of a side's utterances, each must be a side.
    taken = trial_set.enrolments.join(enroll.utterances, on="utterance").group_by("model", "side").len()
    whole = taken.join(enroll.utterances.group_by("side").len(), on=["side", "len"]).height == taken.height

    def part(data: DataDir, chosen: pl.Expr, unit: str) -> Part:
        return Part(data, data.utterances.filter(chosen), unit=unit, speakers=trial_set.speakers)

    unit = "side" if whole else "utterance"
    if enroll is test and unit == trial_set.unit:
        return (both := part(test, enrols | is_tested, unit)), both
    return part(enroll, enrols, unit), part(test, is_tested, trial_set.unit)


def _require_new_tests(trial_set: TrialSet, enrolled: Part, tested: Part) -> None:
    """No trial may test speech that its model was enrolled on."""

    def speech(part: Part) -> pl.DataFrame:
        """With no audio, an utterance is known by its id with its words, or else with its directory."""
        content: pl.Expr = pl.lit(str(part.data.path.resolve()))
        if not part.data.has("wav.scp") and part.data.has("text"):
            texts = dict(part.data.transcripts().select("utterance", "text").iter_rows())
            content = pl.col("utterance").replace_strict(texts)
        by_id = pl.concat_str("utterance", content, separator=" ")
        return _with_sources(part).with_columns(source=pl.coalesce("source", by_id))

    start, end = pl.col("start"), pl.col("end").replace(-1, float("inf"))
    heard = trial_set.enrolments.join(speech(enrolled), on="utterance").select(
        "model", "source", first=start, last=end
    )
    spoken = speech(tested).select("source", start, end, side=trial_set.unit)
    again = heard.join(spoken, on="source").filter(start < pl.col("last"), pl.col("first") < pl.col("end"))
    faulty = trial_set.trials.filter("target").join(again, on=["model", "side"], how="semi")
    if trial_set.listed_in:
        problem = "'{model}' is tested on '{side}', which it was enrolled on. Remove the trial."
        tables.refuse(trial_set.listed_in, faulty, problem)
    elif faulty.height:
        raise InputError(
            f"The speech of {some(faulty['side'].unique().sort())} is in both {enrolled.data.path} and "
            f"{tested.data.path}. Take it out of one."
        )


def _set_names(tests: Sequence[TrialSet]) -> list[str]:
    """Each test set's folder, or its list where all share a folder; numbered if several have one name."""
    names = [as_id(trial_set.test.path.resolve().name) for trial_set in tests]
    lists = [as_id(trial_set.listed_in.stem) for trial_set in tests if trial_set.listed_in]
    if len(set(names)) == 1 < len(set(lists)) == len(tests):
        return lists
    return [name if names.count(name) == 1 else f"{name}-{at}" for at, name in enumerate(names, 1)]


def _placed_parts(sets: Mapping[str, TrialSet]) -> tuple[list[Part], dict[str, tuple[int, int]]]:
    """Parts whose ids do not clash, and each set's places among them. Tests have first claim to an id."""
    wanted = {name: _parts_of(trial_set) for name, trial_set in sets.items()}
    parts: list[Part] = []

    def place(part: Part, prefix: str) -> int:
        for at, other in enumerate(parts):
            if (other.data.path.resolve(), other.unit) == (part.data.path.resolve(), part.unit):
                utterances = pl.concat([other.utterances, part.utterances]).unique(maintain_order=True)
                speakers = {**other.speakers, **part.speakers}
                joined = Part(other.data, utterances, other.prefix, other.unit, speakers)
                parts[at] = apart_from(joined, parts[:at] + parts[at + 1 :], prefix)
                return at
        parts.append(apart_from(part, parts, prefix))
        return len(parts) - 1

    for name, trial_set in sets.items():
        _require_new_tests(trial_set, *wanted[name])
    tests = {name: place(tested, f"{name}-") for name, (_, tested) in wanted.items()}
    places = {name: (place(enrolled, "enroll-"), tests[name]) for name, (enrolled, _) in wanted.items()}
    # Files that merely have one name are not one session.
    return [
        part
        if part.data.states_sessions or at in tests.values()
        else replace(part, session_prefix=part.prefix)
        for at, part in enumerate(parts)
    ], places


def _protocol(
    sets: Mapping[str, TrialSet], placed: Mapping[str, Sequence[pl.DataFrame]]
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, str]]:
    """All the enrolments; all the trials, with their `set`; and what each set's models have as a prefix.

    They get one if a model differs from its namesake, or if a trial is in an earlier set too.
    """
    models = pl.DataFrame(schema={"model": pl.String, "side": pl.List(pl.String)})
    trials = pl.DataFrame(
        schema={"model": pl.String, "side": pl.String, "target": pl.Boolean, SET: pl.String}
    )
    prefixes = dict.fromkeys(sets, "")
    for name, trial_set in sets.items():
        enrolled, tested = placed[name]
        sides = trial_set.enrolments.join(enrolled, on="utterance").group_by("model")
        new_models = sides.agg(side=pl.col("new_side").unique().sort())
        names = tested.select(side=trial_set.unit, new_side="new_side").unique()
        new_trials = trial_set.trials.join(names, on="side").select(
            "model", pl.col("new_side").alias("side"), "target", pl.lit(name).alias(SET)
        )
        while (
            pl.concat([models, new_models]).unique()["model"].is_duplicated().any()
            or new_trials.join(trials, on=["model", "side"]).height
        ):
            prefixes[name] = f"{name}-{prefixes[name]}"
            new_models, new_trials = (
                frame.with_columns(model=f"{name}-" + pl.col("model")) for frame in (new_models, new_trials)
            )
        models, trials = pl.concat([models, new_models]).unique(), pl.concat([trials, new_trials])
    return models.explode("side"), trials, prefixes


def make_evaluation_data(
    train: DataDir,
    adapt: DataDir | None,
    tests: Sequence[TrialSet],
    development: TrialSet | None,
    output: Path,
) -> None:
    """The sides of `adapt` join the background, each as a speaker of its own. So they count in the term
    weights and the mean, and as impostors and cohort. They get a label, by which NAP learns from them too."""
    sets = dict(zip(_set_names(tests), tests, strict=True))
    test_names, dev_name = list(sets), "dev" if "dev" not in sets else "dev-" + max(sets, key=len)
    sets |= {dev_name: development} if development else {}
    parts, places = _placed_parts(sets)
    background = {"training": apart_from(Part(train, train.utterances), parts, "train-")}
    if adapt:
        unlabelled = Part(adapt, adapt.utterances, is_unlabelled=True)
        background["adaptation"] = apart_from(unlabelled, [*parts, *background.values()], "adapt-")
    tested = [part for trial_set in tests for part in _parts_of(trial_set)]
    for role, part in background.items():
        # Training has no use for the speakers of adaptation data, but if they are named they are checked.
        named = replace(part, is_unlabelled=part.is_unlabelled and not part.data.names_speakers)
        _require_apart([named], tested, f"{role} and the evaluation")
        if development:
            _require_apart([named], _parts_of(development), f"{role} and the development")
    if development:
        _require_apart(_parts_of(development), tested, "development and the evaluation")
    sources = [part.data.path for part in (*parts, *background.values())]
    sources += [trial_set.listed_in for trial_set in sets.values() if trial_set.listed_in]
    require_own_output(output, "make-evaluation-data")
    with new_data_dir(output, "make-evaluation-data", sources) as folder:
        placed = write_parts(folder, [*parts, *background.values()])
        trained = pl.concat(placed[len(parts) :])
        frames = {name: [placed[at] for at in places[name]] for name in sets}
        enrolments, trials, model_prefixes = _protocol(sets, frames)
        reported = trials.filter(pl.col(SET) != dev_name)
        origins = " and ".join(part.data.path.resolve().name for part in background.values())
        texts = {
            "protocol/enroll": enrolments_text(enrolments),
            "protocol/trials": trials_text_with(reported, [SET]) if tests[1:] else trials_text(reported),
            "protocol/background": tables.table_text([side] for side in set(trained["new_side"])),
            TITLE: f"{', '.join(test_names)}, trained on {origins}\n",
        }
        if adapt:
            texts[f"side2{ADAPTATION}"] = tables.table_text(dict.fromkeys(placed[-1]["new_side"], "yes"))
        if development:
            texts[f"protocol/{DEVELOPMENT_TRIALS}"] = trials_text(trials.filter(pl.col(SET) == dev_name))
        if tests[1:]:
            prefixes = {
                name: {"model": model_prefixes[name], "side": parts[places[name][1]].prefix}
                for name in test_names
            }
            texts[PREFIXES] = json.dumps(prefixes, indent=1)
        write_texts(folder, texts)
