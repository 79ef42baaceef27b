import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from helpers import ROOT, bursts, jackknife, refused, rows, scores_in, shell, sv, text_corpus, write
from test_neural import network

from sv_tools.experiment.exposure import Ranking
from sv_tools.formats.token_sources import token_source

RECIPE = ROOT / "recipes/audit/run.sh"
PROTOCOL = ("--sizes=1,2", "--folds=2")
MARKUP = "<i>s05"  # a speaker's id


def audit(exp, *options):
    shell(RECIPE, "--exp", exp, *options)
    return json.loads((exp / "audit.json").read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("audit"), np.random.default_rng(0)
    original = text_corpus(folder / "original", 24, 6)
    write(
        original,
        text=[" ".join(row) + " w119" * 20 * row[0].startswith("s05") for row in rows(original / "text")],
        utt2spk=[f"{side} {speaker.replace('s05', MARKUP)}" for side, speaker in rows(original / "utt2spk")],
        spk2gender=[" ".join(row).replace("s05", MARKUP) for row in rows(original / "spk2gender")],
    )
    # A simulated anonymiser, which pads every side with the habits of one of four decoys.
    decoys = [[f"w{n}" for n in rng.integers(20, 110, 25)] * 8 for _ in range(4)]
    text = [" ".join(row + decoys[rng.integers(4)]) for row in rows(original / "text")]
    anonymised = write(
        folder / "anonymised", text=text, utt2spk=[f"{line.split()[0]} someone" for line in text]
    )
    exp = folder / "exp"
    return exp, audit(exp, "--original", original, "--anonymised", anonymised, "--fuse=false", *PROTOCOL)


@pytest.mark.parametrize(
    ("attacker", "original_shares"),
    [
        ("unprotected", [1, 1, 1]),
        ("ignorant", [1, 1, 0]),
        ("lazy-informed", [1, 0, 0]),
        ("semi-informed", [0, 0, 0]),
        ("informed", [0.5, 1, 0]),
        ("augmented", [0.5, 0.5, 0]),
    ],
)
def test_each_attacker_has_its_speech_and_the_same_trials(run, attacker, original_shares):
    exp, _ = run
    split = exp / attacker / "protocol/splits/0"
    lists = [
        [side for side, _ in rows(split / "background")],
        [side for _, *sides in rows(split / "enroll") for side in sides],
        [side for _, side, _ in rows(split / "trials")],
    ]
    assert [np.mean([side.startswith("original-") for side in sides]) for sides in lists] == original_shares
    trials = (exp / attacker / "protocol/trials").read_text()
    assert trials.replace("original-", "") == (exp / "protocol/trials").read_text()
    assert f": the {attacker} " in re.search("<h1>.*", (exp / attacker / "report.html").read_text())[0]


def test_the_strongest_attack_leads_and_is_no_weaker_than_a_plain_jackknife(run, tmp_path):
    exp, found = run
    eers = {
        path.parent.name: json.loads(path.read_text())["word"]["eer"] for path in exp.glob("*/results.json")
    }
    assert found["unprotected_eer"] == pytest.approx(eers.pop("unprotected"))
    assert found["lowest_eer"] == pytest.approx(min(eers.values()))
    assert found["strongest"]["attacker"] == min(eers, key=eers.get)
    assert eers["informed"] < eers["ignorant"] - 1.5
    assert {tuple(attack["by"]["size"]) for attack in found["attacks"]} == {("1", "2")}
    by_gender = json.loads((exp / found["strongest"]["attacker"] / "results.json").read_text())["word"]["by"]
    for gender, leak in found["strongest"]["by"]["gender"].items():
        assert leak["eer"] == pytest.approx(by_gender["gender"][gender]["eer"])
    plain = shutil.copytree(exp.parent / "original", tmp_path / "plain")
    shutil.copy(exp.parent / "anonymised/text", plain)
    jackknife(plain, tmp_path / "exp", "word", "--stop-stage=4", *PROTOCOL)
    expected = scores_in(tmp_path / "exp/scores/word.txt")
    assert scores_in(exp / "semi-informed/scores/word.txt") == pytest.approx(expected, abs=0.01)


def test_attackers_share_their_work_and_keep_one_anothers(run):
    exp, _ = run
    assert len(list(exp.glob("work/count-ngrams-*"))) == 1
    assert sum("sv-tools count-ngrams" in log.read_text() for log in exp.glob("*/log/*.log")) == 1
    for (attacker,) in rows(exp / "plan/attackers"):
        sv("plan", "--systems=word", "--fuse=false", exp / attacker / "data", exp / attacker)
        assert rows(exp / attacker / "plan/waves") == []


@pytest.mark.parametrize("size", [1, 2])
def test_ranks_come_from_the_systems_scores_which_the_terms_add_up_to(run, size):
    exp = run[0] / "semi-informed"
    ranking, scores = Ranking(exp, "word", size), scores_in(exp / "scores/word.txt")
    attempts = ranking.attempts()
    model, split = attempts[0].model, attempts[0].split
    sides = [attempt.side for attempt in attempts if attempt.model == model]
    expected = [scores[model, side] for side in sides]
    assert ranking.scores(split, [model], sides)[0] == pytest.approx(expected, abs=1e-3)
    baseline, terms = ranking.term_sum(split, model, sides)
    assert baseline + terms["contribution"].sum() == pytest.approx(sum(expected), abs=2e-3)
    assert abs(terms["contribution"].sum()) > 1


def test_a_planted_habit_exposes_its_speaker(run):
    exp, found = run
    ranks = json.loads(sv("rank-speakers", "--json", "--top=1,12", "--speakers=24", exp / "informed", "word"))
    assert ranks["top"]["1"]["rate"] > 2 * ranks["top"]["1"]["chance"] == pytest.approx(100 / 6)
    assert ranks["top"]["12"]["rate"] == 100
    for exposed in (ranks["exposed"], found["exposed"]):
        assert any("w119" in term for each in exposed if each["speaker"] == MARKUP for term in each["terms"])


def test_the_split_for_a_system_folder_takes_no_part_in_rankings(texts, tmp_path):
    rankings = []
    for more in ([], ["--deploy"]):
        jackknife(texts, tmp_path / "exp", "word-llr", "--fuse=false", *more)
        rankings.append(json.loads(sv("rank-speakers", "--json", tmp_path / "exp", "word-llr"))["top"])
    assert rankings[0] == rankings[1]
    assert rankings[0]["1"]["rate"] > rankings[0]["1"]["chance"]


def test_the_page_and_its_tables(run, tmp_path):
    exp, found = run
    page = (exp / "audit.html").read_text()
    assert f"an EER of {found['lowest_eer']:.1f}%: the {found['strongest']['attacker']} attacker" in page
    assert (
        MARKUP not in page and "&lt;i&gt;s05" in page and re.findall(r'(?:src|href)="(\w+)', page) == ["data"]
    )
    assert re.findall(r"(\w+) w\w+ not attacked", page) == ["voice", "Timing"]
    sv("export-tables", exp, tmp_path)
    assert f"{found['lowest_eer']:.2f}" in (tmp_path / "strongest-attacks.csv").read_text().splitlines()[1]


def test_on_fixed_sets_scores_that_run_the_wrong_way_are_a_leak(tmp_path):
    rng, options = np.random.default_rng(0), []
    voices = rng.normal(size=(30, 40))
    # Each speaker enrols on a number of sides of its own, as in VoicePrivacy.
    for role, counts in {
        "train": dict.fromkeys(range(20), 4),
        "enroll": {speaker: 1 + speaker % 3 for speaker in range(20, 30)},
        "test": dict.fromkeys(range(20, 30), 5),
    }.items():
        owners = {f"{role}{n}-{at}": n for n, count in counts.items() for at in range(count)}
        vectors = {side: voices[n] + rng.normal(0, 1.3, 40) for side, n in owners.items()}
        for prefix, sign in [("", 1), ("anonymised-", -1)]:
            data = write(tmp_path / (prefix + role), utt2spk=[f"{side} s{n}" for side, n in owners.items()])
            np.savez(data / "embeddings.npz", **{side: sign * vector for side, vector in vectors.items()})
            options += [f"--{prefix}{role}", data]
    found = audit(exp := tmp_path / "exp", *options, "--attackers=ignorant")
    measured = json.loads((exp / "ignorant/results.json").read_text())["embedding"]["eer"]
    assert measured > 80 and found["lowest_eer"] == pytest.approx(100 - measured)
    assert found["strongest"]["reversed"] and found["strongest"]["expected_disclosure"] > 0.3
    assert found["strongest"]["interval"][0] < found["lowest_eer"] < found["strongest"]["interval"][1]
    (identified,) = found["identification"]
    assert identified["candidates"] == 10 and identified["top"]["1"]["rate"] > 50
    assert "not run: lazy-informed, semi-informed" in " ".join(found["caveats"])
    assert "needs its copy, --anonymised-test" in shell(RECIPE, "--exp", exp, *options[:-2], succeeds=False)


def audio_corpus(folder, seed):
    data = text_corpus(folder, 4, 3)
    sides = [side for side, _ in rows(data / "utt2spk")]
    for number, side in enumerate(sides):
        soundfile.write(data / f"{side}.wav", bursts(3, seed=100 * seed + number), 8000)
    # A file that wav.scp named would count as an input, so the log is named only in the script.
    write(data, read__sh=[f"echo $1 >>{data}/reads", f"cat {data}/$1.wav"])
    return write(data, wav__scp=[f"{side} sh {data}/read.sh {side} |" for side in sides])


def test_a_neural_front_end_runs_once_for_each_version(tmp_path):
    original, anonymised = audio_corpus(tmp_path / "original", 0), audio_corpus(tmp_path / "anonymised", 1)
    for data in (original, anonymised):
        (data / "spk2gender").unlink()
    model = network(tmp_path / "tiny.onnx")
    options = [
        "--original",
        original,
        "--anonymised",
        anonymised,
        "--systems=neural",
        "--sizes=1",
        "--fuse=false",
    ]
    options += ["--set", f"extract-embeddings.model={model} extract-embeddings.sample-rate=8000"]
    shell(
        RECIPE, "--exp", exp := tmp_path / "exp", *options, "--attackers=ignorant,augmented", "--stop-stage=4"
    )
    assert Ranking(exp / "ignorant", "neural", None).attempts() and rows(exp / "augmented/scores/neural.txt")
    in_audit = sorted(rows(anonymised / "reads"))
    (anonymised / "reads").unlink()
    sv("extract-embeddings", f"--model={model}", "--sample-rate=8000", anonymised, tmp_path / "alone")
    assert in_audit == sorted(rows(anonymised / "reads"))


def test_the_systems_suit_what_both_versions_hold(tmp_path, caplog):
    original, anonymised = audio_corpus(tmp_path / "original", 0), audio_corpus(tmp_path / "anonymised", 1)
    sides = [side for side, _ in rows(original / "utt2spk")]
    for data in (original, anonymised):
        write(
            data,
            words__ctm=[f"{side} 1 0.1 0.2 w1" for side in sides],
            embeddings__scp=[f"{s} x:1" for s in sides],
        )
    (original / "spk2gender").unlink()
    sv("make-protocol", "--find-copies=false", original, protocol := tmp_path / "protocol")
    command = ["make-audit-data", protocol, original, anonymised, exp := tmp_path / "exp"]
    sv(*command)
    assert rows(exp / "plan/systems") == [["acoustic", "word", "word-timing"]]
    assert "mere copies" in caplog.text  # the vectors, which are not of the new audio
    assert "has not finished" in refused("report-audit", exp)
    assert "holds no audit" in refused("report-audit", original)
    assert "lazy-informed" in refused(*command, "--attackers=lazy")
    write(anonymised, text=[f"{side} w1" for side in sides[1:]])
    assert f"{anonymised}/text has no line for {sides[0]}" in refused(*command)
    write(anonymised, utt2spk=[f"{side} someone" for side in sides[1:]])
    assert "same side ids" in refused(*command)


def test_calls_with_two_channels_and_shared_recordings_are_paired(tmp_path):
    turns = [(f"s{n}", f"c{n // 4}{at}", "AB"[n % 2], n // 2 % 2) for n in range(8) for at in range(2)]
    for number, call in enumerate(sorted({call for _, call, _, _ in turns})):
        soundfile.write(
            tmp_path / f"{call}.wav", np.c_[bursts(2, seed=number), bursts(2, seed=9 + number)], 8000
        )
    tracks = sorted({(call, track) for _, call, track, _ in turns})
    original = write(
        tmp_path / "original",
        utt2spk=[f"{speaker}{call} {speaker}" for speaker, call, _, _ in turns],
        segments=[f"{speaker}{call} {call}{track} {at} {at + 1}" for speaker, call, track, at in turns],
        wav__scp=[f"{call}{track} {tmp_path / call}.wav" for call, track in tracks],
        reco2file_and_channel=[f"{call}{track} {call} {track}" for call, track in tracks],
        words__ctm=[f"{call} {track} {at + 0.2} 0.3 {speaker}" for speaker, call, track, at in turns],
    )
    sv("anonymise-data", "--method=pitch", original, anonymised := tmp_path / "anonymised")
    sv("make-protocol", original, protocol := tmp_path / "protocol")
    sv("make-audit-data", "--attackers=augmented", protocol, original, anonymised, tmp_path)
    sv("make-protocol", paired := tmp_path / "augmented/data", tmp_path / "augmented/protocol")
    assert ["s0-01a", "s0-c00A", "s0-original-c00A"] in [
        [model.replace("b", "a"), *sides] for model, *sides in rows(paired / "protocol/enroll")
    ]
    tokens = token_source(paired, timed=True).whole()
    assert [tokens.vocabulary[at] for at in tokens.ids] == [side[:2] for side in tokens.sides]
    assert len(tokens.sides) == 32
    sv("extract-mfcc", paired, tmp_path / "features")
