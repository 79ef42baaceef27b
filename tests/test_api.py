import json
import pickle
import re
import sys

import numpy as np
import pytest
from helpers import ROOT, scores_in, shell, sv, write
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

import sv_tools
from sv_tools import NAP, Calibrator, Fusion, InputError, SpeakerSVM

RNG = np.random.default_rng(0)
SPEAKERS = np.repeat(np.arange(20), 4)
VECTORS = (RNG.normal(size=(20, 30))[SPEAKERS] + RNG.normal(size=(80, 30))) * (RNG.random((80, 30)) < 0.6) / 4
IS_TARGET = np.arange(1200) % 4 == 0
SCORES = RNG.normal(size=(1200, 2)) * [1, 30] + np.outer(IS_TARGET, [1.5, 20]) + [0, 500]
storages = pytest.mark.parametrize("stored", [np.asarray, sparse.coo_matrix])


@given(st.lists(st.tuples(st.booleans(), st.integers(-6, 6)), max_size=40))
def test_metrics_agree_with_llreval_and_scikit_learn(trials):
    y, scores = np.array([(1, 1), (0, 0), *trials]).T
    ours = [sv_tools.eer(y, scores, hull=True) / 100, sv_tools.cllr(y, scores), sv_tools.min_cllr(y, scores)]
    assert ours == pytest.approx(scoreslabels_2_eer_cllr_mincllr(scores.astype(float), y), abs=1e-5)
    false_alarm, hit, thresholds = metrics.roc_curve(y, scores, drop_intermediate=False)
    curve = np.array(sv_tools.det_curve(np.where(y, "target", "nontarget"), scores.tolist()))
    assert curve[:, ::-1] == pytest.approx(np.array([false_alarm, 1 - hit, thresholds]))
    cost = sv_tools.min_dcf(2 * y - 1, scores, prior=0.2, miss_cost=3, false_alarm_cost=2)
    assert cost == pytest.approx((0.6 * (1 - hit) + 1.6 * false_alarm).min() / 0.6)


def test_metrics_and_fusion_agree_with_the_stages(tmp_path):
    names = [f"m{at} t{at}" for at in range(len(SCORES))]
    write(
        tmp_path,
        trials=[f"{name} {'non' * (not same)}target" for name, same in zip(names, IS_TARGET, strict=True)],
        a=[f"{name} {score}" for name, score in zip(names, SCORES[:, 0], strict=True)],
        b=[f"{name} {score}" for name, score in zip(names, SCORES[:, 1], strict=True)],
    )
    trials, a, b, fusion, fused = (tmp_path / name for name in ("trials", "a", "b", "fusion", "fused"))
    result = json.loads(sv("eval-det", "--json", trials, a))["a"]
    for name in ("eer", "min_dcf", "actual_dcf", "cllr", "min_cllr"):
        assert getattr(sv_tools, name)(IS_TARGET, SCORES[:, 0]) == pytest.approx(result[name], abs=1e-4)
    sv("train-fusion", "--prior=0.2", trials, a, b, fusion)
    sv("fuse", "--fusion", fusion, a, b, fused)
    ratios, staged = Fusion(prior=0.2).fit(SCORES, IS_TARGET).decision_function(SCORES), scores_in(fused)
    inside = np.abs(ratios) < 1.9  # the stage bounds the others
    assert inside.mean() > 0.5
    expected = np.array([staged[tuple(name.split())] for name in names])
    assert ratios[inside] == pytest.approx(expected[inside], abs=1e-4)


@pytest.mark.parametrize(("kind", "scores"), [(Fusion, SCORES), (Calibrator, SCORES[:, 1])])
def test_calibration_is_weighted_logistic_regression(kind, scores):
    columns, weights = scores.reshape(1200, -1), np.where(IS_TARGET, 0.1 / 300, 0.9 / 900)
    oracle = LogisticRegression(alpha=0, solver="newton-cholesky").fit(columns, IS_TARGET, weights)
    fitted = kind(prior=0.1).fit(scores, IS_TARGET)
    assert fitted.coef_ == pytest.approx(oracle.coef_[0], rel=0.03)  # ours has a slight penalty
    assert fitted.predict_proba(scores) == pytest.approx(oracle.predict_proba(columns), abs=0.02)
    assert np.mean(fitted.predict(scores) == oracle.predict(columns)) > 0.99
    scorer = metrics.make_scorer(sv_tools.cllr, greater_is_better=False, response_method="decision_function")
    assert (cross_val_score(kind(), scores, IS_TARGET, scoring=scorer, cv=2) > -1).all()


@storages
def test_nap_removes_the_leading_directions_within_speakers(stored):
    within = VECTORS - VECTORS.reshape(20, 4, 30).mean(axis=1)[SPEAKERS]
    directions = np.linalg.svd(within)[2][:3]
    nap = NAP(corank=3, centre=True).fit(stored(VECTORS), SPEAKERS.astype(str))
    assert np.abs(nap.components_ @ directions.T) == pytest.approx(np.eye(3), abs=0.01)
    assert nap.mean_ == pytest.approx(VECTORS.mean(axis=0), abs=1e-6)
    expected = (VECTORS - VECTORS.mean(axis=0)) @ (np.eye(30) - directions.T @ directions)
    for given_as in (np.asarray, sparse.csr_array):
        assert nap.transform(given_as(VECTORS)) == pytest.approx(expected, abs=0.005)
    channels = np.arange(80) % 2
    moved = NAP(channel_means=True).fit_transform(stored(VECTORS + channels[:, None]), SPEAKERS, channels)
    assert moved[::2].mean(axis=0) == pytest.approx(moved[1::2].mean(axis=0), abs=1e-4)


@storages
@pytest.mark.parametrize("speakers", [2, 20])
def test_the_svm_is_scikit_learns(stored, speakers):
    X, y = VECTORS[: 4 * speakers], SPEAKERS[: 4 * speakers]
    oracle = LinearSVC(loss="hinge", C=0.5, tol=1e-7, max_iter=100_000).fit(X, y)
    svm = SpeakerSVM(cost=0.5).fit(stored(X), y)
    assert svm.decision_function(stored(VECTORS)) == pytest.approx(
        oracle.decision_function(VECTORS), abs=0.01
    )
    assert svm.coef_[-1] == pytest.approx(oracle.coef_[-1], abs=0.01)
    assert svm.score(X, y) == oracle.score(X, y)


@storages
def test_nap_and_the_svm_agree_with_the_stages(stored, tmp_path):
    X, sides = VECTORS.astype(np.float32), [f"s{row:02d}" for row in range(80)]
    X[[3, 79]] = 0  # empty sides, in the background and under test
    owners = [f"{side} p{speaker}" for side, speaker in zip(sides, SPEAKERS, strict=True)]
    enrolled, tested = [row for row in range(64, 80) if row % 4 < 2], [66, 70, 74, 78, 79]
    data = write(tmp_path / "data", utt2spk=owners)
    np.savez(data / "embeddings.npz", **dict(zip(sides, X, strict=True)))
    split = write(
        tmp_path / "split",
        background=owners[:64],
        enroll=[f"m{row // 4} s{row} s{row + 1}" for row in enrolled[::2]],
        trials=[f"m{m} s{row} {'non' * (m != row // 4)}target" for row in tested for m in range(16, 20)],
    )
    write(split, **{"under-test": owners[64:]})
    vectors, projected, models, scores = (tmp_path / name for name in ("v", "p", "m", "scores.txt"))
    sv("read-vectors", data, vectors)
    sv("train-nap", "--soft", "--centre", "--unit-length", split, vectors, projected)
    sv("train-svm", "--cost=2", split, projected, models)
    sv("score", split, models, projected, scores)
    expected = np.array([[scores_in(scores)[f"m{m}", f"s{row}"] for m in range(16, 20)] for row in tested])
    svm = SpeakerSVM(cost=2, nap=NAP(soft=True, centre=True, unit_length=True))
    svm.fit(stored(X[enrolled]), SPEAKERS[enrolled], stored(X[:64]), SPEAKERS[:64])
    assert svm.decision_function(stored(X[tested])) == pytest.approx(expected, abs=0.005)
    rows = svm.nap_.transform(X)
    in_two_steps = SpeakerSVM(cost=2).fit(rows[enrolled], SPEAKERS[enrolled], rows[:64])
    assert in_two_steps.decision_function(rows[tested]) == pytest.approx(expected, abs=0.005)


def test_estimators_clone_pickle_and_keep_to_their_own_data():
    svm = SpeakerSVM().set_params(nap__corank=np.int64(2), nap=NAP(), cost=np.float64(3))
    assert clone(svm).get_params()["nap__corank"] == 2 and clone(svm).nap is not svm.nap
    X = VECTORS.astype(np.float32)
    scores = svm.fit(X, SPEAKERS).decision_function(VECTORS)
    assert (X.astype(float) == VECTORS.astype(np.float32)).all() and not hasattr(svm.nap, "gains_")
    X[:] = 0
    assert (pickle.loads(pickle.dumps(svm)).decision_function(VECTORS) == scores).all()
    assert not hasattr(clone(svm), "classes_")


HOLED = np.where(np.arange(80)[:, None] == 7, np.nan, VECTORS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sv_tools.eer([1, 0], [np.nan, 0]), "NaN.*row 0"),
        (lambda: sv_tools.eer([1, 1], [1, 0]), "both targets and non-targets"),
        (lambda: sv_tools.eer(SCORES[:, 0], IS_TARGET), "Labels come before"),
        (lambda: sv_tools.eer(IS_TARGET, SCORES), "one score a trial"),
        (lambda: sv_tools.cllr([1, 0, 1], [1, 0]), "each of 2 rows"),
        (lambda: sv_tools.min_dcf([1, 0], [1, 0], prior=1), "prior"),
        (lambda: NAP().fit(sparse.csr_array(HOLED), SPEAKERS), "NaN.*row 7"),
        (lambda: NAP().fit(VECTORS * 1e60, SPEAKERS), "too large"),
        (lambda: NAP().fit(VECTORS[0], SPEAKERS), "reshape"),
        (lambda: NAP().fit([["a"]], [0]), "real numbers"),
        (lambda: NAP().fit(VECTORS, HOLED[:, 0]), "y has NaN"),
        (lambda: NAP(corank=-1).fit(VECTORS, SPEAKERS), "corank"),
        (lambda: NAP(corank=70).fit(VECTORS, SPEAKERS), "more than these data support"),
        (lambda: NAP(alpha=1).fit(VECTORS, SPEAKERS), "channels is missing"),
        (lambda: NAP().fit(VECTORS, SPEAKERS).transform(VECTORS[:, :5]), "5 columns"),
        (lambda: NAP().set_params(rank=1), "no parameter 'rank'"),
        (lambda: SpeakerSVM().predict(VECTORS), "not fitted"),
        (lambda: SpeakerSVM(cost=np.nan).fit(VECTORS, SPEAKERS), "cost"),
        (lambda: SpeakerSVM().fit(VECTORS[:4], SPEAKERS[:4]), "no impostors"),
        (lambda: SpeakerSVM(nap=NAP()).fit(VECTORS[:1], [0], VECTORS[4:]), "background_speakers is missing"),
        (lambda: Calibrator().fit(SCORES, IS_TARGET), "use Fusion"),
        (lambda: Fusion().fit(SCORES * [1, 0], IS_TARGET), "Column 1"),
        (lambda: Fusion(prior=1).fit(SCORES, IS_TARGET), "prior"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert isinstance(caught.value, InputError)


def test_the_examples_run_and_only_the_last_needs_scikit_learn():
    first, second = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    light = "import sys, sv_tools; assert 'numpy' not in sys.modules"
    said = shell(sys.executable, "-c", f"{light}\n{first}\nassert 'sklearn' not in sys.modules\n{second}")
    plain, projected = map(float, re.findall(r"([\d.]+)%", said))
    assert projected < plain and "{'nap__corank': 5} [0 0 0]" in said
    assert all(f"`{name}`" in (ROOT / "docs/python.md").read_text() for name in sv_tools.__all__)
