"""The speaker subspace, and weights that follow the enrolment's size, against their formulas written
densely."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import nap_of, refused, rows, scores_in, sv, text_corpus, vectors_of, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sv_tools.backend import subspace
from sv_tools.backend.models import linear_weights, train_means
from sv_tools.backend.nap import fit_projection
from sv_tools.backend.scoring import Cohorts, Normalisation, score_trials
from sv_tools.backend.svm import Enrolment
from sv_tools.errors import InputError
from sv_tools.experiment.definition import read_systems
from sv_tools.stages.fuse import Fuse

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 2, 3]
SPEAKERS = np.repeat(np.arange(len(SIZES)), SIZES)


def stressed(data, rank, gain, **options):
    vectors, background = vectors_of(data), np.arange(len(SPEAKERS))
    nap = nap_of(corank=3, centre=True, unit_length=True, **options)
    projection, coordinates = fit_projection(nap, vectors, background, SPEAKERS, 0 * SPEAKERS)
    projected = projection.apply(vectors, coordinates)
    fitted, coordinates = subspace.with_speaker_subspace(
        projection, coordinates, projected, background, SPEAKERS, rank, gain
    )
    return projection.explicit(projected).astype(float), fitted, fitted.apply(vectors, coordinates)


@given(st.integers(0, 50), st.booleans(), st.booleans(), st.sampled_from([15, 60]), st.integers(2, 7))
def test_kernel_is_that_of_the_formula(seed, thin, soft, width, rank):
    rng = np.random.default_rng(seed)
    data = rng.normal(1, 1, (len(SPEAKERS) + 5, width))
    data[:-5] += rng.normal(size=(len(SIZES), width))[SPEAKERS]
    given_data = sparse.csr_array(data) if thin else data
    before, fitted, after = stressed(given_data, rank, 300, soft=soft)

    means = [np.sqrt(n) * before[:-5][at == SPEAKERS].mean(axis=0) for at, n in enumerate(SIZES) if n > 1]
    _, roots, directions = np.linalg.svd(means)
    repeats = sum(SIZES) - len(SIZES)
    gains = 300 * (1 - roots[rank - 1] ** 2 / roots[:rank] ** 2) * repeats / (repeats + 1500)
    along = before @ directions[:rank].T
    kernel = before @ before.T + along * gains @ along.T
    expected = kernel / np.sqrt(np.outer(kernel.diagonal(), kernel.diagonal()))

    explicit = fitted.explicit(after)
    np.testing.assert_allclose(after.gram, expected, atol=2e-3)
    np.testing.assert_allclose(explicit @ explicit.T, expected, atol=2e-3)
    np.testing.assert_allclose(fitted.apply(vectors_of(given_data)).gram, expected, atol=2e-3)
    weights, shift = linear_weights(train_means(after, [Enrolment(np.array([0]))]), 0, fitted)
    np.testing.assert_allclose(after.correction.scale * (data @ weights + shift), expected[0], atol=2e-3)


@given(st.integers(0, 50), st.booleans(), st.sampled_from(["z", "t", "s"]))
def test_eccentricity_lowers_a_normalised_score_by_the_formula(seed, thin, kind):
    rng, background = np.random.default_rng(seed), np.arange(len(SPEAKERS))
    data = rng.normal(1, 1, (len(SPEAKERS) + 3, 40))
    data[background] += rng.normal(size=(len(SIZES), 40))[SPEAKERS]
    before, _, after = stressed(sparse.csr_array(data) if thin else data, 5, 300)

    means = [np.sqrt(n) * before[:-3][at == SPEAKERS].mean(axis=0) for at, n in enumerate(SIZES) if n > 1]
    _, roots, directions = np.linalg.svd(means)
    repeats = sum(SIZES) - len(SIZES)
    gains = 300 * (1 - roots[4] ** 2 / roots[:5] ** 2) * repeats / (repeats + 1500)
    squares = (before @ directions[:5].T) ** 2
    eccentricity = squares @ (gains**3 / gains[0] ** 2) / (1 + squares @ gains)
    of_model, of_test = eccentricity[-3:-1].mean(), eccentricity[-1]
    excess = {"z": of_model, "t": of_test, "s": (of_model + of_test) / 2}[kind] - eccentricity[:-3].mean()

    enrolments = [Enrolment(np.array([row])) for row in background] + [Enrolment(background[-1] + [1, 2])]
    models, cohorts = train_means(after, enrolments), Cohorts(background, after, background)
    trial = np.array([len(background)]), np.array([len(data) - 1])
    plain, lowered = (
        score_trials(Normalisation(kind, 10, weight), models, cohorts, after, *trial) for weight in (0, 7)
    )
    assert plain - lowered == pytest.approx([7 * excess], abs=5e-3)


def test_eccentricity_does_not_depend_on_the_vectors_length():
    data = np.random.default_rng(0).normal(0, 30, (len(SPEAKERS), 40))
    _, fitted, at_unit_length = stressed(data, 5, 300)
    unscaled = replace(fitted, unit_length=False).apply(vectors_of(data))
    assert unscaled.lengths.min() > 100 and 0 < unscaled.eccentricities.max() < 1
    np.testing.assert_allclose(unscaled.eccentricities, at_unit_length.eccentricities, atol=1e-4)


def test_eccentricity_needs_a_subspace_to_have_any_effect(trained):
    exp, split = trained
    for name in ("nap", "subspace"):
        scores = []
        for weight in (0, 40):
            output = exp / f"{name}-{weight}.txt"
            sv(
                "score",
                "--norm=s",
                f"--eccentricity={weight}",
                split,
                exp / f"{name}-models",
                exp / name,
                output,
            )
            scores.append(scores_in(output))
        assert (scores[0] == scores[1]) == (name == "nap")


def test_speakers_heard_once_give_no_subspace():
    vectors, everyone = vectors_of(np.random.default_rng(0).normal(size=(30, 8))), np.arange(30)
    projection, coordinates = fit_projection(
        nap_of(corank=0, centre=True), vectors, everyone, everyone, 0 * everyone
    )
    projected = projection.apply(vectors, coordinates)
    fitted, _ = subspace.with_speaker_subspace(projection, coordinates, projected, everyone, everyone, 5, 5)
    assert len(fitted.gains) == 0


def test_nap_by_side_removes_the_leading_within_speaker_scatter():
    data = np.random.default_rng(0).normal(size=(len(SPEAKERS), 12))
    vectors, background = vectors_of(data), np.arange(len(SPEAKERS))
    projection, _ = fit_projection(
        nap_of(corank=3, by_side=True), vectors, background, SPEAKERS, 0 * SPEAKERS
    )
    residuals = data - np.array([data[speaker == SPEAKERS].mean(axis=0) for speaker in SPEAKERS])
    expected, found = np.linalg.svd(residuals)[2][:3], projection.basis[1:]
    np.testing.assert_allclose(found.T @ found, expected.T @ expected, atol=1e-3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    exp = tmp_path_factory.mktemp("subspace")
    data, split = text_corpus(exp / "data"), exp / "protocol/splits/0"
    sv("make-protocol", "--sizes=1,4", data, exp / "protocol")
    sv("count-ngrams", data, exp / "counts")
    sv("weight", split, exp / "counts", exp / "weighted")
    sv("train-nap", "--centre", "--unit-length", split, exp / "weighted", exp / "nap")
    sv("train-subspace", "--gain=100", split, exp / "nap", exp / "subspace")
    for name in ("nap", "subspace"):
        sv("train-mean", split, exp / name, exp / f"{name}-models")
        sv("score", split, exp / f"{name}-models", exp / name, exp / f"{name}.txt")
    return exp, split


def test_stage_follows_nap_and_serves_new_vectors(trained):
    exp, split = trained
    assert "not from train-nap" in refused("train-subspace", split, exp / "weighted", exp / "wrong")
    sv("apply-transform", exp / "subspace", exp / "counts", exp / "applied")
    sv("score", split, exp / "subspace-models", exp / "applied", exp / "applied.txt")
    assert scores_in(exp / "applied.txt") == pytest.approx(scores_in(exp / "subspace.txt"), abs=1e-4)
    assert scores_in(exp / "nap.txt") != pytest.approx(scores_in(exp / "subspace.txt"), abs=0.01)


def test_weights_follow_the_enrolments_size(trained):
    exp, split = trained
    sv(
        "fuse",
        "--weights=0.2,0.8",
        "--size-powers=1.5,0",
        exp / "nap.txt",
        exp / "subspace.txt",
        exp / "fused.txt",
    )
    first, second = scores_in(exp / "nap.txt"), scores_in(exp / "subspace.txt")
    shares = {model: {1: 0.2, 4: 1.6 / 2.4}[len(sides)] for model, *sides in rows(split / "enroll")}
    expected = {key: shares[key[0]] * first[key] + (1 - shares[key[0]]) * second[key] for key in first}
    assert scores_in(exp / "fused.txt") == pytest.approx(expected, abs=1e-6)
    write(exp, other=["a b 1"])
    assert "record their enrolment sizes" in refused("fuse", "--size-powers=1", exp / "other", exp / "no.txt")


def test_a_recipes_changes_reach_the_weights_of_streams():
    word, glds, mean = read_systems("word glds mean=word:fuse.weights=0,1", "fuse.size-powers=2,0")
    assert (word.fusion.weights, word.fusion.size_powers) == ((0.3, 0.7), (2, 0))
    assert (mean.fusion.weights, mean.fusion.size_powers) == ((0, 1), (2, 0))
    assert glds.fusion == Fuse()
    with pytest.raises(InputError, match="2 weights or powers for the 4 streams of acoustic"):
        read_systems("word acoustic", "fuse.weights=0,1")
    with pytest.raises(InputError, match="no system here has several streams"):
        read_systems("glds", "fuse.weights=1")


def test_the_subspace_does_not_depend_on_a_gram_matrix_left_by_nap():
    """A resumed run has none, and SVMs would magnify a difference in rounding."""
    data = sparse.random_array((len(SPEAKERS), 300), density=0.3, format="csr", dtype=np.float32, rng=0)
    vectors, background = vectors_of(data), np.arange(len(SPEAKERS))
    nap = nap_of(corank=3, centre=True, unit_length=True)
    projection, coordinates = fit_projection(nap, vectors, background, SPEAKERS, 0 * SPEAKERS)
    (_, at_once), (_, resumed) = (
        subspace.with_speaker_subspace(
            projection, coordinates, projection.apply(read, coordinates), background, SPEAKERS, 5, 5.0
        )
        for read in (vectors, vectors_of(data))
    )
    assert vectors.has_gram
    np.testing.assert_array_equal(at_once, resumed)
