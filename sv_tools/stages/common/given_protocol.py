"""A protocol that comes with the data: in DATA/protocol, or as `trials` beside `utt2spk`."""

from pathlib import Path

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.protocol_names import DEVELOPMENT_TRIALS, SET
from sv_tools.formats.splits import given_enrolments
from sv_tools.formats.trials import read_trials
from sv_tools.memory import require_memory


def is_given(data: DataDir) -> bool:
    return data.has("protocol") or data.has("trials")


def _checked_lists(data: DataDir, trials_path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Enrolments and trials, which agree with each other and with utt2spk."""
    size = data.require(str(trials_path.relative_to(data.path)), "a given protocol").stat().st_size
    require_memory(
        9 * size,
        f"The protocol in {data.path}",
        "Ask for more memory, or divide the trials between experiments.",
    )
    sides = pl.Series(list(data.speakers)).implode()
    trials = read_trials(trials_path, [SET]).cast({pl.Categorical: pl.String})
    listed_in, enrolments = given_enrolments(data, trials_path.parent, trials)
    for path, table in [(trials_path, trials), (listed_in, enrolments)]:
        tables.refuse(
            path,
            table.filter(~pl.col("side").is_in(sides)),
            "'{side}' is not a side of the data. Correct the id, or remove the line.",
        )
    tables.refuse(
        trials_path,
        trials.join(enrolments, on="model", how="anti"),
        "the model '{model}' is not in " + listed_in.name + ". Add it there.",
    )
    owners = enrolments.with_columns(owner=pl.col("side").replace_strict(data.speakers))
    tables.refuse(
        listed_in,
        owners.filter(pl.col("owner").n_unique().over("model") > 1),
        "'{model}' has sides of several speakers. Correct it or utt2spk.",
    )
    contradicted = trials.join(owners.select("model", "owner").unique(), on="model").filter(
        (pl.col("side").replace_strict(data.speakers) == pl.col("owner")) != pl.col("target")
    )
    tables.refuse(
        trials_path,
        contradicted,
        "the label of '{model} {side}' contradicts utt2spk, by which the model is {owner}'s. Correct one "
        "of them.",
    )
    tables.refuse(
        trials_path,
        trials.join(enrolments.drop("line"), on=["model", "side"]),
        "'{model}' is tested on '{side}', which it was enrolled on. Remove the trial.",
    )
    return enrolments.drop("line"), trials.drop("line").rename({f"by {SET}": SET}, strict=False)


def given_protocol(data: DataDir) -> tuple[dict[str, int] | None, pl.DataFrame, pl.DataFrame]:
    """Speakers' folds (None in a fixed evaluation), enrolments and trials.

    The trials have the column `set` if the list has, and `development` if there are such trials.
    """
    if data.has("protocol") and data.has("trials"):
        raise InputError(
            f"{data.path} has both trials and protocol/. Keep the one that is meant, and rename the other."
        )
    folder = data.path / "protocol" if data.has("protocol") else data.path
    enrolments, trials = _checked_lists(data, folder / "trials")
    if data.has(f"protocol/{DEVELOPMENT_TRIALS}"):
        if (folder / "spk2fold").exists():
            raise InputError(
                f"{folder} has both spk2fold and {DEVELOPMENT_TRIALS}. Folds calibrate one another: keep one."
            )
        more_enrolments, more_trials = _checked_lists(data, folder / DEVELOPMENT_TRIALS)
        enrolments = pl.concat([enrolments, more_enrolments]).unique(maintain_order=True)
        kinds = [trials.with_columns(development=False), more_trials.with_columns(development=True)]
        trials = pl.concat(kinds, how="diagonal")
    if not (folder / "spk2fold").exists():
        return None, enrolments, trials
    names = tables.read_map(folder / "spk2fold", "speaker", "fold")
    if missing := sorted(set(data.speakers.values()) - names.keys()):
        raise InputError(
            f"{folder / 'spk2fold'} has no fold for {some(missing)}. Add a line for each speaker."
        )
    order = sorted(set(names.values()), key=lambda name: (len(name), name))
    return {speaker: order.index(name) for speaker, name in names.items()}, enrolments, trials
