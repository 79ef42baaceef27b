from dataclasses import replace

import numpy as np
import pytest
from helpers import refused, scores_in, sv, write
from sklearn.linear_model import LogisticRegression

from sv_tools.arrays import serial
from sv_tools.backend.calibration import Evidence, fit_calibrator, logistic_regression
from sv_tools.evaluation.bounds import ratio_bounds
from sv_tools.evaluation.metrics import Detection
from sv_tools.stages.fusion import cross_calibrated


def gaussian_trials(count=30000):
    """Two independent systems, and the true LLR. The first is twice as sharp with four times the
    enrolment."""
    rng = np.random.default_rng(0)
    is_target, enrolment = rng.random(count) < 0.2, rng.choice([100.0, 400.0], count)
    gaps = np.column_stack([np.sqrt(enrolment) / 10, np.ones(count)])
    raw = rng.normal(size=(count, 2)) + gaps * is_target[:, None]
    return (
        Evidence(raw * [0.01, 50] - 3, np.column_stack([enrolment] * 2), *np.ones((2, count, 2))),
        is_target,
        (gaps * (raw - gaps / 2)).sum(axis=1),
    )


def test_logistic_regression_equals_scikit_learn():
    evidence, is_target, _ = gaussian_trials(2000)
    design = np.column_stack([(evidence.scores + 3) / [0.01, 50], np.ones(2000)])
    shares = 1 / np.bincount(is_target)[is_target.astype(int)]
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(
        design[:, :2], is_target, shares * np.where(is_target, 200, 1800)
    )
    np.testing.assert_allclose(
        logistic_regression(design, is_target, shares, 0.1, 1e-10),
        [*oracle.coef_[0], oracle.intercept_[0] - np.log(1 / 9)],
        atol=1e-3,
    )


@pytest.mark.parametrize("by_sides", [False, True])
def test_fusion_recovers_true_ratios_and_an_empty_side_gives_one(by_sides):
    evidence, is_target, truth = gaussian_trials(100_000)
    if by_sides:
        evidence = Evidence(evidence.scores, evidence.test, evidence.test, evidence.enrolment / 100)
    calibrator = fit_calibrator(evidence, is_target, 0.5)
    assert np.abs(calibrator(evidence) - truth).mean() < 0.025  # sampling alone leaves about 0.018
    assert calibrator(
        Evidence(np.full((1, 2), np.nan), np.ones((1, 2)), np.zeros((1, 2)), np.ones((1, 2)))
    ) == [0]


def test_rounding_in_the_scores_of_many_trials_hardly_moves_the_ratios():
    evidence, is_target, _ = gaussian_trials(200_000)
    rng = np.random.default_rng(1)
    order = rng.permutation(len(is_target))
    rounded = replace(evidence, scores=evidence.scores + rng.normal(0, 1e-4, (len(order), 2)) * [0.01, 50])
    first = fit_calibrator(evidence, is_target, 0.5)
    second = fit_calibrator(rounded[order], is_target[order], 0.5)
    assert np.abs(first(evidence) - second(evidence)).max() < 1e-4


def test_more_trials_than_fit_are_thinned_without_bias(monkeypatch):
    evidence, is_target, truth = gaussian_trials(100_000)
    monkeypatch.setattr("sv_tools.backend.calibration._MOST_ENTRIES", 28 * 30_000)
    assert np.abs(fit_calibrator(evidence, is_target, 0.5)(evidence) - truth).mean() < 0.08


def test_the_size_of_the_enrolment_is_not_itself_evidence():
    rng = np.random.default_rng(0)
    sides = rng.choice([1.0, 8.0], (20000, 1))
    is_target = rng.random(20000) < 0.05 * sides[:, 0]
    evidence = Evidence(rng.normal(size=sides.shape), 100 * sides, np.ones_like(sides), sides)
    assert np.abs(fit_calibrator(evidence, is_target, 0.5)(evidence)).mean() < 0.05


def test_a_folds_own_labels_never_reach_its_ratios():
    evidence, is_target, _ = gaussian_trials(3000)
    folds = np.arange(3000) % 3
    honest, flipped = (
        cross_calibrated(evidence, labels, folds, 0.5, serial)
        for labels in (is_target, is_target ^ (folds == 0))
    )
    np.testing.assert_allclose(honest[folds == 0], flipped[folds == 0], atol=1e-5)
    assert np.abs(honest - flipped)[folds == 1].mean() > 0.1


def test_bounds_follow_the_number_of_speakers_and_vanish_for_a_useless_system():
    perfect = Detection(np.full(500, 20.0), np.full(500, -20.0))
    # One more of each would have misled, so P_miss is 1/31 and P_fa is 1/401. A ratio r is then of use while
    # P_miss + r P_fa ≤ min(1, r). The bounds are found in steps of 0.01, and must not overshoot.
    exact_low, exact_high = np.log([(1 / 31) / (1 - 1 / 401), (1 - 1 / 31) * 401])
    low, high = ratio_bounds(perfect, 30, 400)
    assert exact_low <= low < exact_low + 0.01 and exact_high - 0.01 < high <= exact_high
    noise = np.sort(np.random.default_rng(0).normal(0, 3, 500))
    assert ratio_bounds(Detection(noise, noise), 30, 400) == (0, 0)


def test_fuse_joins_other_tools_scores_by_id(tmp_path):
    write(tmp_path, a=["m x 1", "m y 2"], b=["20.5 m y", "10.5 m x"], short=["m x 1"])
    sv("fuse", "--weights=1,0.5", tmp_path / "a", tmp_path / "b", tmp_path / "out")
    assert scores_in(tmp_path / "out") == {("m", "x"): 6.25, ("m", "y"): 12.25}
    assert "no score for 1 of 2 trials, such as m y" in refused(
        "fuse", tmp_path / "a", tmp_path / "short", tmp_path / "out"
    )
    assert "would overwrite the input" in refused("fuse", tmp_path / "a", tmp_path / "b", tmp_path / "a")


def test_a_saved_fusion_serves_new_trials_in_any_order_of_systems(tmp_path):
    evidence, is_target, _ = gaussian_trials(400)
    lines = {
        name: [f"m s{at} {score}" for at, score in enumerate(own)]
        for name, own in zip("ab", evidence.scores.T, strict=True)
    }
    write(
        tmp_path,
        **lines,
        trials=[f"m s{at} {'non' * (not label)}target" for at, label in enumerate(is_target)],
    )
    new = write(tmp_path / "new", **{name: own[:3] for name, own in lines.items()})
    sv("train-fusion", tmp_path / "trials", tmp_path / "a", tmp_path / "b", tmp_path / "fusion")
    sv("fuse", "--fusion", tmp_path / "fusion", new / "b", new / "a", new / "out")
    plain = Evidence(evidence.scores, evidence.test, evidence.test, evidence.sides)
    np.testing.assert_allclose(
        list(scores_in(new / "out").values()), fit_calibrator(plain, is_target, 0.5)(plain)[:3], atol=1e-5
    )
