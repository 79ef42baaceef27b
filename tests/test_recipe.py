"""Every shipped system through the jackknife, and what must hold for all of them."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import ENV, JACKKNIFE, ROOT, jackknife, rows, scores_in, shell, sv, text_corpus, write

from sv_tools.formats.trials import read_scores, read_trials
from sv_tools.stages.common.fusion import evidence_of

# `neural` needs a pretrained model, and has test_neural.py.
SYSTEMS = sorted({path.stem for path in (ROOT / "conf/systems").glob("*.conf")} - {"neural"})
SMALL = "train-units.units=16"


def with_embeddings(data):
    rng, owners = np.random.default_rng(0), dict(rows(data / "utt2spk"))
    voices = {speaker: rng.normal(size=24) for speaker in sorted(set(owners.values()))}
    np.savez(
        data / "embeddings.npz",
        **{side: voices[speaker] + rng.normal(size=24) for side, speaker in owners.items()},
    )
    return data


@pytest.fixture(scope="module")
def run(speech, tmp_path_factory):
    folder = tmp_path_factory.mktemp("all") / "données & tests"
    data = with_embeddings(shutil.copytree(speech, folder / "data", ignore=shutil.ignore_patterns("audio")))
    jackknife(data, folder / "exp", " ".join(SYSTEMS), "--nj=2", "--set", SMALL)
    return data, folder / "exp"


# EER in percent on this corpus, as the mean over enrolment sizes. A change that moves one should say why.
MEASURED_EERS = {
    "acoustic": 13.9,
    "embedding": 11.3,
    "glds": 13.8,
    "glds-lpcc": 14.4,
    "glds-lpcc-nap": 14.4,
    "glds-nap": 14.3,
    "glds-nap-channel": 14.1,
    "phone-llr2": 23.8,
    "phone-llr3": 26.9,
    "phone-tfidf": 21.5,
    "phone-tfllr": 22.5,
    "pprlm": 20.0,
    "units": 19.5,  # 18.3 to 20.6 by processor, since rounding changes which units are learnt
    "word": 10.2,
    "word-llr": 16.9,
    "word-tfidf": 11.9,
    "word-tfllr": 13.1,
    "word-timing": 8.2,
    "fusion": 1.9,
}


@pytest.mark.parametrize("system", [*SYSTEMS, "fusion"])
def test_each_system_scores_every_trial_with_its_known_error_rate(run, system):
    """A sudden gain is as suspect as a loss, since leakage gives one."""
    _, exp = run
    assert list(scores_in(exp / f"scores/{system}.txt")) == [
        (model, side) for model, side, _ in rows(exp / "protocol/trials")
    ]
    eer = json.loads((exp / "results.json").read_text())[system]["eer"]
    assert eer == pytest.approx(MEASURED_EERS[system], rel=0.1, abs=1.5)


def test_scores_do_not_depend_on_ids_line_order_or_jobs(run, tmp_path):
    data, exp = run
    rng = np.random.default_rng(0)
    names = sorted(
        {name for row in rows(data / "utt2spk") for name in row}
        | {row[0] for row in rows(exp / "protocol/enroll")}
    )
    new = {name: f"x{number}" for name, number in zip(names, rng.permutation(len(names)), strict=True)}
    files = {
        name: data / name
        for name in ("utt2spk", "spk2gender", "text", "words.ctm", "side2channel", "side2session", "wav.scp")
    }
    for name, path in (
        files | {f"protocol/{name}": exp / "protocol" / name for name in ("spk2fold", "enroll", "trials")}
    ).items():
        lines = [" ".join(new.get(word, word) for word in row) for row in rows(path)]
        write((tmp_path / "data" / name).parent, **{name.split("/")[-1]: rng.permutation(lines)})
    np.savez(
        tmp_path / "data/embeddings.npz",
        **{new[side]: vector for side, vector in np.load(data / "embeddings.npz").items()},
    )
    chosen = ["word-llr", "word", "word-timing", "glds-nap", "phone-tfllr", "units", "acoustic", "embedding"]
    jackknife(tmp_path / "data", tmp_path / "exp", " ".join(chosen), "--set", SMALL, "--stop-stage=4")
    for system in chosen:
        expected = {
            (new[model], new[side]): score
            for (model, side), score in scores_in(exp / f"scores/{system}.txt").items()
        }
        assert scores_in(tmp_path / f"exp/scores/{system}.txt") == pytest.approx(expected, abs=2e-5), system


def test_fusion_is_told_each_models_number_of_sides(run):
    _, exp = run
    trials = read_trials(exp / "protocol/trials")
    evidence = evidence_of([read_scores(exp / f"scores/{name}.txt") for name in ("word", "glds")], trials)
    sizes = {model: len(sides) for model, *sides in rows(exp / "protocol/enroll")}
    assert evidence.sides.tolist() == [[sizes[model]] * 2 for model in trials["model"]]


def test_a_front_end_is_computed_once(run):
    assert len(list(run[1].glob("work/expand-glds-*"))) == 2  # on MFCCs and on LPCCs, for five systems


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_renders_by_itself(run, tmp_path):
    page = shutil.copy(run[1] / "report.html", tmp_path)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    shown = shell(
        "chromium",
        *flags.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        f"file://{page}",
    )
    assert "SYNTHETIC" in shown and "train-nap" in shown and "sides: 64" in shown
    assert re.findall(r'(?:src|href)="(\w+)', shown) == ["data"] * 5


def steps_to_do(data, exp, *options):
    sv("make-protocol", data, exp / "protocol")
    sv("plan", "--systems=word-tfllr word-tfidf", *options, data, exp)
    commands = {row[1] for script in exp.glob("plan/*/*.sh") for row in rows(script) if row[0] == "sv-tools"}
    return sorted(commands - {"wait-for"})


def test_only_what_is_stale_is_redone(texts, tmp_path):
    exp, ending = tmp_path / "exp", ["fuse", "pool-scores", "report"]
    jackknife(texts, exp, "word-tfllr word-tfidf")
    assert steps_to_do(texts, exp) == []
    write(texts, side2topic=[f"{side} t" for side, _ in rows(texts / "utt2spk")])
    assert steps_to_do(texts, exp) == ["report"]
    next(exp.glob("work/train-svm-*/bias.npy")).write_bytes(b"")
    assert steps_to_do(texts, exp) == ["report", "train-svm"]
    assert steps_to_do(texts, exp, "--set=train-svm.cost=2") == [*ending, "score", "train-svm"]
    (texts / "text").write_text((texts / "text").read_text().replace("w1 ", "w2 ", 1))
    assert steps_to_do(texts, exp) == ["count-ngrams", *ending, "score", "train-svm", "weight"]


def test_a_step_waits_for_what_its_finished_inputs_refer_to(texts, tmp_path):
    systems = "word-tfllr twin=word-tfllr"
    jackknife(texts, tmp_path, systems, "--nj=2")
    before = scores_in(tmp_path / "scores/twin.txt")
    assert before == scores_in(tmp_path / "scores/word-tfllr.txt")
    for path in [*tmp_path.glob("work/count-*"), *tmp_path.glob("work/train-svm-*"), tmp_path / "scores"]:
        shutil.rmtree(path)
    jackknife(texts, tmp_path, systems, "--nj=2")
    assert [wave for wave, *_ in rows(tmp_path / "plan/waves")][-3:] == ["2-splits", "3-pooling", "4-fusion"]
    assert scores_in(tmp_path / "scores/twin.txt") == before


def test_an_empty_side_is_named_and_gets_a_ratio_of_one(texts, tmp_path):
    write(texts, text=[row[0] if row[0] == "s03-1" else " ".join(row) for row in rows(texts / "text")])
    assert "s03-1" in jackknife(texts, tmp_path / "exp", "word word-tfllr")
    empty = {model for model, *sides in rows(tmp_path / "exp/protocol/enroll") if sides == ["s03-1"]}
    for name, neutral in [("fusion", 0), ("word-tfllr", -1)]:
        found = scores_in(tmp_path / f"exp/scores/{name}.txt")
        assert {score for (model, side), score in found.items() if side == "s03-1" or model in empty} == {
            neutral
        }


def test_shuffled_speakers_give_chance(tmp_path):
    sides, speakers = zip(*rows(text_corpus(tmp_path / "data", 40, 8) / "utt2spk"), strict=True)
    write(
        tmp_path / "data",
        utt2spk=map(" ".join, zip(sides, np.random.default_rng(0).permutation(speakers), strict=True)),
    )
    jackknife(tmp_path / "data", tmp_path / "exp", "word word-llr", "--sizes=2")
    assert all(
        43 < result["eer"] < 57 for result in json.loads((tmp_path / "exp/results.json").read_text()).values()
    )


def test_the_recipe_fails_on_a_transform_that_saw_test_speakers(texts, tmp_path):
    sv("count-ngrams", texts, tmp_path / "counts")
    sv("weight", texts, tmp_path / "counts", tmp_path / "all")
    write(tmp_path, leaky__conf=["stream s", "train-svm vectors=all", "score vectors=all"])
    said = jackknife(texts, tmp_path / "exp", str(tmp_path / "leaky.conf"), succeeds=False)
    assert (
        "fitted on speakers under test" in said
        and "splits.1.log" in said
        and not (tmp_path / "exp/scores/leaky.txt").exists()
    )


def test_a_fixed_evaluation_equals_that_fold_of_the_jackknife(texts, tmp_path):
    runs = [
        subprocess.Popen(
            [JACKKNIFE, "--data", texts, "--exp", tmp_path / "exp", "--systems", "word"], env=ENV
        )
        for _ in range(2)
    ]
    assert [run.wait(120) for run in runs] == [0, 0]  # two runs in one folder take turns
    shutil.copytree(tmp_path / "exp/protocol/splits/1", texts / "protocol")
    jackknife(texts, tmp_path / "fixed", "word word-tfllr")
    assert not (tmp_path / "fixed/scores/fusion.txt").exists()  # there is nothing to calibrate on
    fixed, whole = scores_in(tmp_path / "fixed/scores/word.txt"), scores_in(tmp_path / "exp/scores/word.txt")
    assert fixed and fixed == pytest.approx({trial: whole[trial] for trial in fixed}, abs=1e-4)


def test_the_papers_recipes(speech, tmp_path):
    common = ["--data", speech, "--exp", tmp_path, "--nj=2", "--size=2"]
    shell(ROOT / "recipes/paper-2005/run.sh", *common, "--corank=2", "--set=expand-glds.degree=2")
    shell(ROOT / "recipes/paper-2004/run.sh", *common, "--words")
    assert "enrol dull, test dull" in (tmp_path / "paper/table2.txt").read_text()
    assert {path.stem for path in tmp_path.glob("paper/*.pdf")} == {
        "fig1",
        "fig1-ss",
        "fig2",
        "fig3",
        "fig4",
        "table1",
        "sizes",
    }


def test_the_plain_recipe_gives_the_planners_scores(run, tmp_path):
    data, exp = run
    said = shell(ROOT / "recipes/plain/run.sh", "--data", data, "--exp", tmp_path)
    planned = [exp / f"scores/{system}.txt" for system in ("glds-nap", "phone-tfllr")]
    sv("fuse", "--protocol", exp / "protocol", *planned, tmp_path / "fusion.txt")
    for expected in [*planned, tmp_path / "fusion.txt"]:
        assert scores_in(tmp_path / "scores" / expected.name) == pytest.approx(scores_in(expected), abs=1e-5)
    assert "EER" in said


def test_fused_ratios_are_bounded_by_the_number_of_speakers(run):
    ratios = np.exp(list(scores_in(run[1] / "scores/fusion.txt").values()))
    assert 1 / 17 < ratios.min() < 1 / 5 and 5 < ratios.max() < 17
