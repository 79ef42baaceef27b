import itertools
import json

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, refused, rows, sv, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, lfilter

from sv_tools.acoustic.gmm import Gmm
from sv_tools.tokens import espeak, hmm
from sv_tools.tokens.viterbi import force_align


@given(st.integers(1, 3), st.integers(3, 60), st.sampled_from([0.0, 3.0]))
def test_loop_decoding_equals_viterbi_over_the_full_matrix(states, length, penalty):
    rng, count = np.random.default_rng(length), 4 * states
    gmm = Gmm(
        rng.dirichlet([3, 3], count), rng.normal(size=(count, 2, 3)), rng.uniform(0.5, 1, (count, 2, 3))
    )
    model = hmm.Hmm(list("abcd"), gmm, rng.uniform(0.6, 0.9, count))
    frames = rng.normal(size=(length, 3)).astype(np.float32)
    densities = (
        -((frames[:, None, None] - gmm.means) ** 2 / gmm.variances + np.log(2 * np.pi * gmm.variances)).sum(
            axis=-1
        )
        / 2
    )
    emitted, leave = (densities + np.log(gmm.weights)).max(axis=-1), np.log(1 - model.self_loops)
    moves = np.full((count, count), -np.inf)
    for state in range(count):
        moves[state, state + 4 if state + 4 < count else slice(4)] = leave[state] - penalty * (
            state + 4 >= count
        )
        moves[state, state] = np.log(model.self_loops[state])
    best, back = np.where(np.arange(count) < 4, emitted[0], -np.inf), []
    for frame in emitted[1:]:
        back.append((best[:, None] + moves).argmax(axis=0))
        best = (best[:, None] + moves).max(axis=0) + frame
    expected = [count - 4 + (best + leave)[-4:].argmax()]
    for pointers in reversed(back):
        expected.insert(0, pointers[expected[0]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hmm, "_BLOCK", 7)
        path = model.decode(frames, penalty)
    assert (
        np.repeat(
            (path.phones[:, None] + 4 * np.arange(states)).ravel(),
            np.diff(path.first_frames.ravel(), append=length),
        ).tolist()
        == expected
    )


@given(st.integers(1, 7))
def test_forced_alignment_equals_exhaustive_search(length):
    likelihoods, half = np.random.default_rng(length).normal(size=(length, 3)), np.full(3, np.log(0.5))
    chain, jumps = np.array([0, 1, 0, 2, 0]), np.arange(5) == 3
    paths = [
        path for path in itertools.combinations_with_replacement(range(5), length) if {1, 3} <= set(path)
    ]
    expected = max(
        paths, key=lambda path: likelihoods[np.arange(length), chain[list(path)]].sum(), default=()
    )
    assert tuple(force_align(likelihoods, chain, jumps, half, half, 1)) == expected


def test_clean_up_of_another_recognisers_ctm(tmp_path):
    phones = [
        ("SIL", 0.3),
        ("AA", 0.1),
        ("t", 0.02),
        ("SIL", 0.2),
        ("T", 0.1),
        ("SIL", 0.3),
        ("SIL", 0.3),
        ("K", 0.03),
        ("SIL", 0.3),
        ("Z", 0.5),
    ]
    starts = np.cumsum([0] + [length for _, length in phones])
    data = write(
        tmp_path / "data",
        utt2spk=["u s"],
        segments=["u r 0 1.6"],
        phones__ctm=[f"r 1 {s:.2f} {d} {p}" for s, (p, d) in zip(starts, phones, strict=False)],
    )
    sv("read-tokens", "--source=phones.ctm", "--phones", data, tmp_path / "raw")
    sv("clean-phones", data, tmp_path / "raw", tmp_path / "clean")
    assert [row[4] for row in rows(tmp_path / "clean/tokens.ctm")] == ["<s>", "AA", "SIL", "T", "<s>", "K"]


def test_phones_in_crosstalk_are_dropped(tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, 48000))
    # Each hears the other, 20 dB down.
    levels = np.repeat([[0.1, 0.0005, 0.01], [0.01, 0.0005, 0.1]], 16000, axis=1)
    soundfile.write(tmp_path / "call.wav", (noise * levels).T, 8000)
    ctm = [f"call A {start} 0.2 {phone}" for start, phone in [(1, "own"), (3, "quiet"), (5, "echo")]]
    data = write(
        tmp_path / "data",
        utt2spk=["a s"],
        wav__scp=[f"a {tmp_path}/call.wav"],
        reco2file_and_channel=["a call A"],
        phones__ctm=ctm,
    )
    sv("read-tokens", "--source=phones.ctm", "--phones", data, tmp_path / "raw")
    sv("clean-phones", data, tmp_path / "raw", tmp_path / "clean")
    assert [row[4] for row in rows(tmp_path / "clean/tokens.ctm")] == ["<s>", "own"]


@pytest.fixture(scope="module")
def whispers(tmp_path_factory):
    """A whispered toy language, in which each letter is a band of noise. Steady tones would not be speech."""
    folder, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    text, labels = {}, []
    for number in range(30):
        words, parts = rng.choice(["ab", "ca", "bcb", "ac"], 4), [np.zeros(1600)]
        for letter in " ".join(words) + " ":
            time = np.arange(rng.integers(10, 20) * 80) / 8000
            labels.append(
                f"u{number} 1 {sum(map(len, parts)) / 8000} {len(time) / 8000} {letter.strip() or 'sil'}"
            )
            if letter == " ":
                parts.append(np.zeros(len(time)))
            else:
                band = butter(
                    4, {"a": [200, 900], "b": [1000, 1900], "c": [2100, 3300]}[letter], "band", fs=8000
                )
                parts.append(lfilter(*band, rng.normal(size=len(time))))
        samples = np.concatenate(parts)
        soundfile.write(folder / f"u{number}.wav", samples / 4 + rng.normal(0, 0.003, len(samples)), 8000)
        text[f"u{number}"] = " ".join(words)
    wav = [f"{name} {folder}/{name}.wav" for name in text]
    lines = [f"{name} {words}" for name, words in text.items()]
    return write(
        folder, utt2spk=[f"{name} s" for name in text], wav__scp=wav, text=lines, phones__ctm=labels
    ), text


@pytest.mark.parametrize("way", ["spelling", "lexicon", "labels"])
def test_a_trained_recogniser_reads_a_toy_language(whispers, tmp_path, way):
    data, text = whispers
    write(tmp_path, lexicon=["AB a b", "ca c a", "bcb b c b", "ac a c"])
    options = {
        "spelling": [],
        "lexicon": [f"--lexicon={tmp_path}/lexicon"],
        "labels": ["--labels=phones.ctm"],
    }[way]
    sv("train-phones", "--gaussians=2", *options, data, tmp_path / "model")
    sv("phone-decode", "--penalty=30", tmp_path / "model", data, tmp_path / "phones")
    decoded = rows(tmp_path / "phones/tokens.ctm")
    right = [
        "".join(row[4] for row in decoded if row[0] == name and len(row[4]) == 1) == words.replace(" ", "")
        for name, words in text.items()
    ]
    assert np.mean(right) > 0.9


def test_missing_words_and_failed_alignments_are_named(whispers, tmp_path, caplog):
    data, text = whispers
    text = text | {"u0": "ab " * 200, "u1": "ab xyz"}
    own = write(
        tmp_path / "data",
        text=[f"{n} {w}" for n, w in text.items()],
        lexicon=["ab a b", "ca c a", "bcb b c b", "ac a c"],
    )
    for name in ("utt2spk", "wav.scp"):
        (own / name).write_bytes((data / name).read_bytes())
    sv("train-phones", "--gaussians=1", "--lexicon", own / "lexicon", own, tmp_path / "model")
    details = json.loads((tmp_path / "model/record.json").read_text())["details"]
    assert (details["missing_words"], details["unaligned"], details["phones"]) == (
        {"xyz": 1},
        ["u0"],
        ["sil", "a", "b", "c"],
    )
    assert "xyz" in caplog.text and "failed to align" in caplog.text


def test_espeak_pronounces_other_languages():
    assert espeak.pronounce(["gato"], "es")["gato"][1:] == ["a", "t", "o"]


def edit_distance(said, heard):
    costs = list(range(len(heard) + 1))
    for count, phone in enumerate(said, 1):
        earlier, costs = costs, [count]
        for place, other in enumerate(heard):
            costs.append(min(earlier[place] + (phone != other), earlier[place + 1] + 1, costs[place] + 1))
    return costs[-1]


@pytest.mark.parametrize("rate", [8000, 44100])
def test_shipped_english_hears_synthetic_speech_in_audio_or_features(tmp_path, rate):
    # eSpeak's default voice is far from any human one: its "fine" is heard as K AO OY IH N.
    samples, spoken_rate = espeak.speak("she saw a fine small room. " * 4, "en-us+f2", 150, 50, 50)
    samples = np.pad(samples, spoken_rate)
    samples = soxr.resample(samples + np.random.default_rng(0).normal(0, 30, len(samples)), spoken_rate, rate)
    soundfile.write(tmp_path / "u.wav", samples / 40000, rate)
    data = write(tmp_path / "data", utt2spk=["u s"], wav__scp=[f"u {tmp_path}/u.wav"])
    sv("phone-decode", "en", data, tmp_path / "direct")
    sv("extract-mfcc", "--config", ROOT / "conf/phones.conf", data, tmp_path / "feats")
    sv("phone-decode", "en", tmp_path / "feats", tmp_path / "staged")
    assert rows(tmp_path / "direct/tokens.ctm") == rows(tmp_path / "staged/tokens.ctm")
    phones = [(float(row[2]), row[4]) for row in rows(tmp_path / "direct/tokens.ctm")[1:]]
    assert min(start for start, phone in phones if phone != "sil") == pytest.approx(1, abs=0.15)
    said = "SH IY S AO AH F AY N S M AO L R UW M".split() * 4
    heard = [phone.rstrip("012") for _, phone in phones if phone != "sil"]
    assert edit_distance(said, heard) / len(said) < 0.5
    sv("extract-mfcc", data, tmp_path / "other")
    assert "num-ceps=19, not 12" in refused("phone-decode", "en", tmp_path / "other", tmp_path / "refused")
