import sys
from dataclasses import replace

import numpy as np
import pytest
import python_speech_features as reference
import soundfile
from helpers import bursts, shell, sv, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import PolynomialFeatures

from sv_tools.acoustic.cepstra import Cepstra
from sv_tools.acoustic.features import FeatureLayout, Utterance, deltas, side_features
from sv_tools.acoustic.fourier import FilterBank
from sv_tools.acoustic.glds import mean_monomials, monomial_count
from sv_tools.acoustic.gmm import Gmm, train_gmm
from sv_tools.acoustic.music import MusicDetector
from sv_tools.acoustic.speech import detect_crosstalk, detect_speech
from sv_tools.acoustic.supervector import supervector
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.recordings import recordings_of
from sv_tools.options import taken_from
from sv_tools.stages.extract_cepstra import ExtractLpcc, ExtractMfcc


def cepstra(settings, rate, samples, pieces=1, bulk=False):
    analyser = Cepstra(settings.analysis(), rate, bulk)
    for piece in np.array_split(samples.astype(np.float32), pieces):
        analyser.feed(piece)
    return analyser.finish()


@given(st.sampled_from([8000, 16000, 44100]), st.integers(1, 60000), st.integers(1, 9), st.booleans())
def test_mfccs_equal_python_speech_features_however_the_audio_arrives(rate, length, pieces, bulk):
    samples = bursts(8, seed=length)[:length]
    size = {8000: 256, 16000: 512, 44100: 2048}[rate]
    expected = reference.mfcc(
        samples.astype(float),
        rate,
        numcep=20,
        nfilt=24,
        nfft=size,
        lowfreq=100,
        highfreq=rate / 2 - 200,
        winfunc=np.hamming,
    )
    np.testing.assert_allclose(
        cepstra(ExtractMfcc(num_filters=24), rate, samples, pieces, bulk), expected, atol=2e-3
    )


def test_deltas_equal_python_speech_features():
    frames = np.random.default_rng(0).normal(size=(30, 4))
    for length in (1, 2, 30):
        np.testing.assert_allclose(deltas(frames[:length]), reference.delta(frames[:length], 2), atol=1e-12)


def test_lpccs_are_the_cepstrum_of_the_all_pole_fit():
    samples = signal.lfilter([1], [1, -1.2, 0.7], bursts(1))
    frame = signal.lfilter([1, -0.97], 1, samples)[800:1000] * np.hamming(200)
    lags = np.correlate(frame, frame, "full")[199:212]
    spectrum = np.fft.rfft(np.r_[1, -linalg.solve_toeplitz(lags[:-1], lags[1:])], 8192)
    np.testing.assert_allclose(
        cepstra(ExtractLpcc(), 8000, samples)[10, 1:],
        -2 * np.fft.irfft(np.log(abs(spectrum)))[1:19],
        atol=1e-3,
    )


@pytest.mark.parametrize("pitch", [90, 150, 240])
def test_pitch_of_a_buzz(pitch):
    time = np.arange(8000) / 8000
    buzz = sum(1000 / k * np.sin(2 * np.pi * k * pitch * time) for k in range(1, 3500 // pitch))
    found = 150 * np.exp(np.median(cepstra(ExtractMfcc(pitch=True, frame_length=40), 8000, buzz)[:, -2]))
    assert found == pytest.approx(pitch, rel=0.03)


def test_features_are_normalised_over_speech_and_do_not_depend_on_gain():
    def features(settings, gain):
        return side_features(
            taken_from(settings, FeatureLayout), [Utterance(0, cepstra(settings, 8000, bursts(10) * gain))], 0
        )

    frames = features(ExtractMfcc(), 1.0).speech_frames()
    assert frames.shape[1] == 38 and 450 < len(frames) < 800
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0) - 1], 0, atol=1e-3)
    np.testing.assert_allclose(features(ExtractMfcc(), 0.3).speech_frames(), frames, atol=1e-3)
    np.testing.assert_allclose(
        features(replace(ExtractMfcc(), speech="mark"), 1.0).speech_frames(), frames, atol=1e-4
    )


@pytest.mark.parametrize("level", [0, 500])
def test_silence_and_steady_noise_are_not_speech(level):
    noise = np.random.default_rng(0).normal(0, level, 80000)
    assert not detect_speech(cepstra(ExtractMfcc(), 8000, noise)[:, 0], 0.2).any()


def test_crosstalk_is_where_the_other_channel_leads():
    own, other = np.repeat([20.0, 5, 14], 100), np.repeat([12.0, 5, 20], 100)
    found = detect_crosstalk(own, other)
    assert found[210:290].all() and not found[:195].any()


@given(st.integers(1, 6), st.integers(1, 5), st.integers(1, 1500))
def test_glds_equals_the_mean_of_expanded_frames(width, degree, length):
    frames = np.random.default_rng(length).normal(size=(length, width)).astype(np.float32)
    expected = PolynomialFeatures(degree).fit_transform(frames.astype(float)).mean(axis=0)
    np.testing.assert_allclose(
        np.sort(mean_monomials(frames, degree)), np.sort(expected), atol=1e-4, rtol=1e-4
    )


def test_the_papers_expansion_has_10660_terms():
    assert len(mean_monomials(np.ones((2, 38), np.float32), 3)) == monomial_count(38, 3) == 10660


@pytest.fixture
def mixture():
    rng = np.random.default_rng(0)
    gmm = Gmm(rng.dirichlet(np.full(4, 9)), rng.normal(size=(4, 3)), rng.uniform(0.5, 2, (4, 3)))
    oracle = GaussianMixture(4, covariance_type="diag")
    oracle.weights_, oracle.means_, oracle.precisions_cholesky_ = gmm.weights, gmm.means, gmm.variances**-0.5
    return gmm, oracle, rng.normal(0.3, 1.3, (3000, 3)).astype(np.float32)


def test_likelihood_and_em_step_equal_scikit_learn(mixture):
    gmm, oracle, frames = mixture
    assert gmm.log_likelihood(frames) == pytest.approx(oracle.score_samples(frames).sum(), rel=1e-5)
    posteriors = oracle.predict_proba(frames)
    means = posteriors.T @ frames / posteriors.sum(axis=0)[:, None]
    updated = gmm.updated(gmm.statistics(frames), np.zeros(3))
    np.testing.assert_allclose(updated.means, means, atol=1e-4)
    np.testing.assert_allclose(
        updated.variances, posteriors.T @ frames**2 / posteriors.sum(axis=0)[:, None] - means**2, atol=1e-4
    )


def test_supervector_is_the_scaled_map_shift(mixture):
    gmm, oracle, frames = mixture
    posteriors = oracle.predict_proba(frames[:50])
    adapted = (posteriors.T @ frames[:50] + 8 * gmm.means) / (posteriors.sum(axis=0)[:, None] + 8)
    expected = (np.sqrt(gmm.weights[:, None] / gmm.variances) * (adapted - gmm.means)).ravel()
    np.testing.assert_allclose(
        supervector(gmm, frames[:50], 8, 0), expected / np.linalg.norm(expected), atol=1e-4
    )


def test_training_fits_clusters_far_better_than_one_gaussian():
    rng = np.random.default_rng(0)
    frames = (rng.normal(0, 6, (3, 5))[rng.integers(3, size=6000)] + rng.normal(size=(6000, 5))).astype(
        np.float32
    )
    ideal = -5 / 2 * np.log(2 * np.pi * np.e) - np.log(3)
    assert train_gmm(frames, 6).log_likelihood(frames) / 6000 == pytest.approx(ideal, abs=0.1)


def tune(seconds, rate=8000):
    """Plucked notes with three harmonics, on the 16-bit scale."""
    times = np.arange(rate // 3) / rate
    pitches = 260 * 2 ** (np.random.default_rng(0).integers(0, 13, 3 * seconds) / 12)
    notes = [
        sum(np.sin(2 * np.pi * k * pitch * times) for k in (1, 2, 3)) * np.exp(-3 * times)
        for pitch in pitches
    ]
    return 2000 * np.concatenate(notes)


def ringing(seconds, rate=8000):
    times = np.arange(seconds * rate) / rate
    return 3000 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times % 1 < 0.5)


@pytest.mark.parametrize("sound", [tune, ringing])
def test_music_and_tones_are_not_speech(speech, tmp_path, sound):
    voice, rate = soundfile.read(speech / "audio/synthetic00-0.wav", dtype="int16")
    soundfile.write(tmp_path / "held.wav", np.concatenate([sound(10), voice]).astype(np.int16), rate)
    sources = [f"plain {speech}/audio/synthetic00-0.wav", f"held {tmp_path}/held.wav"]
    data = write(tmp_path / "data", utt2spk=["plain s", "held s"], wav__scp=sources)

    def extra_seconds(*options):
        sv("extract-mfcc", *options, data, tmp_path / "features")
        seconds = dict(
            zip(*(np.load(tmp_path / f"features/{name}.npy") for name in ("sides", "amounts")), strict=True)
        )
        return seconds["held"] - seconds["plain"]

    assert -1.5 < extra_seconds() <= 0 and extra_seconds("--keep-music") > 4


@given(st.integers(1, 9))
def test_music_is_found_alike_in_blocks_of_any_size(pieces):
    samples = np.concatenate([bursts(3), tune(4), bursts(3, seed=1)]).astype(np.float32)
    found = []
    for count in (1, pieces):
        detector = MusicDetector(8000)
        for block in np.array_split(samples, count):
            detector.feed(block)
        found.append(detector.finish())
    np.testing.assert_array_equal(*found)
    assert found[0][48:108].all() and not found[0][:20].any()


def test_sharpness_is_a_power_on_the_posteriors(mixture):
    gmm, oracle, frames = mixture
    posteriors = oracle.predict_proba(frames) ** 0.5
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    statistics = replace(gmm, sharpness=0.5).statistics(frames)
    np.testing.assert_allclose(statistics[:, :3], posteriors.T @ frames, atol=0.01)


@given(
    st.sampled_from([8, 16, 32, 64, 256, 512, 1024]), st.integers(1, 400), st.integers(1, 300), st.booleans()
)
def test_spectra_equal_the_transform_in_double_precision(size, step, count, bulk):
    window = np.hamming(size - size // 5).astype(np.float32)
    signal = np.random.default_rng(count).normal(size=(count - 1) * step + len(window)).astype(np.float32)
    frames = [signal[at * step :][: len(window)] * window.astype(float) for at in range(count)]
    bins = size // 2 + 1
    weights = np.vstack([np.eye(bins)[1:], np.random.default_rng(step).random((2, bins)).round() / bins])
    weights[-2:, 0] = 1
    expected = weights @ np.abs(np.fft.rfft(frames, size)).T ** 2
    found = FilterBank(weights, window, size, step).powers(signal, bulk)
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(("megabytes", "bulk"), [(1, False), (30, True)])
def test_a_few_long_recordings_are_bulk_work(tmp_path, megabytes, bulk):
    for name in "ab":
        with (tmp_path / f"{name}.wav").open("wb") as recording:
            recording.truncate(megabytes * 1_000_000)
    entries = [f"a {tmp_path}/a.wav", f"b cat {tmp_path}/b.wav |"]
    data = read_data_dir(write(tmp_path / "data", utt2spk=["a a", "b b"], **{"wav.scp": entries}))
    assert [recording.bulk for recording in recordings_of(data, None)] == [bulk, bulk]


def test_mfccs_load_no_scipy_and_leave_their_library_whole():
    program = """
import sys, numpy
from sv_tools.acoustic.cepstra import Cepstra
from sv_tools.stages.extract_cepstra import ExtractMfcc
Cepstra(ExtractMfcc().analysis(), 8000)
assert not [name for name in sys.modules if name.startswith("scipy")]
import python_speech_features
assert python_speech_features.mfcc(numpy.arange(800.0)).shape == (4, 13)
"""
    shell(sys.executable, "-c", program)
