"""Each test set's own score files, from those of a fixed evaluation that joins several."""

from pathlib import Path

import polars as pl

from sv_tools.corpora.evaluation import PREFIXES
from sv_tools.experiment.manifest import PLANNED
from sv_tools.formats import store
from sv_tools.formats.protocol_names import SET
from sv_tools.formats.trials import read_scores, read_trials, scores_text, trials_text


def _current_scores(exp: Path) -> dict[Path, str]:
    """The score files that the latest plan asked for and has got, with their fingerprints."""
    planned = store.read_json(exp / PLANNED)["fingerprints"] if (exp / PLANNED).exists() else {}
    return {
        path: record.fingerprint
        for path in sorted(exp.glob("scores/*.txt"))
        if (record := store.find_record(path)) and record.fingerprint == planned.get(f"scores/{path.name}")
    }


def divide_scores(data: Path, exp: Path) -> None:
    output, current = exp / "sets", _current_scores(exp)
    if not (data / PREFIXES).exists():
        store.remove(output)
        return
    if not current:
        return
    trials = read_trials(exp / "protocol/trials", [SET])
    scores = {path.name: read_scores(path).for_trials(trials) for path in current}
    store.check_writable(output, [data], folder=True)
    with store.scratch_beside(output) as scratch:
        for name, prefixes in store.read_json(data / PREFIXES).items():
            chosen = (trials[f"by {SET}"] == name).to_numpy()
            own = trials.filter(chosen).with_columns(
                pl.col(column).cast(pl.String).str.strip_prefix(prefix) for column, prefix in prefixes.items()
            )
            (folder := scratch / "sets" / name).mkdir(parents=True)
            (folder / "trials").write_text(trials_text(own), encoding="utf-8")
            for file, values in scores.items():
                (folder / file).write_text(scores_text(own, values[chosen]), encoding="utf-8")
        fingerprint = store.fingerprint(list(current.values()))
        store.commit(
            scratch / "sets", output, store.Record("sets", "divide-scores", {}, fingerprint, {}, [], [], {})
        )
