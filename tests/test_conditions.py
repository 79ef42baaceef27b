"""Layout is no evidence; a case unlike the population is declined; degraded copies let it be answered."""

import re
import textwrap

import numpy as np
import pytest
import soundfile
from helpers import ROOT, refused, rows, shell, sv, text_corpus, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from sv_tools import InputError, Verifier
from sv_tools.corpora.degradations import NAMES, Condition, kept_by_typist
from sv_tools.evaluation.coverage import Measured, alone, fit_coverage

SPEAKERS, HELD_OUT = 48, [f"s{number}" for number in range(42, 48)]


def with_fillers(words, rng):
    return [said for word in words for said in ([word, "uh"] if rng.random() < 0.08 else [word])]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Word systems trained with and without a typist's copies, and each side's words."""
    folder, rng = tmp_path_factory.mktemp("typed"), np.random.default_rng(0)
    said = {
        side: with_fillers(words, rng)
        for side, *words in rows(text_corpus(folder / "data", SPEAKERS) / "text")
    }
    said["s47-4"] = []  # stages name their empty sides
    write(folder / "data", text=[" ".join([side, *words]) for side, words in said.items()])
    common = [
        "--data",
        folder / "data",
        "--systems=word",
        "--leave-out",
        " ".join(HELD_OUT),
        "--folds=3",
        "--sizes=1,2,4",
    ]
    for name, options in [("plain", []), ("both", ["--degrade=tidied"])]:
        shell(
            ROOT / "recipes/case/train.sh",
            *common,
            "--exp",
            folder / f"exp-{name}",
            "--system",
            folder / name,
            *options,
        )
    return Verifier(folder / "plain"), Verifier(folder / "both"), said


def tried(verifier, folder, known, questioned, **options):
    """The verdict on lines of text. `known` lists the enrolment's files."""
    write(folder, **{f"known{at}__txt": lines for at, lines in enumerate(known)}, questioned__txt=questioned)
    verifier.enroll(
        "someone", [folder / f"known{at}.txt" for at in range(len(known))], replace=True, **options
    )
    return verifier.verify("someone", folder / "questioned.txt")


def test_no_record_names_a_speaker_who_was_left_out(typed):
    for verifier in typed[:2]:
        records = [verifier.folder / "validation.html", *verifier.folder.rglob("*.json")]
        text = "".join(path.read_text() for path in records)
        assert "s41-0" in text and not re.findall(r"\bs4[2-7]\b", text)


def test_layout_changes_no_score(typed, tmp_path):
    verifier, _, said = typed
    layouts = [
        lambda text: [text],
        lambda text: textwrap.wrap(text, 30),
        lambda text: [
            f"[00:{at:02}.000 --> 00:{at:02}.900] Anna: {line}"
            for at, line in enumerate(textwrap.wrap(text, 70))
        ],
    ]
    scores = [
        tried(verifier, tmp_path, [layout(" ".join(said["s42-0"]))], layout(" ".join(said["s43-1"]))).scores
        for layout in layouts
    ]
    assert scores[0] == scores[1] == scores[2]


def test_matched_cases_are_answered_with_their_own_validation(typed, tmp_path):
    verifier, _, said = typed
    verdicts = [tried(verifier, tmp_path, [said[f"{name}-0"]], said[f"{name}-1"]) for name in HELD_OUT]
    assert np.mean([verdict.log10_lr for verdict in verdicts]) > 0
    larger = tried(verifier, tmp_path, [said[f"s42-{side}"] for side in range(4)], said["s42-4"])
    assert (verdicts[0].validation["enrolment sides"], larger.validation["enrolment sides"]) == (1, 4)
    assert larger.validation["eer"] < verdicts[0].validation["eer"]


def tidy(words):
    return [word for word, kept in zip(words, kept_by_typist(words), strict=True) if kept]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (tidy, "--degrade tidied"),
        (lambda words: ["er" if word == "uh" else word for word in words], "vocabulary|fillers|'er'"),
        (lambda words: [f"w{number}" for number in range(40, 60)] + words, "share a passage of 20 words"),
    ],
)
def test_what_two_transcripts_share_with_no_one_else_is_declined(typed, tmp_path, change, cause):
    verifier, _, said = typed
    with pytest.raises(InputError, match=f"Declining.*({cause})"):
        tried(verifier, tmp_path, [change(said["s42-0"])], change(said["s43-1"]))


def test_training_on_degraded_copies_answers_both_conditions(typed, tmp_path):
    _, verifier, said = typed
    for change, condition in [(tidy, "tidied"), (list, "clean")]:
        same, different = (
            [
                tried(verifier, tmp_path, [said[f"{name}-0"]], change(said[f"{other}-1"]))
                for name, other in zip(HELD_OUT, np.roll(HELD_OUT, shift), strict=True)
            ]
            for shift in (0, 2)
        )
        assert (
            np.mean([verdict.log10_lr for verdict in same])
            > 0
            > np.mean([verdict.log10_lr for verdict in different])
        )
        assert f"taken as clean, and the questioned as {condition}" in str(same[0])


def test_cutting_a_conversation_up_is_harmless(typed, tmp_path):
    verifier, _, said = typed
    pieces = [list(piece) for piece in np.array_split(said["s44-0"], 4)]
    whole = tried(verifier, tmp_path, [said["s44-0"]], said["s44-1"])
    assert tried(verifier, tmp_path, pieces, said["s44-1"], sessions="monday") == whole
    assert tried(verifier, tmp_path, pieces, said["s44-1"]) == whole
    apart = tried(verifier, tmp_path, pieces, said["s44-1"], sessions=list("abcd"))
    assert apart.scores != whole.scores and apart.validation["enrolment sides"] == 1
    with pytest.raises(InputError, match="2 labels for 4 recordings"):
        tried(verifier, tmp_path, pieces, said["s44-1"], sessions=["a", "b"])


def test_who_picks_one_speakers_words(typed, tmp_path):
    verifier, _, said = typed
    turns = zip(np.array_split(said["s45-1"], 5), np.array_split(said["s46-1"], 5), strict=True)
    talk = [
        f"{name}: {' '.join(words)}"
        for turn in turns
        for name, words in zip(["Ann", "Bob"], turn, strict=True)
    ]
    alone_in_file = tried(verifier, tmp_path, [said["s45-0"]], said["s45-1"])
    path = write(tmp_path, talk__txt=talk) / "talk.txt"
    assert verifier.verify("someone", path, who="Ann") == alone_in_file
    assert "several speakers" in refused("verify", verifier.folder, "someone", path)


@given(st.integers(0, 50))
def test_limits_pass_new_speakers_and_stop_a_shift(seed):
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(80), 3)
    voices = rng.normal(size=(80, 12))[speakers]
    sides = [Measured(voice + rng.normal(size=12) + rng.normal(size=(2, 12)), 60) for voice in voices]
    spread, limits = fit_coverage(sides[:180], speakers[:180], np.arange(180), [], follows_amount=False)

    def declined(shift):
        placed = (spread.place(Measured(side.halves + shift, 60)) for side in sides[180:])
        return np.mean([alone(side)["distance"] > limits["distance"] for side in placed])

    assert declined(0) <= 0.1 and declined(4) > 0.95


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("clean", "tidied")])
def test_a_degradation_keeps_the_length_and_the_timing(speech, name):
    samples, rate = soundfile.read(speech / "audio/synthetic00-0.wav", 32000, dtype="float32")
    degraded = Condition.parse(name).degrade(samples, rate, np.random.default_rng(0))
    lag = np.abs(signal.correlate(degraded, samples)).argmax() - len(samples) + 1
    assert len(degraded) == len(samples) and abs(lag) < 0.1 * rate
    assert np.abs(degraded - samples).max() > 1e-4 and 0.3 < degraded.std() / samples.std() < 2


def test_noise_has_the_level_asked_for(speech):
    samples, rate = soundfile.read(speech / "audio/synthetic00-0.wav", dtype="float32")
    noise = Condition.parse("pink:17").degrade(samples, rate, np.random.default_rng(0)) - samples
    assert 20 * np.log10(samples.std() / noise.std()) == pytest.approx(17, abs=0.1)


def test_degraded_copies_keep_their_labels_and_a_background_takes_each_side_once(speech, tmp_path):
    sv("degrade-data", "--conditions=clean,gsm+tidied", "--nj=2", speech, tmp_path / "data")
    assert "2 values on 128 sides" in sv("validate-data", tmp_path / "data")
    sv("make-protocol", tmp_path / "data", tmp_path / "protocol")
    original, condition = (dict(rows(tmp_path / f"data/side2{name}")) for name in ("original", "degradation"))
    background = [side for side, _ in rows(tmp_path / "protocol/splits/0/background")]
    assert len({original[side] for side in background}) == len(background) == 32
    assert sum(condition[side] == "clean" for side in background) == 16
    models = {model: sides for model, *sides in rows(tmp_path / "protocol/enroll")}
    assert all(len({condition[side] for side in sides}) == 1 for sides in models.values())
    assert not any(
        original[side] in map(original.get, models[model])
        for model, side, _ in rows(tmp_path / "protocol/trials")
    )
    assert "from 6 to 256" in refused("degrade-data", "--conditions=opus:1", speech, tmp_path / "other")
