"""NAP against the 2005 paper's equations, solved densely."""

import numpy as np
import pytest
from helpers import nap_of, vectors_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from sv_tools.backend import eigen, nap
from sv_tools.backend.nap import fit_projection
from sv_tools.errors import InputError

WEIGHTS = [(1, 0, 0), (0, 1, 0), (1, 8, 1), (0, 0, 1), (1, 1, 10)]


def corpus(count, width, rank=None, seed=0):
    rng = np.random.default_rng(seed)
    speakers, channels, rank = np.arange(count) // 4, rng.permutation(count) % 3, rank or width
    latent = (
        rng.normal(size=(count, rank)) * np.geomspace(3, 0.5, rank)
        + rng.normal(size=(count, rank))[speakers]
        + rng.normal(size=(3, rank))[channels]
        + 1
    )
    return latent @ linalg.orth(rng.normal(size=(width, rank))).T, speakers, channels


def weight_matrix(weights, speakers, channels, normalise=False):
    same = speakers[:, None] == speakers
    terms = [channels[:, None] != channels, same & ~np.eye(len(same), dtype=bool), -1.0 * ~same]
    return sum(
        weight * term / (abs(term).sum() if normalise else 1)
        for weight, term in zip(weights, terms, strict=True)
    )


def delta(gram, w):
    return (w * (np.diag(gram)[:, None] + np.diag(gram) - 2 * gram)).sum()


def naive(data, w, corank):
    span = linalg.orth(data.T, 1e-8)
    directions = (
        span
        @ np.linalg.eigh(span.T @ data.T @ (np.diag(w.sum(axis=1)) - w) @ data @ span)[1][:, ::-1][:, :corank]
    )
    return data - data @ directions @ directions.T


def project(data, speakers, channels, **options):
    vectors = vectors_of(data)
    projection, coordinates = fit_projection(
        nap_of(**options), vectors, np.arange(len(speakers)), speakers, channels
    )
    return projection, projection.apply(vectors, coordinates)


@given(
    st.sampled_from(
        [(40, 12, None), (24, 60, None), (40, 60, 10), (60, 30, 10)]
    ),  # the last two have singular kernels
    st.sampled_from(WEIGHTS),
    st.sampled_from(["expansion", "kernel", "sparse"]),
    st.integers(1, 5),
    st.booleans(),
)
def test_both_spaces_match_the_dense_solution(shape, weights, space, corank, normalise):
    data, speakers, channels = corpus(*shape)
    w = weight_matrix(weights, speakers, channels, normalise)
    options = dict(zip(["alpha", "beta", "gamma"], weights, strict=True), corank=corank, normalise=normalise)
    given_data, space = (sparse.csr_array(data), None) if space == "sparse" else (data, space)
    projection, projected = project(given_data, speakers, channels, space=space, **options)
    expected = naive(data, w, corank)
    np.testing.assert_allclose(projection.explicit(projected), expected, atol=0.02)
    np.testing.assert_allclose(projected.gram, expected @ expected.T, atol=0.1)
    assert sparse.issparse(projected.matrix) == sparse.issparse(given_data)


@pytest.mark.parametrize("weights", WEIGHTS[:3])
@pytest.mark.parametrize(
    ("space", "rank"),
    [("expansion", None), ("kernel", None), ("expansion", 70), ("kernel", 70), ("no gram", None)],
)
def test_lanczos_reaches_the_least_delta(monkeypatch, weights, space, rank):
    monkeypatch.setattr(eigen, "_EXACT_SIZE", 0)
    if space == "no gram":
        monkeypatch.setattr(nap, "GRAM_LIMIT", 0)
    data, speakers, channels = corpus(500, 600, rank)
    w = weight_matrix(weights, speakers, channels)
    _, projected = project(
        data,
        speakers,
        channels,
        **dict(zip(["alpha", "beta", "gamma"], weights, strict=True)),
        corank=16,
        space=space.replace("no gram", "kernel"),
    )
    best, before = naive(data, w, 16), delta(data @ data.T, w)
    assert before - delta(projected.gram.astype(float), w) == pytest.approx(
        before - delta(best @ best.T, w), rel=3e-3, abs=1e-5 * abs(before)
    )


def test_no_other_projection_has_a_lower_delta():
    data, speakers, channels = corpus(40, 12)
    w, rng = weight_matrix((1, 8, 1), speakers, channels), np.random.default_rng(1)
    projection, projected = project(data, speakers, channels, alpha=1, beta=8, gamma=1, corank=3)
    for _ in range(50):
        directions = linalg.orth(projection.basis[1:].T + rng.normal(0, 0.05, (12, 3)))
        other = data - data @ directions @ directions.T
        assert delta(other @ other.T, w) > delta(projected.gram, w)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("space", ["expansion", "kernel"])
def test_channel_means_coincide_afterwards(count, space):
    data, speakers, channels = corpus(40, 12)
    projection, projected = project(data, speakers, channels % count, channel_means=True, space=space)
    means = [
        projection.explicit(projected)[channels % count == channel].mean(axis=0) for channel in range(count)
    ]
    assert len(projection.gains) == count - 1
    np.testing.assert_allclose(means, [means[0]] * count, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_soft_centred_projection_whitens_and_applies_to_new_vectors(form):
    data, speakers, channels = corpus(44, 12)
    projection, projected = project(
        form(data), speakers[:40], channels[:40], corank=12, soft=True, centre=True
    )
    explicit = projection.explicit(projected)
    within = explicit[:40] - explicit[:40].reshape(10, 4, -1).mean(axis=1)[speakers[:40]]
    scatter = within.T @ within
    np.testing.assert_allclose(scatter / scatter[0, 0], np.eye(12), atol=2e-3)
    np.testing.assert_allclose(explicit[:40].mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(
        projection.apply(vectors_of(form(data[40:]))).gram, explicit[40:] @ explicit[40:].T, atol=0.01
    )


@pytest.mark.parametrize(
    ("options", "speakers", "message"),
    [
        ({"alpha": 1}, np.arange(20) // 4, "one channel label"),
        ({}, np.arange(20), "No background speaker has two sides"),
        ({"corank": 16}, np.arange(20) // 4, r"more than these data support \(15\)"),
        ({"corank": 8}, np.arange(20) // 4, r"more than these data support \(6\)"),
        ({"beta": 0}, np.arange(20) // 4, "all 0"),
    ],
)
def test_each_cause_is_named(options, speakers, message):
    with pytest.raises(InputError, match=message):
        project(corpus(20, 30, 6)[0], speakers, np.zeros(20, int), **options)


def test_the_mean_of_few_speakers_counts_only_in_part():
    rows = np.random.default_rng(0).normal(1, 1, (12, 5))
    vectors, speakers = vectors_of(rows), np.arange(12) // 2
    settings = nap_of(corank=0, centre=True, centre_speakers=6)
    projection, coordinates = fit_projection(settings, vectors, np.arange(12), speakers, np.zeros(12, int))
    projected = projection.apply(vectors, coordinates)
    expected = rows - rows.mean(axis=0) / 2
    np.testing.assert_allclose(projected.gram, expected @ expected.T, atol=1e-4)


@given(
    st.sampled_from(["expansion", "kernel", "sparse"]), st.integers(1, 5), st.booleans(), st.integers(1, 15)
)
def test_adaptation_sides_lose_their_shift_and_by_side_count_as_one_speaker(space, corank, by_side, count):
    data, speakers, channels = corpus(40, 24)
    is_adaptation = np.arange(40) >= 40 - count
    data[is_adaptation] += np.linspace(-2, 2, 24)
    speakers = np.where(is_adaptation, speakers[-count - 1] + is_adaptation.cumsum(), speakers)
    shift = data[is_adaptation].mean(axis=0) - data[~is_adaptation].mean(axis=0)
    groups = np.where(is_adaptation & by_side, speakers.max(), speakers)
    w = weight_matrix((0, 1, 0), groups, channels) / (np.bincount(groups)[groups] if by_side else 1)
    expected = naive(data - np.outer(data @ shift, shift) / (shift @ shift), w, corank - 1)

    vectors = vectors_of(sparse.csr_array(data) if space == "sparse" else data)
    settings = nap_of(corank=corank, by_side=by_side, space=None if space == "sparse" else space)
    projection, coordinates = fit_projection(
        settings, vectors, np.arange(40), speakers, channels, is_adaptation
    )
    np.testing.assert_allclose(
        projection.explicit(projection.apply(vectors, coordinates)), expected, atol=0.02
    )
