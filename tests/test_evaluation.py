import io
import json
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SHARED, needs_shared, refused, rows, sv, write
from hypothesis import given
from hypothesis import strategies as st
from llreval import cllr, pav_rocch
from matplotlib.image import imread
from sklearn.metrics import roc_curve

from sv_tools.evaluation.intervals import SpeakerBootstrap, draw_speakers
from sv_tools.evaluation.metrics import COSTS, Detection
from sv_tools.evaluation.plots import file_content, plot
from sv_tools.evaluation.results import evaluate
from sv_tools.evaluation.trials import Grouping, ScoredTrials, TrialSpeakers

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
    speakers = TrialSpeakers(*rng.integers(8, size=(2, 600)))
    is_target = speakers.model == speakers.test
    scores, all_draws = rng.normal(size=600) + is_target, draw_speakers(speakers, 3)
    samples = SpeakerBootstrap(speakers, is_target, all_draws).samples(
        scores, Detection.of(scores, is_target)
    )
    for sample, draws in zip(samples, all_draws.T.astype(int), strict=True):
        repeats = draws[speakers.model] * np.where(is_target, 1, draws[speakers.test])
        expected = Detection.of(np.repeat(scores, repeats), np.repeat(is_target, repeats))
        assert sample == pytest.approx(
            [expected.eer, expected.min_dcf(COSTS["voxceleb"]), expected.cllr], rel=1e-4
        )


def test_sizes_share_their_draws_of_speakers():
    """A second size that repeats the first adds no evidence, so it must not narrow the intervals."""
    rng = np.random.default_rng(0)
    models, tests = rng.integers(12, size=(2, 2000))
    scores = rng.normal(size=2000) + (models == tests) * rng.uniform(0, 3, 12)[models]
    once = ScoredTrials(models == tests, {"s": scores}, TrialSpeakers(models, tests))
    twice = ScoredTrials(
        np.tile(once.is_target, 2),
        {"s": np.tile(scores, 2)},
        TrialSpeakers(np.tile(models, 2), np.tile(tests, 2)),
        Grouping(["1", "2"], np.repeat([0, 1], 2000)),
    )
    low, high = evaluate(once, 50)["s"]["intervals"]["eer"]
    assert high - low > 10
    assert evaluate(twice, 50)["s"]["intervals"]["eer"] == pytest.approx([low, high])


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


def shifted_by_size(experiment):
    """The strong system, with each enrolment size's scores moved far from the others'."""
    sizes = {model: len(sides) for model, *sides in rows(experiment[0].parent / "enroll")}
    lines = [
        f"{model} {side} {float(score) + 8 * sizes[model]:.1f}" for model, side, score in rows(experiment[2])
    ]
    return write(experiment[2].parent, shifted=lines) / "shifted"


@pytest.mark.parametrize("options", [["--by=size,gender,channel"], ["--by=gender", "--only=gender=f"]])
def test_a_shift_between_enrolment_sizes_changes_no_error_rate(experiment, options):
    results = json.loads(sv("eval-det", "--json", *options, *experiment[::2], shifted_by_size(experiment)))

    def summaries(result):
        return [result, *(summary for groups in result["by"].values() for summary in groups.values())]

    for plain, shifted in zip(summaries(results["strong-3"]), summaries(results["shifted"]), strict=True):
        for measure in ("eer", "hull_eer", "min_dcf", "min_cllr"):
            assert shifted[measure] == pytest.approx(plain[measure])
        assert shifted["against"]["intervals"]["eer"] == [0, 0] and shifted["against"]["eer_p_value"] == 1


def test_means_over_sizes_are_labelled_and_speakers_are_counted(experiment):
    result = json.loads(sv("eval-det", "--json", *experiment))["weak-1"]
    by_size = list(result["by"]["size"].values())
    for measure in ("eer", "min_dcf", "actual_dcf", "cllr"):
        values, weights = [part[measure] for part in by_size], [part["targets"] for part in by_size]
        assert result[measure] == pytest.approx(np.average(values, weights=weights))
    assert result["averaged_over_sizes"] == ["1", "2", "4"] and "averaged_over_sizes" not in by_size[0]
    printed = sv("eval-det", *experiment)
    assert "All trials (mean over sizes)" in printed and "all (mean over sizes)" in printed
    assert "mean over sizes" not in sv("eval-det", "--only=size=2", *experiment)

    sizes = {model: len(sides) for model, *sides in rows(experiment[0].parent / "enroll")}
    kept = [trial for trial in rows(experiment[0]) if sizes[trial[0]] < 4 or trial[1] < "s05"]
    write(experiment[0].parent, trials=map(" ".join, kept))
    result = json.loads(sv("eval-det", "--json", "--resamples=0", *experiment))["weak-1"]
    assert [part["speakers"] for part in (result, *result["by"]["size"].values())] == [16, 16, 16, 5]


def test_sizes_with_one_class_are_not_measured_against_the_others(tmp_path, caplog):
    trials = ["one a target", "two b nontarget", "one b nontarget"]
    write(tmp_path, enroll=["one x", "two x y"], scores=["one a 1", "one b 0", "two b 5"], trials=trials)
    assert (
        json.loads(sv("eval-det", "--json", tmp_path / "trials", tmp_path / "scores"))["scores"]["eer"] == 0
    )
    assert "Left out of the error rates: 1 trials, whose enrolment size (2)" in caplog.text
    write(tmp_path, trials=trials[:2])
    assert "No enrolment size has both" in refused("eval-det", tmp_path / "trials", tmp_path / "scores")


def normal_trials(distances, count=20_000):
    """Systems whose scores are true log likelihood ratios of two unit normals, a given distance apart."""
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    is_target = np.repeat([True, False], count)
    scores = {
        name: distance * (np.tile(quantiles, 2) + np.where(is_target, distance, -distance) / 2)
        for name, distance in distances.items()
    }
    return ScoredTrials(is_target, scores)


def normal_eer(distance):
    return 100 * NormalDist().cdf(-distance / 2)


def lines_of(figure):
    """Label -> (x, y)."""
    return {line.get_label(): tuple(line.get_xydata().T) for line in figure.axes[0].lines}


def test_the_det_curve_of_normal_scores_is_a_straight_line():
    figure = plot("det", normal_trials({"near": 1, "far": 3}))
    for label, distance in [("near (30.9%)", 1), ("far (6.7%)", 3)]:
        false_alarm, miss = lines_of(figure)[label]
        shown = (np.abs(false_alarm) < 2.5) & (np.abs(miss) < 2.5)
        assert shown.sum() > 100 and miss[shown] == pytest.approx(-distance - false_alarm[shown], abs=0.01)
    for tick in figure.axes[0].get_xticklabels():
        assert 100 * NormalDist().cdf(tick.get_position()[0]) == pytest.approx(float(tick.get_text()))


def test_the_det_plot_has_false_alarms_across_and_misses_upward():
    # Half of the targets lie below every non-target, and the rest above.
    trials = ScoredTrials(np.repeat([True, False, True], 10), {"s": np.arange(30.0)})
    false_alarm, miss = lines_of(plot("det", trials))["s (50.0%)"]
    assert false_alarm[miss == 0].min() < -5 and false_alarm[miss == 0].max() > 5


def test_plots_of_true_ratios_show_their_known_distributions():
    trials = normal_trials({"s": 2})
    targets, impostors = NormalDist(2, 2), NormalDist(-2, 2)
    lines = lines_of(plot("tippett", trials))
    log10_ratios, below = lines["s, targets below"]
    assert below == pytest.approx([targets.cdf(x * np.log(10)) for x in log10_ratios], abs=1e-3)
    log10_ratios, above = lines["s, non-targets above"]
    assert above == pytest.approx([1 - impostors.cdf(x * np.log(10)) for x in log10_ratios], abs=1e-3)

    histograms = {patch.get_label(): patch.get_data() for patch in plot("scores", trials).axes[0].patches}
    for label, normal in [("s, targets", targets), ("s, non-targets", impostors)]:
        density, edges, _ = histograms[label]
        assert density == pytest.approx([normal.pdf(x) for x in (edges[1:] + edges[:-1]) / 2], abs=2e-3)


@pytest.mark.parametrize("exaggeration", [1, 3])
def test_the_calibration_plot_shows_overconfidence(exaggeration):
    true = normal_trials({"s": 2})
    trials = ScoredTrials(true.is_target, {"s": exaggeration * true.scores["s"]})
    given, observed = lines_of(plot("calibration", trials))["s"]
    assert np.ptp(observed) > 3 and observed == pytest.approx(given / exaggeration, abs=0.1)


def test_plots_keep_enrolment_sizes_apart():
    one, ten = (
        normal_trials({"rank-8": 1, "rank-16": 2}, 2000),
        normal_trials({"rank-8": 2, "rank-16": 3}, 2000),
    )
    speakers = np.concatenate([np.arange(4000) % 7, np.arange(4000) % 3])
    trials = ScoredTrials(
        np.tile(one.is_target, 2),
        {name: np.concatenate([one.scores[name], ten.scores[name] + 50]) for name in one.scores},
        TrialSpeakers(speakers, speakers),
        Grouping(["1", "10"], np.repeat([0, 1], 4000)),
    )
    eers = [normal_eer(distance) for distance in (1, 2, 3)]
    sizes = plot("sizes", trials)
    assert lines_of(sizes)["rank-8"][1] == pytest.approx(eers[:2], abs=0.1)
    assert lines_of(sizes)["rank-16"][1] == pytest.approx(eers[1:], abs=0.1)
    assert [tick.get_text() for tick in sizes.axes[0].get_xticklabels()] == ["1 (7)", "10 (3)"]
    sweep = plot("sweep", trials)
    means = [np.mean(eers[:2]), np.mean(eers[1:])]
    assert lines_of(sweep)["all trials (7 speakers)"][1] == pytest.approx(means, abs=0.1)
    assert [tick.get_text() for tick in sweep.axes[0].get_xticklabels()] == ["8", "16"]
    assert "rank-16 (6.7%)" in lines_of(plot("det", trials))
    for kind in ("det", "scores", "tippett", "calibration"):
        assert plot(kind, trials).axes[0].get_title() == "10 enrolment sides (3 speakers)"


def test_the_png_shows_the_curve_where_it_belongs():
    figure = plot("det", normal_trials({"s": 2}, 2000))
    pixels = imread(io.BytesIO(file_content(figure, "png")))
    height, width, _ = pixels.shape

    def colour_at(deviate):
        x, y = (figure.axes[0].transData + figure.transFigure.inverted()).transform((deviate, -2 - deviate))
        return pixels[round((1 - y) * height), round(x * width), :3]

    for deviate in (-2, -1.2, 0):
        assert colour_at(deviate) == pytest.approx([0, 0x72 / 255, 0xB2 / 255], abs=0.25)


def test_eval_det_writes_the_plot_that_it_is_asked_for(experiment, tmp_path):
    for name, kind in [("figure.svg", "sizes"), ("figure.pdf", "tippett")]:
        sv("eval-det", "--resamples=0", f"--plot={tmp_path / name}", f"--plot-kind={kind}", *experiment)
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    svg = ElementTree.parse(tmp_path / "figure.svg", parser)
    texts = {comment.text.strip() for comment in svg.iter(ElementTree.Comment)}  # matplotlib notes each text
    assert {"weak-1", "strong-3", "Enrolment sides (speakers)", "4 (16)"} <= texts
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and pdf.rstrip().endswith(b"%%EOF")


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


def test_any_column_of_a_key_divides_the_trials(tmp_path):
    trials = [(f"m{at}", f"s{at}", at % 2, "tel" if at < 4 else "mic") for at in range(8)]
    key = [
        f"{model}\t{side}\ta\t{'non' * (not label)}target\t{source}" for model, side, label, source in trials
    ]
    scores = [
        f"{model} {side} {label if source == 'tel' else -label}" for model, side, label, source in trials
    ]
    write(tmp_path, key=["modelid\tsegmentid\tside\ttargettype\tsource", *key], scores=scores)
    found = json.loads(sv("eval-det", "--json", "--by=source", tmp_path / "key", tmp_path / "scores"))
    assert {name: group["eer"] for name, group in found["scores"]["by"]["source"].items()} == {
        "mic": 100,
        "tel": 0,
    }
