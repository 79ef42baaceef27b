from unittest import mock

import numpy as np
import pytest
from helpers import nap_of, vectors_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from sv_tools.backend import products, svm
from sv_tools.backend.models import linear_weights, train_means, train_svms
from sv_tools.backend.nap import fit_projection
from sv_tools.backend.scoring import Cohorts, Normalisation, score_trials
from sv_tools.backend.sparse_products import mirror
from sv_tools.backend.svm import Enrolment
from sv_tools.errors import InputError


def problem(seed, count=500, width=60, thin=False):
    rng = np.random.default_rng(seed)
    data = (
        rng.normal(0.3, 1, (count, width)) + rng.normal(size=(count, width))[np.arange(count) // 5]
    ) / width**0.5
    data = sparse.csr_array(data * (rng.random(data.shape) < 0.3)) if thin else data
    return vectors_of(data), [Enrolment(np.arange(1)), Enrolment(np.arange(5, 9))], np.arange(20, count)


@given(st.integers(0, 100), st.booleans(), st.sampled_from([0.1, 1.0]))
def test_all_solvers_give_liblinears_scores(seed, thin, cost):
    scores = {}
    for solver in ("liblinear", "working-set", "gram", "coarse-gram"):
        vectors, enrolments, background = problem(seed, thin=thin)
        # The oracle is run to a tighter tolerance than ours, so that its own error does not count against us.
        with mock.patch.object(svm, "TOLERANCE", 1e-4 if solver == "liblinear" else svm.TOLERANCE):
            scores[solver] = train_svms(vectors, enrolments, background, cost, solver).scores(vectors)
    for solver in ("working-set", "gram", "coarse-gram"):
        np.testing.assert_allclose(scores[solver], scores["liblinear"], atol=5e-3)


def test_liblinear_itself_converges_and_repeats_quietly(capfd):
    vectors, enrolments, background = problem(0, width=300)
    first, second = (svm.solve_with_liblinear(vectors, enrolments[1], background, 1) for _ in range(2))
    np.testing.assert_array_equal(first[0], second[0])
    assert (vectors.matrix[5:9] @ first[0] + first[1]).min() > 0 and capfd.readouterr().out == ""


def test_solution_equals_a_general_optimisers():
    vectors, enrolments, background = problem(1, count=70, width=30)
    chosen = np.r_[enrolments[1].rows, background]
    labels, kernel = np.where(chosen < 20, 1, -1), (vectors.matrix @ vectors.matrix.T).astype(float) + 1
    q = kernel[np.ix_(chosen, chosen)] * np.outer(labels, labels)
    alpha = optimize.minimize(
        lambda a: (a @ q @ a / 2 - a.sum(), q @ a - 1),
        np.zeros(len(q)),
        jac=True,
        bounds=[(0, 1)] * len(q),
        tol=1e-14,
    ).x
    np.testing.assert_allclose(
        train_svms(vectors, enrolments, background, 1).scores(vectors)[1],
        alpha * labels @ kernel[chosen],
        atol=3e-3,
    )


def test_non_convergence_is_never_silent(monkeypatch, caplog):
    vectors, enrolments, background = problem(0, width=8)
    vectors.matrix[:] += 30  # a large common mean, on which liblinear crawls
    train_svms(vectors, enrolments, background, 1, "liblinear")
    assert "liblinear did not converge" in caplog.text
    monkeypatch.setattr(svm, "_STEPS_A_POINT", 0)
    with pytest.raises(InputError, match="did not converge"):
        train_svms(vectors, enrolments, background, 1)


def test_solver_is_chosen_by_size_and_memory(monkeypatch):
    def chosen(sides, models):
        return svm.choose_solver(vectors_of(np.zeros((sides, 1))), models)

    monkeypatch.setattr(svm, "memory_limit", lambda: 16e9)
    assert [chosen(5000, 1), chosen(5000, 300), chosen(50000, 10000)] == ["liblinear", "gram", "coarse-gram"]
    assert [chosen(50000, 500), chosen(80000, 10000)] == ["working-set", "working-set"]
    monkeypatch.setattr(svm, "memory_limit", lambda: 8e9)
    assert chosen(50000, 10000) == "working-set"


@pytest.mark.parametrize("thin", [False, True])
def test_coarse_gram_is_not_trusted_where_one_long_vector_makes_it_too_coarse(thin):
    vectors, enrolments, background = problem(1, thin=thin)
    stretched = vectors.with_matrix(vectors.matrix.copy())
    stretched.matrix[[10]] *= 300
    coarse, exact = (
        train_svms(stretched.take(np.arange(500)), enrolments, background, 1, solver).scores(vectors)
        for solver in ("coarse-gram", "gram")
    )
    np.testing.assert_allclose(coarse, exact, atol=5e-3)


@given(st.integers(0, 20))
def test_many_sparse_models_in_rounds_equal_those_on_the_gram_matrix(seed):
    vectors, _, background = problem(seed, thin=True)
    enrolments = [Enrolment(np.array([row])) for row in range(6)]
    in_rounds, on_gram = (
        train_svms(vectors, enrolments, background, 1, solver).scores(vectors)
        for solver in ("working-set", "gram")
    )
    np.testing.assert_allclose(in_rounds, on_gram, atol=5e-3)


def test_spared_sides_are_not_impostors():
    vectors, _, background = problem(0)
    spared = train_svms(vectors, [Enrolment(np.array([20]), np.arange(20, 25))], background, 1)
    removed = train_svms(vectors, [Enrolment(np.array([20]))], background[5:], 1)
    np.testing.assert_allclose(spared.scores(vectors), removed.scores(vectors), atol=2e-3)


@given(st.integers(1, 90), st.integers(1, 200), st.integers(0, 9))
def test_sparse_gram_equals_the_dense_product(count, width, seed):
    rng = np.random.default_rng(seed)
    data = (rng.normal(size=(count, width)) * (rng.random((count, width)) < rng.random(width) ** 4)).astype(
        np.float32
    )
    np.testing.assert_allclose(products.gram(sparse.csr_array(data)), data @ data.T, atol=1e-4)


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("solver", ["gram", "working-set", "coarse-gram"])
def test_factored_projection_equals_explicit_vectors(thin, solver):
    vectors, enrolments, background = problem(2, thin=thin)
    options = nap_of(corank=8, soft=True, centre=True, unit_length=True)
    projection, coordinates = fit_projection(
        options, vectors, background, background // 5 - 4, background * 0
    )
    factored = projection.apply(vectors_of(vectors.matrix), coordinates)
    explicit = vectors_of(projection.explicit(factored))
    models = train_svms(factored, enrolments, background, 1, solver)
    np.testing.assert_allclose(
        models.scores(factored),
        train_svms(explicit, enrolments, background, 1).scores(explicit),
        atol=3e-3,
    )
    weights, shift = linear_weights(models, 1, projection)
    np.testing.assert_allclose(
        factored.correction.scale * (vectors.matrix @ weights + shift) + models.bias[1],
        models.scores(factored)[1],
        atol=1e-4,
    )


@pytest.mark.parametrize("norm", ["z", "t", "s"])
@pytest.mark.parametrize("top", [None, 20])
def test_score_normalisation_and_independence_of_other_trials(norm, top):
    vectors, enrolments, background = problem(3, count=120)
    models = train_means(vectors, enrolments + [Enrolment(np.array([row])) for row in background])
    cohorts, data = Cohorts(np.arange(100) + 2, vectors, background), vectors.matrix
    model = data[5:9].sum(axis=0) / np.linalg.norm(data[5:9].sum(axis=0))

    def standardised(cohort):
        cohort = np.sort(cohort)[-(top or 100) :]
        return (model @ data[12] - cohort.mean()) / cohort.std()

    z = standardised(data[20:] @ model)
    t = standardised(data[20:] @ data[12] / np.linalg.norm(data[20:], axis=1))
    for trial_models, tests in [([1], [12]), ([1, 0, 1], [12, 3, 15])]:
        scores = score_trials(
            Normalisation(norm, top), models, cohorts, vectors, np.array(trial_models), np.array(tests)
        )
        assert scores[0] == pytest.approx({"z": z, "t": t, "s": (z + t) / 2}[norm], abs=1e-4)


@given(st.integers(1, 70), st.integers(0, 70), st.integers(0, 5), st.sampled_from([np.float32, np.int16]))
def test_mirroring_copies_just_the_rows_asked_for(size, first, spare, kind):
    square = np.arange((size + spare) ** 2).reshape(size + spare, -1).astype(kind)
    expected = square.copy()
    for row in range(first, size):
        expected[:row, row] = square[row, :row]
    mirror(square, first, size)
    np.testing.assert_array_equal(square, expected)
