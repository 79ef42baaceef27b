"""Fixed evaluations. All speech and text here is synthetic."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
import soundfile
from helpers import ROOT, bursts, refused, rows, scores_in, shell, subset, sv, text_corpus, write
from hypothesis import given
from hypothesis import strategies as st
from test_neural import network

from sv_tools.evaluation.copies import copies_between
from sv_tools.formats.datadir import read_data_dir

EVALUATE = ROOT / "recipes/evaluate/run.sh"


def plain_copy(data, output):
    """A directory as a user would have it, with no record."""
    return shutil.copytree(data, output, ignore=shutil.ignore_patterns("record.json"))


def evaluate(exp, *sets, systems="word-tfllr", changes="", report=False):
    """The recipe's commands, in this process since that is quicker."""
    sv("make-evaluation-data", *sets, exp / "data")
    sv("make-protocol", exp / "data", exp / "protocol")
    last = "--stop-stage=6" if report else "--stop-stage=5"
    sv("plan", "--systems", systems, "--set", changes, "--resamples=0", last, exp / "data", exp)
    for wave, *_ in rows(exp / "plan/waves"):
        for line in (exp / "plan" / wave / "1.sh").read_text().splitlines():
            if line.startswith("sv-tools"):
                sv(*shlex.split(line)[1:])
    sv("tidy", exp)
    sv("divide-scores", exp / "data", exp)
    return exp


def naive_eer(scores, trials):
    targets, others = (
        np.array([scores[model, side] for model, side, label in trials if label == wanted])
        for wanted in ("target", "nontarget")
    )
    return 100 * min(max(np.mean(targets < t), np.mean(others >= t)) for t in scores.values())


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Speakers 0 to 15 train, 16 to 27 develop, and 28 to 39 enrol on two sides and are tested on three."""
    root = tmp_path_factory.mktemp("sets")
    data = text_corpus(root / "all", speakers=40)
    for name, speakers, sides in [
        ("train", range(16), range(5)),
        ("dev", range(16, 28), range(5)),
        ("enroll", range(28, 40), range(2)),
        ("test", range(28, 40), range(2, 5)),
    ]:
        subset(data, root / name, [f"s{speaker:02d}-{side}" for speaker in speakers for side in sides])
    return root


@pytest.fixture(scope="module")
def sets(corpus):
    return [f"--{name}={corpus / name}" for name in ("train", "enroll", "test")]


@pytest.fixture(scope="module")
def plain(corpus, sets):
    return scores_in(evaluate(corpus / "plain", *sets) / "scores/word-tfllr.txt")


def test_made_trials_are_each_speaker_against_each_side_of_its_gender(plain):
    speakers = range(28, 40)
    assert plain.keys() == {
        (f"s{model}", f"s{speaker}-{side}")
        for model in speakers
        for speaker in speakers
        for side in (2, 3, 4)
        if model % 2 == speaker % 2
    }


def test_it_is_one_split_of_the_jackknife(corpus, plain, tmp_path):
    data = plain_copy(corpus / "all", tmp_path / "data")
    write(
        data / "protocol",
        enroll=[f"s{speaker} s{speaker}-0 s{speaker}-1" for speaker in range(28, 40)],
        trials=[f"{model} {side} {'non' * (model != side[:3])}target" for model, side in plain],
        background=read_data_dir(corpus / "train").speakers,
    )
    sv("make-protocol", data, tmp_path / "protocol")
    sv("plan", "--systems=word-tfllr", "--stop-stage=4", data, tmp_path)
    for wave, *_ in rows(tmp_path / "plan/waves"):
        shell("sv-tools", "run", tmp_path / "plan" / wave / "1.sh")
    assert scores_in(tmp_path / "scores/word-tfllr.txt") == pytest.approx(plain, abs=1e-3)


def test_the_recipe_calibrates_and_reports_several_sets_from_one_training(corpus, sets, plain, tmp_path):
    # The second set has the first one's ids, as an anonymised copy would.
    short = plain_copy(corpus / "test", tmp_path / "short")
    write(short, text=[" ".join(row[:40]) for row in rows(short / "text")])
    exp = tmp_path / "exp"
    command = [EVALUATE, *sets, "--test", short, "--dev", corpus / "dev", "--exp", exp, "--nj=1"]
    assert "EER % by set" in shell(*command, "--systems", "word-tfllr")
    assert len(list(exp.glob("work/weight-*"))) == 1
    assert scores_in(exp / "sets/test/word-tfllr.txt") == pytest.approx(plain, abs=1e-3)
    results = json.loads((exp / "results.json").read_text())
    for name in ("test", "short"):
        scores = scores_in(exp / "sets" / name / "word-tfllr.txt")
        assert scores.keys() == plain.keys()
        expected = naive_eer(scores, rows(exp / "sets" / name / "trials"))
        assert results["word-tfllr"]["by"]["set"][name]["eer"] == pytest.approx(expected, abs=100 / 36)
    raw, calibrated = (results[name]["by"]["set"]["test"] for name in ("word-tfllr", "word-tfllr.calibrated"))
    assert calibrated["cllr"] < raw["cllr"]
    # The development set alone decides the calibration.
    scores = [exp / "scores/dev/word-tfllr.txt", exp / "scores/word-tfllr.txt"]
    assert {side[:3] for _, side in scores_in(scores[0])} == {f"s{speaker}" for speaker in range(16, 28)}
    sv("train-fusion", exp / "protocol/dev-trials", scores[0], tmp_path / "fusion")
    sv("fuse", "--allow-mismatch", "--fusion", tmp_path / "fusion", scores[1], tmp_path / "ratios.txt")
    assert scores_in(tmp_path / "ratios.txt") == scores_in(exp / "scores/word-tfllr.calibrated.txt")
    assert "\n0 of " in shell(*command, "--systems", "word-tfllr")


def test_voiceprivacys_layout_has_one_threshold_for_all_speakers(corpus, tmp_path):
    speakers = range(28, 40)
    enroll, test = (plain_copy(corpus / name, tmp_path / name) for name in ("enroll", "test"))
    enrolled = {
        f"s{speaker}": [f"s{speaker}-{side}" for side in range(1 + speaker % 2)] for speaker in speakers
    }
    trials = [
        (model, side, "target" if model == side[:3] else "nontarget")
        for model in enrolled
        for side in read_data_dir(test).speakers
    ]
    write(enroll, enrolls=[side for sides in enrolled.values() for side in sides])
    write(test, trials=map(" ".join, trials))
    for data in (enroll, test):
        (data / "side2session").unlink()
    train = plain_copy(corpus / "train", tmp_path / "train")
    (train / "spk2gender").unlink()
    exp = evaluate(tmp_path / "exp", "--train", train, "--enroll", enroll, "--test", test, report=True)
    assert {model: sides for model, *sides in rows(exp / "protocol/enroll")} == enrolled
    scores = scores_in(exp / "scores/word-tfllr.txt")
    assert scores.keys() == {trial[:2] for trial in trials}
    result = json.loads((exp / "report/results.json").read_text())["word-tfllr"]
    assert "averaged_over_sizes" not in result and "gender" in result["by"]
    assert result["eer"] == pytest.approx(naive_eer(scores, trials), abs=100 / 36)


def test_the_report_says_when_the_development_set_is_unlike_the_test(corpus, tmp_path):
    """One test set has models of several sizes for each speaker, and the other has one size for each."""
    dev = plain_copy(corpus / "dev", tmp_path / "dev")
    write(dev, text=[" ".join(row + ["w7", "w9"] * 100) for row in rows(dev / "text")])
    listed = subset(corpus / "all", tmp_path / "listed", [f"s{n}" for n in range(28, 40)], "--speakers")
    write(
        listed, enrolls=[f"s{speaker}-{side}" for speaker in range(28, 40) for side in range(1 + speaker % 3)]
    )
    sets = ["--train", corpus / "train", "--dev", dev, "--test", corpus / "test", "--test", listed]
    exp = evaluate(tmp_path / "exp", *sets, report=True)
    assert "likelihood ratios mislead" in (exp / "report/report.html").read_text()
    groups = json.loads((exp / "report/results.json").read_text())["word-tfllr"]["by"]["set+size"]
    assert list(groups) == ["listed, mixed", "test, 1", "test, 2"]
    scores = exp / "scores/word-tfllr.txt"
    assert "would mislead" in refused("fuse", "--fusion", exp / "fusion", scores, tmp_path / "ratios.txt")


def test_kaldis_layout_with_segments_and_unnamed_test_speakers(corpus, plain, tmp_path):
    """Each test is its own speaker, and all three sets number their recordings from 0."""
    names = {}
    for name in ("train", "enroll", "test"):
        lines = rows(corpus / name / "text")
        names = {side: f"r{at}" for at, (side, *_) in enumerate(lines)}
        halves = [(side, f"{names[side]}-{half}", half) for side in names for half in (0, 1)]
        words = {side: [said[:50], said[50:]] for side, *said in lines}
        write(
            tmp_path / name,
            utt2spk=[f"{cut} {names[side] if name == 'test' else side[:3]}" for side, cut, _ in halves],
            segments=[f"{cut} {names[side]} {half} {half + 1}" for side, cut, half in halves],
            text=[f"{cut} {' '.join(words[side][half])}" for side, cut, half in halves],
        )
    write(
        tmp_path / "test", trials=[f"{m} {names[side]} {'non' * (m != side[:3])}target" for m, side in plain]
    )
    exp = evaluate(tmp_path / "exp", *(f"--{name}={tmp_path / name}" for name in ("train", "enroll", "test")))
    scores = scores_in(exp / "scores/word-tfllr.txt")
    assert len(scores) == len(plain)
    assert (
        np.corrcoef([scores[model, names[side]] for model, side in plain], list(plain.values()))[0, 1] > 0.9
    )


def test_lists_that_overlap_each_get_all_their_scores(corpus, sets, plain, tmp_path):
    trials = [f"{model} {side} {'non' * (model != side[:3])}target" for model, side in plain]
    write(tmp_path, easy=trials, hard=trials[:60])
    exp = evaluate(tmp_path / "exp", *sets, "--trials", tmp_path / "easy", "--trials", tmp_path / "hard")
    hard = {trial: plain[trial] for trial in list(plain)[:60]}
    assert scores_in(exp / "sets/hard/word-tfllr.txt") == pytest.approx(hard, abs=1e-3)
    evaluate(exp, *sets)
    assert not (exp / "sets").exists()


def test_adaptation_learns_the_targets_words_without_its_labels(corpus, sets, tmp_path):
    """The training set shares only its ten commonest words with the others."""
    train, unlabelled = (plain_copy(corpus / name, tmp_path / name) for name in ("train", "dev"))
    write(train, text=[re.sub(r"w(\d\d+)", r"other\1", " ".join(row)) for row in rows(train / "text")])
    write(unlabelled, utt2spk=[f"{side} {side}" for side, _ in rows(unlabelled / "utt2spk")])
    (unlabelled / "spk2gender").unlink()
    alone, adapted, with_labels = (
        scores_in(evaluate(tmp_path / f"exp{at}", *sets, "--train", train, *more) / "scores/word-tfllr.txt")
        for at, more in enumerate([[], ["--adapt", unlabelled], ["--adapt", corpus / "dev"]])
    )
    trials = rows(tmp_path / "exp0/protocol/trials")
    assert naive_eer(adapted, trials) < naive_eer(alone, trials) - 3
    assert with_labels == adapted


def test_nap_removes_the_shift_of_adaptation_data(corpus, sets, tmp_path):
    data, split = tmp_path / "data", tmp_path / "protocol/splits/0"
    sv("make-evaluation-data", *sets, "--adapt", corpus / "dev", data)
    sv("make-protocol", data, tmp_path / "protocol")
    sv("count-ngrams", "--orders=1", data, tmp_path / "counts")
    sv("weight", split, tmp_path / "counts", tmp_path / "weighted")
    sv("train-nap", "--soft", "--corank=4", split, tmp_path / "weighted", tmp_path / "nap")
    sv("copy-vectors", tmp_path / "nap", tmp_path / "nap.npz")
    stored = np.load(tmp_path / "nap.npz")
    trained, adapted = (
        stored["vectors"][np.isin(stored["sides"], [side for side, _ in rows(corpus / name / "utt2spk")])]
        for name in ("train", "dev")
    )
    assert len(trained) and len(adapted) and trained.std() > 0.01
    np.testing.assert_allclose(adapted.mean(axis=0), trained.mean(axis=0), atol=1e-4)


def test_a_speaker_on_both_sides_is_refused(corpus, sets, tmp_path):
    command = ["make-evaluation-data", *sets, tmp_path / "data"]
    assert "s28" in refused(*command, "--train", corpus / "all")
    assert "training and the development" in refused(*command, "--dev", corpus / "train")
    assert "adaptation and the evaluation" in refused(*command, "--adapt", corpus / "enroll")
    both = subset(corpus / "all", tmp_path / "both", ["s28", "s30"], "--speakers")
    assert "development and the evaluation" in refused(*command, "--dev", both)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("role", ["train", "adapt", "dev"])
def test_a_transcript_under_another_id_is_refused(corpus, sets, tmp_path, role):
    data = plain_copy(corpus / role.replace("adapt", "dev"), tmp_path / role)
    lines = rows(data / "text")
    lines[0][1:] = rows(corpus / "test/text")[0][10:]
    write(data, text=map(" ".join, lines))
    sv("make-evaluation-data", *sets, f"--{role}={data}", tmp_path / "data")
    assert f"{lines[0][0]} = s28-2" in refused("make-protocol", tmp_path / "data", tmp_path / "protocol")


def test_a_test_that_was_enrolled_is_refused(corpus, tmp_path):
    test = plain_copy(corpus / "test", tmp_path / "test")
    (test / "side2session").unlink()
    enroll = plain_copy(test, tmp_path / "enroll")
    sets = ["--train", corpus / "train", "--enroll", enroll, "--test", test]
    assert "is in both" in refused("make-evaluation-data", *sets, tmp_path / "data")


def test_audio_under_another_id_is_refused(tmp_path):
    sets = []
    for at, name in enumerate(["train", "enroll", "test"]):
        sides = [f"{name}{number}" for number in range(3)]
        for number, side in enumerate(sides):
            soundfile.write(tmp_path / f"{side}.wav", bursts(12, seed=3 * at + number), 8000)
        write(
            tmp_path / name,
            utt2spk=[f"{side} {'other' * (name == 'train')}s{side[-1]}" for side in sides],
            wav__scp=[f"{side} {tmp_path / side}.wav" for side in sides],
        )
        sets += [f"--{name}={tmp_path / name}"]
    sv("make-evaluation-data", *sets, tmp_path / "data")
    sv("make-protocol", tmp_path / "data", tmp_path / "protocol")
    samples = soundfile.read(tmp_path / "test1.wav")[0]
    soundfile.write(tmp_path / "train0.wav", samples[9_130:] / 2, 8000, "ULAW")
    assert "train0 = test1" in refused("make-protocol", tmp_path / "data", tmp_path / "protocol")
    (tmp_path / "train0.wav").unlink()
    (tmp_path / "train0.wav").symlink_to(tmp_path / "test1.wav")
    assert "same audio" in refused("make-evaluation-data", *sets, tmp_path / "data")


@given(st.integers(0, 2**32))
def test_shared_phrases_are_found_as_by_comparing_every_pair(seed):
    rng = np.random.default_rng(seed)
    sides, others = (
        [set(rng.integers(0, 90, rng.integers(0, 90)).tolist()) for _ in range(6)] for _ in range(2)
    )
    expected = [
        (at, other_at)
        for at, side in enumerate(sides)
        for other_at, other in enumerate(others)
        if len(side & other) >= max(10, min(len(side), len(other)) / 2)
    ]
    sketches = (
        [{"phrases": np.array(sorted(side), np.uint32), "loudness": np.zeros(0)} for side in group]
        for group in (sides, others)
    )
    assert copies_between(*sketches) == expected


def test_the_neural_system(speech, tmp_path):
    speakers = sorted(set(read_data_dir(speech).speakers.values()))
    train = subset(speech, tmp_path / "train", speakers[:4], "--speakers")
    test = subset(speech, tmp_path / "test", speakers[4:10], "--speakers")
    changes = f"extract-embeddings.model={network(tmp_path / 'tiny.onnx')}"
    exp = evaluate(tmp_path / "exp", "--train", train, "--test", test, systems="neural", changes=changes)
    assert naive_eer(scores_in(exp / "scores/neural.txt"), rows(exp / "protocol/trials")) < 35
