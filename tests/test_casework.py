import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, refused, rows, scores_in, shell, sv, write

from sv_tools import InputError, Verifier
from sv_tools.corpora.degradations import Condition

SYSTEMS = ["word-llr", "word", "word-timing", "phone-tfllr", "glds-nap", "acoustic"]


@pytest.fixture(scope="module")
def case(speech, tmp_path_factory):
    """A system trained without four speakers, and the batch scores of a fixed evaluation on those four."""
    folder = tmp_path_factory.mktemp("case")
    held = [f"synthetic{n:02d}" for n in range(4)]
    data = shutil.copytree(speech, folder / "data", ignore=shutil.ignore_patterns("audio"))
    common = ["--data", data, "--exp", folder / "exp", "--systems", " ".join(SYSTEMS), "--nj=2"]
    shell(
        ROOT / "recipes/case/train.sh", *common, "--system", folder / "built", "--leave-out", " ".join(held)
    )
    trials = [f"m {speaker}-2 {'non' * (speaker != held[0])}target" for speaker in held]
    write(data / "protocol", enroll=[f"m {held[0]}-0 {held[0]}-1"], trials=trials)
    shell(ROOT / "recipes/jackknife/run.sh", *common, "--stop-stage=4")
    batch = {system: scores_in(folder / f"exp/scores/{system}.txt") for system in SYSTEMS}
    shutil.rmtree(folder / "exp")
    verifier = Verifier((folder / "built").rename(folder / "moved"))
    verifier.enroll("../the suspect", files(speech, "00-0") + files(speech, "00-1"))
    return verifier, batch


def files(speech, side, *suffixes):
    return [speech / f"audio/synthetic{side}.{suffix}" for suffix in suffixes or ("wav", "ctm")]


@pytest.mark.parametrize("speaker", ["00", "02"])
def test_verify_agrees_with_the_batch_recipe(case, speech, speaker):
    verifier, batch = case
    verifier.enroll("from text", files(speech, "00-0", "txt") + files(speech, "00-1", "txt"), replace=True)
    scores = verifier.verify("../the suspect", files(speech, f"{speaker}-2")).scores
    scores |= verifier.verify("from text", files(speech, f"{speaker}-2", "txt")).scores
    assert scores == pytest.approx(
        {system: batch[system]["m", f"synthetic{speaker}-2"] for system in SYSTEMS}, abs=5e-3
    )


def test_verdicts_are_bounded_and_follow_the_cost(case, speech):
    verifier, _ = case
    same, other = (
        json.loads(
            sv("verify", "--json", "--cost=1,1,0.5", verifier.folder, "../the suspect", *files(speech, s))
        )
        for s in ("00-2", "01-2")
    )
    assert same["accepted"] and not other["accepted"]
    assert (
        -1.2
        < other["log10_bounds"][0]
        <= other["log10_lr"]
        < 0
        < same["log10_lr"]
        <= same["log10_bounds"][1]
        < 1.2
    )  # twelve speakers
    assert same["validation"]["enrolment sides"] == 2
    assert verifier.verify("../the suspect", files(speech, "00-2")).accepted is None
    said = sv("verify", verifier.folder, "../the suspect", *files(speech, "00-2", "wav"))
    assert (
        "base-10" in said
        and "No decision" in said
        and "beyond the bounds" in said
        and "Not used: word needs a transcript" in said
    )


def test_explanations_are_exact_sums_with_true_counts(case, speech, tmp_path):
    verifier, _ = case
    explanation = verifier.explain("../the suspect", files(speech, "00-2"), top=100_000)
    for system, score in explanation.verdict.scores.items():
        assert sum(
            own.weight * (own.baseline + own.absent + own.rest + sum(t.contribution for t in own.terms))
            for own in explanation.streams
            if own.system == system
        ) == pytest.approx(score)
    assert all(abs(own.rest) < 1e-6 for own in explanation.streams if own.terms)
    term = next(t for own in explanation.streams if own.system == "word" for t in own.terms if t.term == "is")
    starts = [float(row[2]) for row in rows(files(speech, "00-2", "ctm")[0]) if row[4] == "is"]
    assert term.places == [f"0:{start:04.1f}" for start in starts] and term.count == len(starts)
    shutil.copy(files(speech, "00-2", "txt")[0], tmp_path / "<b>.txt")
    assert "Against the claim" in sv(
        "explain", "--html", tmp_path / "page.html", verifier.folder, "../the suspect", tmp_path / "<b>.txt"
    )
    assert "&lt;b&gt;.txt" in (page := (tmp_path / "page.html").read_text()) and "<b>" not in page


def disguised(speech, side, folder):
    """Trimmed, quieter, resampled and coded as MP3."""
    samples, rate = soundfile.read(files(speech, side, "wav")[0])
    soundfile.write(folder / "copy.mp3", soxr.resample(samples[12345:] * 0.4, rate, 22050), 22050)
    return folder / "copy.mp3"


def test_the_same_recording_twice_is_caught_by_content(case, speech, tmp_path):
    verifier, _ = case
    assert "was enrolled on" in refused(
        "verify", verifier.folder, "../the suspect", disguised(speech, "00-1", tmp_path)
    )
    assert "Give it once" in refused(
        "enroll", verifier.folder, "new", tmp_path / "copy.mp3", *files(speech, "00-1", "wav")
    )
    assert "--leave-out synthetic09" in refused(
        "verify", verifier.folder, "../the suspect", disguised(speech, "09-1", tmp_path)
    )
    (tmp_path / "retyped.txt").write_text("Hello. " + files(speech, "09-1", "txt")[0].read_text().upper())
    assert "of the reference population" in refused(
        "enroll", verifier.folder, "new", tmp_path / "retyped.txt"
    )
    assert "new" not in verifier.speakers


def test_enrolling_replacing_removing_and_leaving_out(case, speech):
    verifier, _ = case
    sv("enroll", "--leave-out=synthetic09", verifier.folder, "known", *files(speech, "09-0"))
    assert "already enrolled" in refused("enroll", verifier.folder, "known", *files(speech, "03-0"))
    verdict = verifier.verify("known", files(speech, "09-1"))
    assert verdict.scores["glds-nap"] > -0.9 and any(
        "transforms and calibration saw them" in note for note in verdict.notes
    )
    sv("enroll", "--replace", verifier.folder, "known", *files(speech, "03-0"))
    assert verifier.verify("known", files(speech, "03-1")).log10_lr > 0
    sv("enroll", "--remove", verifier.folder, "known")
    assert "'known' is not enrolled" in refused("verify", verifier.folder, "known", *files(speech, "03-1"))


@pytest.mark.parametrize(
    ("seconds", "rate", "message"), [(2, 8000, "too little speech"), (20, 4000, "needs 8000 Hz or more")]
)
def test_unfit_audio_is_refused(case, speech, tmp_path, seconds, rate, message):
    samples, _ = soundfile.read(files(speech, "00-3", "wav")[0], seconds * 8000)
    soundfile.write(tmp_path / "test.wav", soxr.resample(samples, 8000, rate), rate)
    with pytest.raises(InputError, match=message):
        case[0].verify("../the suspect", tmp_path / "test.wav")


def altered(speech, side, folder, change):
    samples, rate = soundfile.read(files(speech, side, "wav")[0], dtype="float32")
    soundfile.write(path := folder / f"{side}.wav", change(samples), rate)
    return path


@pytest.mark.parametrize("condition", ["opus:6", "reverb:0.5", "pink:0"])
def test_audio_in_other_conditions_is_declined_and_words_still_answer(case, speech, tmp_path, condition):
    verifier, _ = case
    audio = altered(
        speech,
        "01-3",
        tmp_path,
        lambda x: Condition.parse(condition).degrade(x, 8000, np.random.default_rng(0)),
    )
    assert "--degrade" in refused("verify", verifier.folder, "../the suspect", audio)
    assert "--degrade" in refused("enroll", verifier.folder, "new", audio)
    verdict = verifier.verify("../the suspect", [audio, *files(speech, "01-3", "ctm")])
    assert "word" in verdict.scores and "not validated" in verdict.unused["acoustic"]


def test_an_announcement_in_both_recordings_is_declined_until_it_is_left_out(case, speech, tmp_path):
    verifier, _ = case
    announcement, _ = soundfile.read(files(speech, "00-0", "wav")[0], 7 * 8000, start=16000)
    audio = altered(speech, "00-2", tmp_path, lambda samples: np.concatenate([announcement, samples]))
    assert "holds the same sound as synthetic00-0" in refused(
        "verify", verifier.folder, "../the suspect", audio
    )
    expected = verifier.verify("../the suspect", files(speech, "00-2", "wav")).scores
    assert verifier.verify("../the suspect", audio, spans="7-").scores == pytest.approx(expected, abs=1e-4)
