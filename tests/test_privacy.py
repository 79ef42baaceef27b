"""Linkability and ZEBRA against their definitions, and the two simple anonymisers."""

import numpy as np
import pytest
import soundfile
from helpers import bursts, refused, rows, sv, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats
from sklearn.isotonic import IsotonicRegression

from sv_tools.acoustic.anonymisers import mcadams, shift_pitch
from sv_tools.evaluation.metrics import Detection
from sv_tools.evaluation.privacy import (
    disclosure_tag,
    expected_disclosure,
    linkability,
    worst_case_disclosure,
)

tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=60).map(np.array)


def detection_of(targets, impostors):
    return Detection(np.sort(targets).astype(float), np.sort(impostors).astype(float))


def ideal_ratios(targets, impostors, laplace):
    """Each trial's likelihood ratio, by scikit-learn's pooling of adjacent violators."""
    scores, labels = np.r_[targets, impostors], np.r_[np.ones(len(targets)), np.zeros(len(impostors))]
    added = ([-101, -100, 100, 101], [1, 0, 1, 0]) if laplace else ([], [])
    posteriors = IsotonicRegression().fit(np.r_[scores, added[0]], np.r_[labels, added[1]]).predict(scores)
    with np.errstate(divide="ignore"):
        ratios = posteriors / (1 - posteriors) * len(impostors) / len(targets)
    return ratios[: len(targets)], ratios[len(targets) :]


@given(tied_scores, tied_scores, st.integers(0, 8))
def test_zebras_measures_follow_their_definitions(targets, impostors, shift):
    targets, detection = targets + shift, detection_of(targets + shift, impostors)
    of_targets, of_impostors = ideal_ratios(targets, impostors, laplace=False)

    def cross_entropy(prior, same, different):
        odds = prior / (1 - prior)
        return prior * np.mean(np.log2(1 + 1 / (same * odds))) + (1 - prior) * np.mean(
            np.log2(1 + different * odds)
        )

    area, _ = integrate.quad(
        lambda p: cross_entropy(p, 1, 1) - cross_entropy(p, of_targets, of_impostors), 0, 1
    )
    assert expected_disclosure(detection) == pytest.approx(area, abs=1e-6)
    if area > 1e-9:
        largest = np.abs(np.log10(np.concatenate(ideal_ratios(targets, impostors, laplace=True)))).max()
        assert worst_case_disclosure(detection) == pytest.approx(largest)


@pytest.mark.parametrize(("mean", "deviation"), [(0.5, 1), (2, 1), (4, 0.7), (0, 3), (-2, 1)])
def test_linkability_approaches_its_integral(mean, deviation):
    mated, unmated, rng = stats.norm(mean, deviation), stats.norm(), np.random.default_rng(0)
    scores = np.linspace(-15, 15, 6001)
    ratios = np.exp(mated.logpdf(scores) - unmated.logpdf(scores))
    local = np.where(ratios > 1, 2 * ratios / (1 + ratios) - 1, 0)
    detection = detection_of(mated.rvs(200_000, rng), unmated.rvs(300_000, rng))
    assert linkability(detection) == pytest.approx(np.trapezoid(local * mated.pdf(scores), scores), abs=0.005)


def test_the_ends_of_the_scales():
    silent, perfect = detection_of(np.zeros(30), np.zeros(500)), detection_of(np.ones(30), np.zeros(500))
    assert [linkability(silent), expected_disclosure(silent), worst_case_disclosure(silent)] == [0, 0, 0]
    assert [linkability(perfect), expected_disclosure(perfect)] == pytest.approx([1, 0.7213], abs=1e-4)
    assert worst_case_disclosure(perfect) == pytest.approx(np.log10(31 * 500 / 30))
    assert "".join(map(disclosure_tag, [0, 0.1, 1.5, 2.1, 3.9, 4.5, 5.5, 7])) == "0ABCCDEF"


@pytest.mark.parametrize(("angle", "coefficient"), [(0.4, 0.6), (2.0, 0.8)])
def test_mcadams_moves_a_formant(angle, coefficient):
    noise = np.random.default_rng(0).normal(0, 0.001, 40000)
    vowel = signal.lfilter([1], [1, -1.94 * np.cos(angle), 0.97**2], noise).astype(np.float32)
    moved = mcadams(vowel, 8000, coefficient)
    angles, power = signal.welch(moved, 2 * np.pi, nperseg=256)
    assert angles[power.argmax()] == pytest.approx(angle**coefficient, abs=0.03)
    assert moved.std() == pytest.approx(vowel.std(), rel=0.15)
    np.testing.assert_allclose(mcadams(vowel, 8000, 1.0), vowel, atol=1e-6)


@pytest.mark.parametrize("semitones", [-12, -4, 7])
def test_a_pitch_shift_keeps_the_times(semitones):
    seconds = np.arange(24000) / 8000
    shifted = shift_pitch(np.sin(2 * np.pi * 200 * seconds) * (abs(seconds - 1.5) < 0.5), 8000, semitones)
    assert np.abs(np.fft.rfft(shifted)).argmax() / 3 == pytest.approx(200 * 2 ** (semitones / 12), abs=1)
    assert seconds[np.abs(shifted) > 0.5][[0, -1]] == pytest.approx([1, 2], abs=0.04)


@pytest.mark.parametrize("method", ["mcadams", "pitch"])
def test_anonymise_data_changes_only_the_audio(method, tmp_path):
    audio = {"long": bursts(1), "short": bursts(1)[:3], "silent": np.zeros(900, np.int16)}
    for name, samples in audio.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    data = write(
        tmp_path / "data",
        wav__scp=[f"{name} {tmp_path / name}.wav" for name in audio],
        utt2spk=[f"{name} a" for name in audio],
        text=[f"{name} hello" for name in audio],
        embeddings__scp=["long old.ark:5"],
    )
    sv("anonymise-data", f"--method={method}", data, out := tmp_path / "out")
    changed = {name: soundfile.read(path, dtype="int16")[0] for name, path in rows(out / "wav.scp")}
    assert [len(changed[name]) for name in audio] == [8000, 3, 900] and not changed["silent"].any()
    assert np.corrcoef(changed["long"], audio["long"])[0, 1] < 0.9
    assert rows(out / "text") == rows(data / "text") and not (out / "embeddings.scp").exists()
    assert "goes with" in refused("anonymise-data", "--semitones=2", data, out)
    assert "overwrite the input" in refused("anonymise-data", data, data)
