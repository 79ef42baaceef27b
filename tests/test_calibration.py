import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import refused, scores_in, sv, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from sv_tools.backend.calibration import (
    Calibrator,
    Evidence,
    cross_calibrated,
    fit_calibrator,
    logistic_regression,
)
from sv_tools.evaluation.bounds import ratio_bounds, squeezed, supporting_pairs
from sv_tools.evaluation.metrics import Detection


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


@pytest.mark.parametrize("count", [2000, 120_000])  # the larger starts from a sample
def test_logistic_regression_equals_scikit_learn(count):
    evidence, is_target, _ = gaussian_trials(count)
    design = np.column_stack([(evidence.scores + 3) / [0.01, 50], np.ones(count)])
    shares = 1 / np.bincount(is_target)[is_target.astype(int)]
    oracle = LogisticRegression(alpha=0, tol=1e-10).fit(
        design[:, :2], is_target, shares * np.where(is_target, 200, 1800)
    )
    np.testing.assert_allclose(
        logistic_regression(design, is_target, shares, 0.1, 1e-10),
        [*oracle.coef_[0], oracle.intercept_[0] - np.log(1 / 9)],
        atol=1e-3,
    )


def test_a_calibrators_ratio_is_its_formula():
    """Stored calibrators depend on the order and the scale of the terms."""
    rng = np.random.default_rng(0)
    centre, spread, weights = rng.normal(size=(2, 4)), rng.uniform(0.5, 2, (2, 4)), rng.normal(size=(2, 2, 7))
    calibrator = Calibrator(centre, spread, np.full((2, 4), 0.5), np.full((2, 4), 2.0), weights.ravel())
    scores, amounts = 3 * rng.normal(size=(30, 2)), rng.uniform(1, 12, (3, 30, 2))
    scores[::4, 1] = np.nan
    expected = np.zeros(30)
    for trial, system in np.argwhere(~np.isnan(scores)):
        logs = np.log(amounts[:, trial, system]).clip(0.5, 2)
        s, u, v, n = (np.r_[scores[trial, system], logs] - centre[system]) / spread[system]
        slope, offset = weights[system] @ [1, u / 4, v / 4, u * u / 8, u * v / 8, n / 2, n * n / 4]
        expected[trial] += slope * s + offset
    np.testing.assert_allclose(calibrator(Evidence(scores, *amounts)), expected)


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


def test_threads_do_not_multiply_the_memory_of_large_calibrations(monkeypatch):
    evidence, is_target, _ = gaussian_trials(90_000)
    monkeypatch.setattr("sv_tools.backend.calibration._MOST_ENTRIES", 28 * 90_000)
    peaks = []
    for threads in ("1", "6"):
        monkeypatch.setenv("POLARS_MAX_THREADS", threads)
        tracemalloc.start()
        cross_calibrated(evidence, is_target, np.arange(90_000) % 6, 0.5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_folds_own_labels_never_reach_its_ratios():
    evidence, is_target, _ = gaussian_trials(3000)
    folds = np.arange(3000) % 3
    honest, flipped = (
        cross_calibrated(evidence, labels, folds, 0.5) for labels in (is_target, is_target ^ (folds == 0))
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


def saved_fusion(folder):
    """Learnt on two other tools' scores, with a model for each trial. Returns their lines, and the ratios."""
    evidence, is_target, _ = gaussian_trials(2000)
    lines = {
        name: [f"m{at} s{at} {score}" for at, score in enumerate(scores)]
        for name, scores in zip("ab", evidence.scores.T, strict=True)
    }
    write(
        folder,
        **lines,
        trials=[f"m{at} s{at} {'non' * (not label)}target" for at, label in enumerate(is_target)],
    )
    sv("train-fusion", folder / "trials", folder / "a", folder / "b", folder / "fusion")
    plain = Evidence(evidence.scores, evidence.test, evidence.test, evidence.sides)
    return lines, fit_calibrator(plain, is_target, 0.5)(plain)


def test_a_saved_fusion_serves_new_trials_in_any_order_of_systems(tmp_path):
    lines, ratios = saved_fusion(tmp_path)
    new = write(tmp_path / "new", **{name: scores[:3] for name, scores in lines.items()})
    sv("fuse", "--fusion", tmp_path / "fusion", new / "b", new / "a", new / "out")
    low, high = json.loads((tmp_path / "fusion/record.json").read_text())["details"]["bounds"]
    assert -6.1 < low < -3 and 3 < high < 7.4  # 400 target trials, and 1,600 others
    np.testing.assert_allclose(
        list(scores_in(new / "out").values()), squeezed(ratios[:3], low, high), atol=1e-5
    )


def test_a_saved_fusion_declines_scores_that_have_all_shifted(tmp_path):
    lines, _ = saved_fusion(tmp_path)
    shifted = [f"{model} {side} {float(score) + 0.03}" for model, side, score in map(str.split, lines["a"])]
    new = write(tmp_path / "new", a=shifted, b=lines["b"])
    assert "would mislead" in refused(
        "fuse", "--fusion", tmp_path / "fusion", new / "a", new / "b", new / "out"
    )
    assert not (new / "out").exists()


def test_an_earlier_releases_fusion_gives_its_ratios_but_is_not_shown_as_calibrated(tmp_path, caplog):
    _, ratios = saved_fusion(tmp_path)
    record = json.loads((path := tmp_path / "fusion/record.json").read_text())
    path.write_text(json.dumps(record | {"format": 2, "details": {"systems": ["a", "b"]}}))
    sv("fuse", "--fusion", tmp_path / "fusion", tmp_path / "a", tmp_path / "b", tmp_path / "out")
    found = scores_in(tmp_path / "out")
    np.testing.assert_allclose([found[f"m{at}", f"s{at}"] for at in range(len(ratios))], ratios, atol=1e-5)
    assert "lacks the checks" in caplog.text
    assert not json.loads((tmp_path / ".out.json").read_text())["details"]["calibrated"]


@given(st.lists(st.integers(-6000, 6000), min_size=2, unique=True), st.floats(-9, -0.3), st.floats(0.3, 9))
def test_squeezing_keeps_order_bounds_and_modest_ratios(hundredths, low, high):
    ratios = np.sort(hundredths) / 100
    found, modest = squeezed(ratios, low, high), (low + 0.7 < ratios) & (ratios < high - 0.7)
    assert (np.diff(found) > 0).all() and low < found[0] and found[-1] < high
    np.testing.assert_array_equal(found[modest], ratios[modest])


def test_fewer_folds_do_not_raise_the_bound():
    def tried(speakers, folds):
        return 2 * folds * (speakers // (2 * folds)) * (speakers // (2 * folds) - 1) // 2

    assert [supporting_pairs(120, tried(120, folds)) for folds in (2, 3, 10, 30)] == [300, 300, 300, 120]
