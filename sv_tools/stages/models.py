"""train-svm, train-llr, train-mean and score."""

import logging
from collections.abc import Sequence

import numpy as np

from sv_tools.arrays import Array, Mapper, serial
from sv_tools.backend import models as trainers
from sv_tools.backend.scoring import Cohorts, score_trials
from sv_tools.backend.svm import Enrolment
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError, some
from sv_tools.formats import store
from sv_tools.formats.vectors import Lineage, model_arrays, read_models
from sv_tools.settings import Llr, Scoring, Svm, Training
from sv_tools.stages.work import Product, Work, require_same_chain

log = logging.getLogger(__name__)


def training_vectors(options: Training, lineage: Lineage) -> Vectors:
    """What a trainer learns from: the vectors themselves or, for likelihood ratios, the counts behind
    them."""
    if not isinstance(options, Llr):
        return lineage.vectors
    weights = lineage.weights
    if (
        not (weights and weights.terms and weights.scheme == "probability")
        or lineage.projection
        or np.ptp(weights.terms.families)
    ):
        raise InputError(
            "train-llr needs probabilities of one n-gram order. "
            "Give it count-ngrams --orders=N, then weight --scheme=probability."
        )
    return lineage.vectors.with_matrix(weights.tallies(lineage.source))


def train_models(
    options: Training,
    vectors: Vectors,
    enrolments: Sequence[Enrolment],
    background: Array,
    mapper: Mapper = serial,
) -> trainers.Models:
    if isinstance(options, Svm):
        return trainers.train_svms(options, vectors, enrolments, background, mapper)
    if isinstance(options, Llr):
        return trainers.train_llrs(options, vectors, enrolments, background)
    return trainers.train_means(vectors, enrolments)


def train(options: Training, work: Work) -> Product:
    from sv_tools.formats.splits import Split
    from sv_tools.stages.transforms import background_of

    split, lineage = Split(work["split"]), work.memory.reader.lineage(work["vectors"])
    vectors, sides_of = lineage.vectors, split.enrolments
    background, speakers = background_of(split, vectors)
    enrolments = [
        Enrolment(vectors.usable(vectors.rows(sides, split.path / "enroll"))) for sides in sides_of.values()
    ]
    amounts = np.array([vectors.amounts[enrolment.rows].sum() for enrolment in enrolments])
    if empty := [name for name, amount in zip(sides_of, amounts, strict=True) if not amount]:
        log.warning(
            "%d models have only empty sides, and will get neutral scores: %s", len(empty), some(empty, 20)
        )
    sides = {name: len(enrolment.rows) for name, enrolment in zip(sides_of, enrolments, strict=True)}
    cohort = background[: options.cohort]  # in order of content hash, so a random draw
    enrolments += [
        Enrolment(cohort[at : at + 1], background[speakers == speakers[at]]) for at in range(len(cohort))
    ]
    models = train_models(options, training_vectors(options, lineage), enrolments, background, work.map)
    arrays = {
        "names": np.array(list(sides_of), str),
        "amounts": amounts,
        "background": background,
        "cohort_rows": cohort,
    }
    return Product(
        model_arrays(models, vectors) | arrays,
        details={"sides": sides},
        fitted_on=set(split.background.values()),
    )


def neutral_score(trainer: str, options: Scoring) -> float:
    """What an ordinary stranger gets: an SVM's impostor margin, and otherwise zero."""
    return -1.0 if trainer == "train-svm" and options.norm == "none" else 0.0


def score(options: Scoring, work: Work) -> Product:
    from sv_tools.formats.splits import Split
    from sv_tools.formats.trials import lookup, scores_text

    split, record = Split(work["split"]), store.read_record(work["models"], "models")
    require_same_chain(
        record.chain, store.read_record(work["vectors"], "vectors").chain, work["models"], work["vectors"]
    )
    for role in ("models", "vectors"):
        if leaked := sorted(split.speakers_under_test.intersection(work.records[role].fitted_on)):
            raise InputError(
                f"{work[role]} was fitted on speakers under test: {some(leaked)}. "
                "Fit on a background without them."
            )
    trained, lineage = read_models(work["models"], work.memory.reader)
    tests, trials = work.memory.reader.lineage(work["vectors"]).vectors, split.trials
    model = lookup(trials["model"], {name: index for index, name in enumerate(trained.names)}, -1)
    if unknown := trials.filter(model < 0)["model"].unique().to_list():
        raise InputError(
            f"{split.path / 'trials'} names models that {work['models']} lacks: "
            f"{some(sorted(unknown))}. Train them, or remove their trials."
        )
    used = np.sort(tests.rows(trials["side"].unique(), split.path / "trials"))
    row = lookup(trials["side"], tests.index, -1)
    scores = np.full(len(row), neutral_score(record.stage, options))
    full = (trained.amounts[model] > 0) & (tests.amounts[row] > 0)
    cohorts = Cohorts(trained.cohort, lineage.vectors, trained.background)
    scores[full] = score_trials(options, trained.models, cohorts, tests, model[full], row[full], work.map)
    if not np.isfinite(scores).all():
        raise InputError(
            f"Some scores from {work['models']} overflowed. "
            "Scale the vectors (weight, or train-nap --unit-length)."
        )
    amounts = {
        "model": dict(zip(trained.names, trained.amounts.tolist(), strict=True)),
        "side": {tests.ids[at]: float(tests.amounts[at]) for at in used},
        "sides": record.details.get("sides", {}),
    }
    return Product(text=scores_text(trials, scores), details={"amounts": amounts})
