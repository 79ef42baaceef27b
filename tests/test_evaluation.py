import json

import numpy as np
import pytest
from helpers import SHARED, needs_shared, refused, sv, write
from hypothesis import given
from hypothesis import strategies as st
from llreval import cllr, pav_rocch
from sklearn.metrics import roc_curve

from sv_tools.evaluation.intervals import SpeakerBootstrap
from sv_tools.evaluation.metrics import COSTS, Detection

TIED = st.lists(st.integers(-6, 6).map(float), min_size=1, max_size=60)


@given(TIED, TIED)
def test_metrics_equal_llreval_and_scikit_learn(targets, impostors):
    scores, is_target = np.array(targets + impostors), np.arange(len(targets + impostors)) < len(targets)
    detection, pav = Detection.of(scores, is_target), pav_rocch.PAV(scores, is_target.astype(int))
    false_alarm, hits, _ = roc_curve(is_target, scores, drop_intermediate=False)
    assert detection.eer == pytest.approx(100 * np.interp(0, false_alarm + hits - 1, false_alarm))
    assert detection.hull_eer == pytest.approx(100 * pav_rocch.ROCCH(pav).EER(), abs=1e-3)
    assert detection.cllr == pytest.approx(cllr.cllr(np.array(targets), np.array(impostors)))
    assert detection.min_cllr == pytest.approx(cllr.min_cllr(pav), abs=1e-5)
    assert detection.min_dcf(COSTS["sre08"]) == pytest.approx((1 - hits + 9.9 * false_alarm).min())
    assert detection.actual_dcf(COSTS["sre08"]) == pytest.approx(
        np.mean(np.array(targets) < np.log(9.9)) + 9.9 * np.mean(np.array(impostors) >= np.log(9.9))
    )


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dev", [1.855, 1.750, 0.0735, 0.0621, 0.8588, 0.0633]),
        ("eval", [1.639, 1.631, 0.0744, 0.0479, 0.8500, 0.0704]),
        ("detware", [9.861, 9.826, 0.6257, 0.3883, 0.8006, 0.3536]),
    ],
)
def test_published_score_files(tmp_path, name, expected):
    key, scores = SHARED / f"scores/sasv2022/{name}.key", SHARED / f"scores/sasv2022/{name}.scores"
    if name == "detware":
        files = {"target": "true_speaker_scores", "nontarget": "impostor_scores"}
        pairs = [
            (label, score)
            for label, file in files.items()
            for score in (SHARED / "scores/detware" / file).read_text().split()
        ]
        write(
            tmp_path,
            key=[f"m t{at} {p[0]}" for at, p in enumerate(pairs)],
            detware=[f"m t{at} {p[1]}" for at, p in enumerate(pairs)],
        )
        key, scores = tmp_path / "key", tmp_path / "detware"
    found = json.loads(sv("eval-det", "--json", key, scores))[name]
    assert [found["eer"], found["hull_eer"]] == pytest.approx(expected[:2], abs=6e-4)
    assert [
        found["min_dcf"],
        found["costs"]["sre08"]["min_dcf"],
        found["cllr"],
        found["min_cllr"],
    ] == pytest.approx(expected[2:], abs=6e-5)


def test_a_resample_equals_repeating_the_drawn_speakers_trials():
    rng = np.random.default_rng(0)
    speakers = rng.integers(8, size=(2, 600))
    is_target = speakers[0] == speakers[1]
    scores, bootstrap = rng.normal(size=600) + is_target, SpeakerBootstrap(*speakers, is_target, 3)
    for sample, draws in zip(
        bootstrap.samples(scores, Detection.of(scores, is_target)),
        bootstrap._draws.T.astype(int),
        strict=True,
    ):
        repeats = draws[speakers[0]] * np.where(is_target, 1, draws[speakers[1]])
        expected = Detection.of(np.repeat(scores, repeats), np.repeat(is_target, repeats))
        assert sample == pytest.approx(
            [expected.eer, expected.min_dcf(COSTS["voxceleb"]), expected.cllr], rel=1e-4
        )


@pytest.fixture
def experiment(texts, tmp_path):
    write(texts, side2channel=[f"s{n:02d}-{k} {'ab'[k % 2]}" for n in range(16) for k in range(5)])
    sv("make-protocol", texts, tmp_path / "protocol")
    trials = [line.split() for line in (tmp_path / "protocol/trials").read_text().splitlines()]
    rng = np.random.default_rng(0)
    systems = {
        name: [f"{m} {s} {rng.normal() + gap * (label == 'target'):.1f}" for m, s, label in trials]
        for name, gap in [("weak-1", 0.5), ("strong-3", 3)]
    }
    write(tmp_path, **systems)
    return [tmp_path / "protocol/trials", tmp_path / "weak-1", tmp_path / "strong-3"]


def test_breakdowns_intervals_and_comparison_in_any_line_order(experiment):
    printed = sv("eval-det", "--json", "--by=size,gender,channel,size+gender", *experiment)
    strong = json.loads(printed)["strong-3"]
    assert list(strong["by"]["size"]) == ["1", "2", "4"] and list(strong["by"]["gender"]) == ["f", "m"]
    assert "enrol a, test b" in strong["by"]["channel"] and "4, f" in strong["by"]["size+gender"]
    assert all(
        sum(group["targets"] for group in groups.values()) == strong["targets"]
        for groups in strong["by"].values()
    )
    assert strong["intervals"]["eer"][0] < strong["eer"] < strong["intervals"]["eer"][1]
    assert strong["against"]["intervals"]["eer"][1] < 0 and strong["against"]["eer_p_value"] < 0.02
    for seed, path in enumerate(experiment):
        path.write_text(
            "".join(np.random.default_rng(seed).permutation(path.read_text().splitlines(keepends=True)))
        )
    again = json.loads(sv("eval-det", "--json", *experiment))["strong-3"]
    assert (again["eer"], again["cllr"]) == (strong["eer"], strong["cllr"])
    assert again["intervals"]["eer"] == pytest.approx(strong["intervals"]["eer"])
    assert (
        json.loads(sv("eval-det", "--json", "--only=size=2", *experiment))["strong-3"]["eer"]
        == strong["by"]["size"]["2"]["eer"]
    )


@pytest.mark.parametrize(
    ("kind", "form", "magic"),
    [
        ("det", "png", b"PNG"),
        ("sizes", "svg", b"<?xml"),
        ("sweep", "pdf", b"%PDF"),
        ("scores", "svg", b"<?xml"),
        ("tippett", "pdf", b"%PDF"),
        ("calibration", "png", b"PNG"),
    ],
)
def test_plots(experiment, tmp_path, kind, form, magic):
    sv("eval-det", "--resamples=0", f"--plot={tmp_path}/figure.{form}", f"--plot-kind={kind}", *experiment)
    assert magic in (tmp_path / f"figure.{form}").read_bytes()[:8]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (["m a 1"], "no score for 1 of 2 trials"),
        (["m a 1", "m b 0", "m a 2"], "line 3: 'm a' is also on an earlier line"),
        (["m a 1", "m b nan"], "line 2: the score 'nan' is not a finite number"),
        (["m a 1", "m b"], "line 2: expected the fields"),
        ([], "is empty"),
    ],
)
def test_faulty_scores_are_reported(tmp_path, scores, message):
    write(tmp_path, trials=["m a target", "m b nontarget"], scores=scores)
    assert message in refused("eval-det", tmp_path / "trials", tmp_path / "scores")


def test_reversed_scores_are_reported(tmp_path, caplog):
    write(tmp_path, trials=["m a target", "m b nontarget"], scores=["m a 0", "m b 1"])
    sv("eval-det", tmp_path / "trials", tmp_path / "scores")
    assert "look reversed" in caplog.text


@pytest.mark.parametrize(
    ("trials", "scores"),
    [
        (["1 m/1.wav a/1.wav", "0 m/1.wav b/1.wav"], ["-0.5 m/1.wav b/1.wav", "0.5 m/1.wav a/1.wav"]),
        (
            [
                "modelid\tsegmentid\tside\ttargettype\tphone_num_match",
                "m\tx\ta\ttarget\tY",
                "m\tx\tb\tnontarget\tN",
            ],
            ["modelid\tsegmentid\tside\tLLR", "m\tx\tb\t-0.5", "m\tx\ta\t0.5"],
        ),
        (
            ["My trials;;", ";;", "Label;Model;Test", "Target;m;a", "", "NonTarget;m;b"],
            ["\ufeffm;a;0,5\r", "m;b;-0,5\r"],
        ),
        (["# note", "  m   a\ttarget ", "m b imp"], ['"m","a","0.5"', '"m","b","-5e-1"', ",,"]),
    ],
)
def test_other_layouts_give_the_same_result(tmp_path, trials, scores):
    write(tmp_path, trials=trials, scores=scores)
    found = json.loads(sv("eval-det", "--json", tmp_path / "trials", tmp_path / "scores"))["scores"]
    assert (found["eer"], found["cllr"]) == (0, pytest.approx(np.log2(1 + np.exp(-0.5))))


def test_ambiguous_columns_are_refused(tmp_path):
    write(tmp_path, trials=["1 a 0", "0 b 1"], scores=["1 a 0.5"])
    assert "could be the label" in refused("eval-det", tmp_path / "trials", tmp_path / "scores")
