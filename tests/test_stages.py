"""Stages as users call them: their files, their records and their refusals."""

import json
import shutil

import numpy as np
import pytest
import python_speech_features as reference
import soundfile
from helpers import ROOT, bursts, refused, rows, scores_in, sv, write
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from sv_tools import memory
from sv_tools.formats import kaldi
from sv_tools.formats.features import read_features
from sv_tools.stages.registry import STAGES


@pytest.fixture
def audio(tmp_path):
    for seed, name in enumerate("ab"):
        soundfile.write(tmp_path / f"{name}.wav", bursts(3 + seed, seed=seed), 8000)
    return write(
        tmp_path / "data", utt2spk=["b t", "a s"], wav__scp=[f"b {tmp_path}/b.wav", f"a {tmp_path}/a.wav"]
    )


def features_in(folder):
    return dict(kaldi.read_table(f"scp:{folder}/feats.scp", vectors=False))


def test_segments_get_the_librarys_cepstra_and_options_come_from_config(audio, tmp_path):
    write(
        audio,
        utt2spk=["u1 s", "u2 s", "u3 t"],
        segments=["u1 a 0.503 2", "u2 a 1 -1", "u3 b 3 4.2"],
        conf=["# plain", "--speech=all", "--num-ceps=3", "--deltas=2"],
    )
    sv(
        "extract-mfcc",
        "--config",
        audio / "conf",
        "--deltas=0",
        "--energy",
        "--normalise",
        "none",
        audio,
        tmp_path / "feats",
    )
    expected = reference.mfcc(
        bursts(3)[4024:16000].astype(float),
        8000,
        numcep=4,
        nfilt=24,
        nfft=256,
        lowfreq=100,
        highfreq=3800,
        winfunc=np.hamming,
    )
    found = features_in(tmp_path / "feats")
    np.testing.assert_allclose(found["u1"], expected, atol=1e-3)
    assert [len(found[name]) for name in ("u2", "u3")] == [199, 99]
    write(audio, segments=["u1 a 0 1", "u2 a 1 2", "u3 b 3 9"])
    assert "'u3' lies beyond its end at 4.00 s" in refused("extract-mfcc", audio, tmp_path / "feats")


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (None, 0, "No such file or directory. Correct the path"),
        (np.zeros((8000, 2)), 8000, "2 channels and none is chosen. Give --channel"),
        (np.zeros(16000), 16000, "--sample-rate=8000"),
        (np.full(8000, np.nan), 8000, "NaN"),
    ],
)
def test_bad_audio_names_file_id_and_remedy_and_leaves_nothing(audio, tmp_path, samples, rate, message):
    (tmp_path / "b.wav").unlink()
    if samples is not None:
        soundfile.write(tmp_path / "b.wav", samples, rate, "FLOAT")
    said = refused("extract-mfcc", audio, tmp_path / "out/feats")
    assert message in said and "b.wav" in said and "recording 'b'" in said
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav__scp": ["a a.wav"]}, "wav.scp has no line for the recordings b"),
        ({"text": ["a hi", "b hi", "c hi"]}, "text, line 3: the utterance 'c' is not in utt2spk"),
        ({"text": ["a hi"]}, "has no line for b"),
        ({"spk2gender": ["s m", "t x"]}, "spk2gender, line 2: the gender 'x'"),
        ({"segments": ["a a 2 1", "b b 0 1"]}, "segments, line 1: 'a' runs from 2.0 to 1.0"),
        ({"utt2spk": ["a s", "b"]}, "utt2spk, line 2: expected the 2 fields"),
    ],
)
def test_validation(audio, files, message):
    assert "2 recordings at 8000 Hz" in sv("validate-data", audio)
    assert message in refused("validate-data", write(audio, **files))


def test_glds_scaling_is_by_root_mean_square_over_background_frames(audio, tmp_path):
    sv("extract-mfcc", "--num-ceps=2", audio, tmp_path / "feats")
    shutil.copy(tmp_path / "feats/feats.scp", audio)  # as Kaldi's own features would be
    sv("expand-glds", audio, tmp_path / "glds")
    sv("weight", audio, tmp_path / "glds", tmp_path / "scaled")
    sv("copy-vectors", tmp_path / "scaled", tmp_path / "scaled.npz")
    expanded = [
        PolynomialFeatures(3).fit_transform(frames) for frames in features_in(tmp_path / "feats").values()
    ]
    expected = np.array([own.mean(axis=0) for own in expanded]) / np.sqrt(
        (np.concatenate(expanded) ** 2).mean(axis=0)
    )
    np.testing.assert_allclose(
        np.sort(np.load(tmp_path / "scaled.npz")["vectors"]), np.sort(expected), atol=1e-4
    )
    assert [len(v) for _, v in kaldi.read_table(f"scp:{tmp_path}/glds/vectors.scp", vectors=True)] == [35, 35]


def test_a_stage_keeps_off_other_files_and_its_input(audio, tmp_path):
    assert "would overwrite the input" in refused("extract-mfcc", audio, audio)
    sv("extract-mfcc", audio, tmp_path / "feats")
    sv("extract-mfcc", "--deltas=0", audio, tmp_path / "feats")
    (tmp_path / "feats/notes.txt").write_text("mine")
    assert "notes.txt" in refused("extract-mfcc", audio, tmp_path / "feats")
    assert features_in(tmp_path / "feats")["a"].shape[1] == 19 and (tmp_path / "feats/notes.txt").exists()


def test_work_that_cannot_fit_is_refused_at_once(audio, tmp_path, monkeypatch):
    sv("extract-mfcc", audio, tmp_path / "feats")
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e8)
    assert "Lower --degree" in refused("expand-glds", "--degree=6", tmp_path / "feats", tmp_path / "glds")


@pytest.fixture
def fitted(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sv("make-protocol", texts, "protocol")
    sv("count-ngrams", texts, "counts")
    sv("weight", "protocol/splits/0", "counts", "weighted")
    sv("train-nap", "--corank=8", "protocol/splits/0", "weighted", "nap")
    sv("train-svm", "protocol/splits/0", "nap", "models")
    sv("score", "protocol/splits/0", "models", "nap", "scores")
    return tmp_path


def test_score_refuses_other_transforms_leaks_and_stale_references(fitted):
    assert "does not match models" in refused("score", "protocol/splits/0", "models", "weighted", "out")
    assert "fitted on speakers under test" in refused("score", "protocol/splits/1", "models", "nap", "out")
    sv("weight", "data", "counts", "leaky")
    sv("train-svm", "protocol/splits/0", "leaky", "leaky-models")
    assert "fitted on speakers under test" in refused(
        "score", "protocol/splits/0", "leaky-models", "leaky", "out"
    )
    sv("count-ngrams", "--orders=1", "data", "counts")
    assert "has changed or gone" in refused("score", "protocol/splits/0", "models", "nap", "out")
    assert not (fitted / "out").exists()


def test_new_data_takes_a_fitted_transform(fitted):
    write(
        fitted / "new",
        utt2spk=map(" ".join, rows(fitted / "data/utt2spk")),
        text=[" ".join(row) for row in rows(fitted / "data/text")][::-1],
    )
    sv("count-ngrams", "new", "new-counts")
    sv("apply-transform", "nap", "new-counts", "new-nap")
    sv("score", "protocol/splits/0", "models", "new-nap", "again")
    assert scores_in(fitted / "again") == pytest.approx(scores_in(fitted / "scores"), abs=1e-4)
    sv("count-ngrams", "--orders=1", "new", "other")
    assert "orders=[1], not [1, 2]" in refused("apply-transform", "nap", "other", "out")


def test_trimming_equals_training_at_that_corank(fitted):
    sv("trim-nap", "--corank=3", "nap", "trimmed")
    sv("train-nap", "--corank=3", "protocol/splits/0", "weighted", "direct")
    for name in ("trimmed", "direct", "weighted"):
        sv("copy-vectors", name, f"{name}.npz")
    np.testing.assert_allclose(np.load("trimmed.npz")["vectors"], np.load("direct.npz")["vectors"], atol=1e-4)
    assert sparse.load_npz("weighted.npz").shape == np.load("direct.npz")["vectors"].shape
    assert "have no label in side2channel" in refused(
        "train-nap", "--alpha=1", "protocol/splits/0", "weighted", "out"
    )


def test_a_newer_format_is_refused(fitted):
    record = json.loads((fitted / "counts/record.json").read_text())
    assert record["format"] == 3 and record["settings"]["orders"] == [1, 2] and record["fitted_on"] == []
    (fitted / "counts/record.json").write_text(json.dumps(record | {"format": 4}))
    assert "newer sv-tools" in refused("weight", "data", "counts", "out")


def test_channel_classifier_labels_unseen_speakers(speech, tmp_path):
    # Every speaker is heard through a clean and an overdriven simulated handset, equally loud. The lines'
    # responses differ at random, and the shipped features take them out.
    truth = {}
    for number, (side, path) in enumerate(rows(speech / "wav.scp")):
        samples, rate = soundfile.read(path)
        truth[side] = "overdriven" if number % 2 else "clean"
        if truth[side] == "overdriven":
            samples = np.tanh(2 * samples / samples.std())
        soundfile.write(tmp_path / f"{side}.wav", 0.05 * samples / samples.std(), rate)
    data = write(
        tmp_path / "data",
        utt2spk=map(" ".join, rows(speech / "utt2spk")),
        wav__scp=[f"{side} {tmp_path}/{side}.wav" for side in truth],
        side2channel=map(" ".join, truth.items()),
    )
    split = tmp_path / "protocol/splits/0"
    sv("make-protocol", "--file-sessions", data, tmp_path / "protocol")
    sv("extract-mfcc", "--config", ROOT / "conf/channels.conf", data, tmp_path / "feats")
    sv("train-channels", "--gaussians=16", split, tmp_path / "feats", tmp_path / "channels")
    sv("label-channels", tmp_path / "channels", tmp_path / "feats", tmp_path / "labels")
    guessed, unseen = dict(rows(tmp_path / "labels")), [side for side, _ in rows(split / "under-test")]
    assert len(unseen) == 32 and sum(guessed[side] != truth[side] for side in unseen) <= 1
    sv("expand-glds", "--degree=2", tmp_path / "feats", tmp_path / "glds")
    (split / "side2channel").unlink()
    sv(
        "train-nap",
        "--channel-means",
        "--labels",
        tmp_path / "labels",
        tmp_path / "protocol/splits/0",
        tmp_path / "glds",
        tmp_path / "nap",
    )
    assert len(np.load(tmp_path / "nap/gains.npy")) == 1


@pytest.mark.parametrize("name", STAGES)
def test_each_stage_is_registered_under_its_name_and_has_help(name):
    assert STAGES[name].name == name
    assert STAGES[name].__doc__.split()[0] in sv(name, "--help")


def test_compressed_features_are_kaldis_and_lose_under_a_level(audio, tmp_path):
    sv("extract-mfcc", audio, tmp_path / "whole")
    sv("extract-mfcc", "--compress", audio, tmp_path / "small")
    whole, by_kaldi = features_in(tmp_path / "whole"), features_in(tmp_path / "small")
    ours = read_features(tmp_path / "small")
    for at, side in enumerate(ours.sides):
        level = np.ptp(whole[side]) / 65535
        np.testing.assert_allclose(by_kaldi[side], whole[side], atol=0.6 * level)
        np.testing.assert_allclose(ours.read(at).speech_frames(), whole[side], atol=0.6 * level)
    sizes = [
        sum(path.stat().st_size for path in (tmp_path / name).glob("*.ark")) for name in ("whole", "small")
    ]
    assert sizes[1] < 0.51 * sizes[0]


def test_a_longer_frame_shift_keeps_every_other_frame_and_the_same_seconds(audio, tmp_path):
    for shift in (10, 20):
        sv(
            "extract-mfcc",
            f"--frame-shift={shift}",
            "--speech=mark",
            "--normalise=none",
            audio,
            tmp_path / str(shift),
        )
    close, apart = (read_features(tmp_path / name).read(0) for name in ("10", "20"))
    statics = close.utterances[0].frames[:-1:2, :19]
    frames = apart.utterances[0].frames[: len(statics)]
    np.testing.assert_allclose(frames[:, :19], statics, atol=1e-3)
    np.testing.assert_allclose(frames[1:-1, 19:], (statics[2:] - statics[:-2]) / 4, atol=1e-3)
    assert apart.seconds == pytest.approx(close.seconds, abs=0.06)
    np.testing.assert_allclose(apart.speech_spans(), close.speech_spans(), atol=0.035)
    assert "skip speech" in refused("extract-mfcc", "--frame-shift=30", audio, tmp_path / "gaps")


def test_a_mixture_stored_before_frame_shifts_takes_new_features(audio, tmp_path):
    sv("extract-mfcc", audio, tmp_path / "features")
    sv("train-gmm", "--gaussians=2", audio, tmp_path / "features", tmp_path / "gmm")
    record = json.loads((path := tmp_path / "gmm/record.json").read_text())
    del record["chain"][0]["frame_shift"]
    path.write_text(json.dumps(record))
    sv("expand-gmm", tmp_path / "gmm", tmp_path / "features", tmp_path / "vectors")
    sv("extract-mfcc", "--frame-shift=20", audio, tmp_path / "other")
    assert "frame" in refused("expand-gmm", tmp_path / "gmm", tmp_path / "other", tmp_path / "wrong")
