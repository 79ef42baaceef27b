"""The work of make-protocol: folds, models and trials, made or given, and the splits that follow."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import polars as pl

from sv_tools.arrays import Arrays
from sv_tools.errors import InputError, some
from sv_tools.evaluation import protocol
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.protocol_names import DEVELOPMENT_TRIALS, SET, TITLE
from sv_tools.formats.splits import enrolments_text, trials_text_with
from sv_tools.formats.trials import trials_text
from sv_tools.memory import require_memory
from sv_tools.stages.common.corpus_copies import copies_in, require_no_copies, sessions_with_copies
from sv_tools.stages.common.given_protocol import given_protocol, is_given
from sv_tools.stages.contract import Output
from sv_tools.stages.make_protocol import DEPLOYED, DEVELOPMENT, MakeProtocol
from sv_tools.stages.step import Steps
from sv_tools.threads import in_threads, side_by_side

log = logging.getLogger(__name__)

_LEAST_SHARED_SPEAKERS = 40
# Folds (None in a fixed evaluation), enrolments and trials.
type Parts = tuple[dict[str, int] | None, pl.DataFrame, pl.DataFrame]


def _sides(data: DataDir, folds: Mapping[str, int] | None) -> pl.DataFrame:
    genders = data.labels("gender")
    rows = [
        (side, speaker, folds[speaker] if folds else 0, genders.get(side, ""))
        for side, speaker in data.speakers.items()
    ]
    return pl.DataFrame(rows, ["side", "speaker", "fold", "gender"], orient="row")


def _models(options: MakeProtocol, data: DataDir, sessions: Mapping[str, str]) -> dict[str, list[str]]:
    """In a degraded corpus, each model is made once in each condition."""
    conditions = _degradations(data)
    models: dict[str, list[str]] = {}
    for condition in sorted(set(conditions.values())) or [""]:
        sides_of = defaultdict(list)
        for side, speaker in data.speakers.items():
            if conditions.get(side, "") == condition:
                sides_of[speaker].append(side)
        drawn = protocol.draw_models(sides_of, sessions, options.sizes, options.seed)
        models |= {f"{model}-{condition}" if condition else model: sides for model, sides in drawn.items()}
    return models


def _degradations(data: DataDir) -> dict[str, str]:
    """Side -> condition, where degrade-data has copied each side into several."""
    conditions = data.labels("degradation")
    return conditions if data.has("side2original") and len(set(conditions.values())) > 1 else {}


def _made(options: MakeProtocol, data: DataDir, sessions: Mapping[str, str]) -> Parts:
    sides_of = defaultdict(list)
    for side, speaker in data.speakers.items():
        sides_of[speaker].append(side)
    folds = protocol.deal_folds(sides_of, data.labels("gender"), options.folds, options.seed)
    models = _models(options, data, sessions)
    if not models:
        raise InputError(
            f"No speaker in {data.path} has {min(options.sizes)} sides and another session to test. "
            "Add sessions, check side2session, or lower --sizes."
        )
    enrolments = pl.DataFrame(
        [(model, side) for model, sides in models.items() for side in sides], ["model", "side"], orient="row"
    )
    sides = _sides(data, folds)
    count = len(models) * sides.height / sides.select("fold", "gender").n_unique()
    require_memory(
        250 * count,
        f"A protocol of {count:,.0f} trials",
        "Raise --folds, list fewer --sizes, or supply DATA/protocol.",
    )
    return folds, enrolments, protocol.all_trials(enrolments, sides, sessions)


def _by_purpose(trials: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The trials that are reported, and those of the development set."""
    if "development" not in trials:
        return trials, None
    return trials.filter(~pl.col("development")), trials.filter("development")


def _under_test(sides: pl.DataFrame, enrolments: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    enrolled = enrolments.join(trials, on="model", how="semi")
    return sides.filter(
        pl.col("side").is_in(pl.concat([trials["side"].unique(), enrolled["side"]]).implode())
    )


def _restricted(
    options: MakeProtocol, data: DataDir, enrolments: pl.DataFrame, trials: pl.DataFrame
) -> pl.DataFrame:
    def shares(label: str) -> pl.Series:
        labels = data.labels(label)
        if missing := [side for side in data.speakers if side not in labels]:
            raise InputError(
                f"{data.path / f'side2{label}'} has no label for {some(missing)}. "
                f"Add them, or do not restrict trials by {label}."
            )
        return protocol.shares_label(trials, enrolments, labels)

    for label in options.distinct:
        trials = trials.filter(~shares(label))
    if options.topic_control:
        trials = trials.filter(shares("topic") != trials["target"])
    if unknown := set(options.leave_out) - set(data.speakers.values()):
        raise InputError(
            f"--leave-out names {some(sorted(unknown))}, not in {data.path / 'utt2spk'}. Check the ids."
        )
    if options.leave_out:
        gone = pl.col("side").is_in(
            [side for side, speaker in data.speakers.items() if speaker in options.leave_out]
        )
        trials = trials.filter(~gone).join(enrolments.filter(gone), on="model", how="anti")
    if any(part["target"].n_unique() < 2 for part in _by_purpose(trials) if part is not None):
        raise InputError(
            "The protocol lacks target or non-target trials. Each fold needs two speakers of one "
            "gender, with two sessions: add data, lower --folds, or restrict less."
        )
    return trials


def _population(options: MakeProtocol, data: DataDir, sides: pl.DataFrame) -> pl.DataFrame:
    """The sides that may be in a background."""
    if data.has("protocol/background"):
        listed = tables.read_keyed_lines(path := data.path / "protocol/background", "side", "rest")
        tables.refuse(
            path,
            listed.join(sides, on="side", how="anti"),
            "'{side}' is not a side of the data. Correct the id, or remove the line.",
        )
        sides = sides.join(listed, on="side", how="semi")
    if conditions := _degradations(data):
        # Two copies of one conversation would make its topic look like a habit, so conditions take turns.
        labelled = sides.with_columns(
            original=pl.col("side").replace_strict(data.labels("original"), default=pl.col("side")),
            condition=pl.col("side").replace_strict(conditions, default=""),
        ).sort("speaker", "original", "condition")
        turn = pl.col("original").rle_id() % pl.len().over("original")
        sides = labelled.filter(pl.int_range(pl.len()).over("original") == turn).select(sides.columns)
    return sides.filter(~pl.col("speaker").is_in(options.leave_out))


class _Split(NamedTuple):
    name: str
    background: pl.DataFrame
    enrolments: pl.DataFrame
    trials: pl.DataFrame
    tested: pl.DataFrame  # the sides under test


def _splits(options: MakeProtocol, data: DataDir, parts: Parts) -> Iterator[_Split]:
    folds, enrolments, trials = parts
    sides = _sides(data, folds)
    population = _population(options, data, sides)
    keys = ["fold", "gender"] if options.by_gender else ["fold"]
    if options.by_gender:
        data.require("spk2gender", "--by-gender")
    if not folds and not data.has("protocol/background"):
        population = population.join(_under_test(sides, enrolments, trials), on="speaker", how="anti")
    placed = trials.join(enrolments.unique("model").join(sides, on="side").select("model", *keys), on="model")
    reported, development = _by_purpose(placed)
    groups: list[tuple[tuple[object, ...], pl.DataFrame]] = [
        *sorted(reported.partition_by(keys, as_dict=True).items())
    ]
    if development is not None:
        parted = sorted(development.partition_by(keys, as_dict=True).items())
        groups += [((DEVELOPMENT, *key[1:]), part) for key, part in parted]
    for key, split_trials in groups:
        name = "-".join(map(str, key))
        enrolled = enrolments.join(split_trials, on="model", how="semi")
        tested = _under_test(sides, enrolled, split_trials)
        background = population.filter(gender=key[1]) if options.by_gender else population
        if folds:
            background = background.filter(pl.col("fold") != key[0])
        if leaked := background.join(tested, on="speaker", how="semi")["speaker"].unique().sort().to_list():
            remedy = (
                "Keep each trial within its model's fold."
                if folds
                else "Remove their sides from protocol/background."
            )
            raise InputError(
                f"In split {name}, the speakers {some(leaked)} are under test and in the background. {remedy}"
            )
        if background.is_empty():
            raise InputError(
                f"Split {name} has no background: every speaker is under test. "
                "Add other speakers, or a protocol/spk2fold."
            )
        yield _Split(name, background, enrolled, split_trials, tested)
    if options.deploy:
        yield _Split(DEPLOYED, population, enrolments.clear(), trials.clear(), sides.clear())


def _shared_background(background: pl.DataFrame, fold: int, folds: Mapping[str, int]) -> pl.DataFrame | None:
    """The other half of the folds, if it has enough speakers for a mixture. Two mixtures then serve all
    folds, and none has seen the speakers that it is tested on."""
    numbers = sorted(set(folds.values()))
    middle = numbers[len(numbers) // 2]
    shared = background.filter((pl.col("fold") < middle) != (fold < middle))
    return shared if shared["speaker"].n_unique() >= _LEAST_SHARED_SPEAKERS else None


def _split_files(
    split: _Split, folds: Mapping[str, int] | None, label_lines: Mapping[str, Sequence[tuple[str, str]]]
) -> dict[str, str]:
    """File name -> text. `label_lines` holds each label file's lines, each with its side."""
    files = {"enroll": enrolments_text(split.enrolments), "trials": trials_text(split.trials)}
    lists = {"background": split.background, "under-test": split.tested}
    if folds and split.tested.height:
        shared = _shared_background(split.background, split.tested["fold"][0], folds)
        if shared is not None:
            lists["shared-background"] = shared
    for name, table in lists.items():
        files[name] = tables.table_text(table.select("side", "speaker").iter_rows())
    members = set(split.background["side"])
    for name, lines in label_lines.items():
        files[name] = "".join([line for side, line in lines if side in members])
    return files


def check_request(options: MakeProtocol, data: DataDir) -> None:
    """Refuse at once what no reading of the speech could put right."""
    defaults = MakeProtocol()
    if is_given(data):
        if (options.folds, options.sizes, options.seed) != (defaults.folds, defaults.sizes, defaults.seed):
            raise InputError(
                f"The protocol in {data.path} fixes the folds and models. "
                "Drop --folds, --sizes and --seed, or move it away."
            )
    elif not options.file_sessions:
        data.require_sessions()


def _without_copied_trials(parts: Parts, copies: Sequence[tuple[str, str]]) -> Parts:
    folds, enrolments, trials = parts
    twins = pl.DataFrame([*copies, *(pair[::-1] for pair in copies)], ["side", "twin"], orient="row")
    copied = enrolments.join(twins, on="side").select("model", side="twin")
    kept = trials.join(copied, on=["model", "side"], how="anti")
    if kept.height < trials.height:
        log.warning(
            "%d trials test a copy of an enrolment side, and are left out.", trials.height - kept.height
        )
    return folds, enrolments, kept


def _require_apart(data: DataDir, sketches: Mapping[str, Arrays], roles: Mapping[str, set[str]]) -> None:
    """In a fixed evaluation, no speaker or recording may have two of these roles, each with its sides."""
    for first, second in combinations(roles, 2):
        speakers, others = ({data.speakers[side] for side in roles[role]} for role in (first, second))
        if shared := sorted(speakers & others):
            raise InputError(
                f"The speakers {some(shared)} are in both the {first} and the {second} data of {data.path}. "
                "Take them out of one."
            )
        require_no_copies(sketches, roles[first], roles[second], f"the {first} and the {second} data")


def protocol_output(options: MakeProtocol, data: DataDir, sketches: Mapping[str, Arrays]) -> Output:
    copies, given = side_by_side(
        lambda: copies_in(data, sketches), lambda: given_protocol(data) if is_given(data) else None
    )
    sessions = sessions_with_copies(data.labels("session"), copies)
    parts = given or _made(options, data, sessions)
    folds, enrolments, trials = _without_copied_trials(parts, copies) if copies else parts
    trials = _restricted(options, data, enrolments, trials)
    labels = {name: data.labels(name) for name in data.label_names()} | {"session": sessions}
    if genders := data.known_genders:  # those under test may have theirs though the background has none
        labels["gender"] = {side: genders[name] for side, name in data.speakers.items() if name in genders}
    reported, development = _by_purpose(trials)
    texts = {
        "enroll": enrolments_text(enrolments),
        "trials": trials_text_with(reported, [SET]) if SET in reported else trials_text(reported),
        "side2spk": tables.table_text(data.speakers),
    }
    if development is not None:
        texts[DEVELOPMENT_TRIALS] = trials_text(development)
    texts |= {f"side2{name}": tables.table_text(table) for name, table in labels.items()}
    if folds:
        texts["spk2fold"] = tables.table_text(folds)
    label_lines = {
        f"side2{label}": [(line.partition(" ")[0], line) for line in texts[f"side2{label}"].splitlines(True)]
        for label in labels
    }
    splits = list(_splits(options, data, (folds, enrolments, trials)))
    split_files = in_threads(lambda split: _split_files(split, folds, label_lines), splits)
    roles: dict[str, set[str]] = {"training": set(), "development": set(), "evaluation": set()}
    for split, files in zip(splits, split_files, strict=True):
        texts |= {f"splits/{split.name}/{file}": text for file, text in files.items()}
        roles["training"] |= set(split.background["side"]) if split.name != DEPLOYED else set()
        role = "development" if split.name.startswith(DEVELOPMENT) else "evaluation"
        roles[role] |= set(split.tested["side"])
    if not folds:
        _require_apart(data, sketches, roles)
    counts = {
        "speakers": len(set(data.speakers.values())),
        "sides": len(data.speakers),
        "folds": len(set(folds.values())) if folds else 1,
        "models": reported["model"].n_unique(),
        "target trials": int(reported["target"].sum()),
        "non-target trials": int((~reported["target"]).sum()),
    }
    log.info("%s", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    note = tables.read_text(data.path / "NOTE").strip() if data.has("NOTE") else ""
    structure = Steps().side_structure(data.path)  # spares the planner from parsing the data again
    title = tables.read_text(data.path / TITLE).strip() if data.has(TITLE) else data.path.resolve().name
    details = {"splits": [split.name for split in splits], "counts": counts, "data": title, "note": note}
    return Output(texts=texts, details=details | {"structure": structure})
