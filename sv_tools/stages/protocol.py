"""make-protocol."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.evaluation import protocol
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.splits import enrolments_text, read_enrolments
from sv_tools.formats.trials import read_trials, trials_text
from sv_tools.memory import require_memory
from sv_tools.settings import Protocol
from sv_tools.stages.catalogue import DEPLOYED
from sv_tools.stages.step import Steps
from sv_tools.stages.work import Product, Work

log = logging.getLogger(__name__)

# Folds (None in a fixed evaluation), enrolments and trials.
Parts = tuple[dict[str, int] | None, pl.DataFrame, pl.DataFrame]


def _sides(data: DataDir, folds: Mapping[str, int] | None) -> pl.DataFrame:
    genders = data.labels("gender")
    rows = [
        (side, speaker, folds[speaker] if folds else 0, genders.get(side, ""))
        for side, speaker in data.speakers.items()
    ]
    return pl.DataFrame(rows, ["side", "speaker", "fold", "gender"], orient="row")


def _made(options: Protocol, data: DataDir) -> Parts:
    sides_of = defaultdict(list)
    for side, speaker in data.speakers.items():
        sides_of[speaker].append(side)
    sessions = data.labels("session")
    folds = protocol.deal_folds(sides_of, data.labels("gender"), options.folds, options.seed)
    models = protocol.draw_models(sides_of, sessions, options.sizes, options.seed)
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


def _given(data: DataDir) -> Parts:
    size = data.require("protocol/trials", "a given protocol").stat().st_size
    require_memory(
        9 * size,
        f"The protocol in {data.path}",
        "Ask for more memory, or divide the trials between experiments.",
    )
    folder, sides = data.path / "protocol", pl.Series(list(data.speakers)).implode()
    trials = read_trials(folder / "trials").with_columns(pl.col("model", "side").cast(pl.String))
    if (folder / "enroll").exists():
        enrolments = read_enrolments(folder / "enroll")
    else:
        enrolments = trials.unique("model", keep="first").select("line", "model", side="model")
    for name, table in [
        ("trials", trials),
        ("enroll" if (folder / "enroll").exists() else "trials", enrolments),
    ]:
        tables.refuse(
            folder / name,
            table.filter(~pl.col("side").is_in(sides)),
            "'{side}' is not a side of the data. Correct the id, or remove the line.",
        )
    tables.refuse(
        folder / "trials",
        trials.join(enrolments, on="model", how="anti"),
        "the model '{model}' is not in enroll. Add it there.",
    )
    owners = enrolments.with_columns(owner=pl.col("side").replace_strict(data.speakers))
    tables.refuse(
        folder / "enroll",
        owners.filter(pl.col("owner").n_unique().over("model") > 1),
        "'{model}' has sides of several speakers. Correct it or utt2spk.",
    )
    same = trials.join(owners.select("model", "owner").unique(), on="model").filter(
        (pl.col("side").replace_strict(data.speakers) == pl.col("owner")) != pl.col("target")
    )
    if same.height:
        log.warning(
            "%s: the labels of %d trials disagree with utt2spk, first on line %s.",
            folder / "trials",
            same.height,
            same["line"].min(),
        )
    tables.refuse(
        folder / "trials",
        trials.join(enrolments.drop("line"), on=["model", "side"]),
        "'{model}' is tested on '{side}', which it was enrolled on. Remove the trial.",
    )
    if not (folder / "spk2fold").exists():
        return None, enrolments.drop("line"), trials.drop("line")
    names = tables.read_map(folder / "spk2fold", "speaker", "fold")
    if missing := sorted(set(data.speakers.values()) - names.keys()):
        raise InputError(
            f"{folder / 'spk2fold'} has no fold for {some(missing)}. Add a line for each speaker."
        )
    order = sorted(set(names.values()), key=lambda name: (len(name), name))
    return (
        {speaker: order.index(name) for speaker, name in names.items()},
        enrolments.drop("line"),
        trials.drop("line"),
    )


def _restricted(
    options: Protocol, data: DataDir, enrolments: pl.DataFrame, trials: pl.DataFrame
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
    if trials["target"].n_unique() < 2:
        raise InputError(
            "The protocol lacks target or non-target trials. Each fold needs two speakers of one "
            "gender, with two sessions: add data, lower --folds, or restrict less."
        )
    return trials


def _population(options: Protocol, data: DataDir, sides: pl.DataFrame) -> pl.DataFrame:
    """The sides that may be in a background."""
    if data.has("protocol/background"):
        listed = tables.read_keyed_lines(path := data.path / "protocol/background", "side", "rest")
        tables.refuse(
            path,
            listed.join(sides, on="side", how="anti"),
            "'{side}' is not a side of the data. Correct the id, or remove the line.",
        )
        sides = sides.join(listed, on="side", how="semi")
    return sides.filter(~pl.col("speaker").is_in(options.leave_out))


def _splits(
    options: Protocol, data: DataDir, parts: Parts
) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
    """(name, background, enrolments, trials, sides under test) for each split."""
    folds, enrolments, trials = parts
    sides = _sides(data, folds)
    population = _population(options, data, sides)
    keys = ["fold", "gender"] if options.by_gender else ["fold"]
    if options.by_gender:
        data.require("spk2gender", "--by-gender")
    placed = trials.join(enrolments.unique("model").join(sides, on="side").select("model", *keys), on="model")
    for key, own in sorted(placed.partition_by(keys, as_dict=True).items()):
        name = "-".join(map(str, key))
        enrolled = enrolments.join(own, on="model", how="semi")
        tested = sides.filter(
            pl.col("side").is_in(pl.concat([own["side"].unique(), enrolled["side"]]).implode())
        )
        background = population.filter(gender=key[1]) if options.by_gender else population
        if folds:
            background = background.filter(pl.col("fold") != key[0])
        elif not data.has("protocol/background"):
            background = background.join(tested, on="speaker", how="anti")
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
        yield name, background, enrolled, own, tested
    if options.deploy:
        yield DEPLOYED, population, enrolments.clear(), trials.clear(), sides.clear()


def make_protocol(options: Protocol, work: Work) -> Product:
    data = read_data_dir(work["data"])
    if data.has("protocol") and (options.folds, options.sizes, options.seed) != (
        Protocol.folds,
        Protocol.sizes,
        Protocol.seed,
    ):
        raise InputError(
            f"{data.path / 'protocol'} fixes the folds and models. "
            "Drop --folds, --sizes and --seed, or move that folder away."
        )
    folds, enrolments, trials = _given(data) if data.has("protocol") else _made(options, data)
    trials = _restricted(options, data, enrolments, trials)
    labels = {name: data.labels(name) for name in data.label_names()}
    texts = {
        "enroll": enrolments_text(enrolments),
        "trials": trials_text(trials),
        "side2spk": tables.table_text(data.speakers),
    }
    texts |= {f"side2{name}": tables.table_text(table) for name, table in labels.items()}
    if folds:
        texts["spk2fold"] = tables.table_text(folds)
    label_lines = {
        f"side2{label}": [(line.partition(" ")[0], line) for line in texts[f"side2{label}"].splitlines(True)]
        for label in labels
    }
    names = []
    for name, background, enrolled, own, tested in _splits(options, data, (folds, enrolments, trials)):
        files = {"enroll": enrolments_text(enrolled), "trials": trials_text(own)}
        for file, table in [("background", background), ("under-test", tested)]:
            files[file] = tables.table_text(table.select("side", "speaker").iter_rows())
        members = set(background["side"])
        for name_of_file, lines in label_lines.items():
            files[name_of_file] = "".join([line for side, line in lines if side in members])
        texts |= {f"splits/{name}/{file}": text for file, text in files.items()}
        names.append(name)
    counts = {
        "speakers": len(set(data.speakers.values())),
        "sides": len(data.speakers),
        "folds": len(set(folds.values())) if folds else 1,
        "models": trials["model"].n_unique(),
        "target trials": int(trials["target"].sum()),
        "non-target trials": int((~trials["target"]).sum()),
    }
    log.info("%s", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    note = tables.read_text(data.path / "NOTE").strip() if data.has("NOTE") else ""
    (steps := Steps()).side_structure(data.path)  # spares the planner from parsing the data again
    details = {"splits": names, "counts": counts, "data": data.path.resolve().name, "note": note}
    return Product(texts=texts, details=details | {"structure": steps.structures})
