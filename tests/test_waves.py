"""The planner's waves, and users' own front ends."""

from pathlib import Path

import numpy as np
import pytest
from helpers import jackknife, refused, rows, scores_in, sv, text_corpus, write
from hypothesis import given
from hypothesis import strategies as st

from sv_tools.experiment.waves import Pending, Phase, waves_of
from sv_tools.formats import kaldi
from sv_tools.formats.vectors import read_dense
from sv_tools.stages.contract import CorpusSize
from sv_tools.stages.registry import STAGES
from sv_tools.stages.step import Step


@st.composite
def pending_steps(draw):
    steps = []
    for number, phase in enumerate(sorted(draw(st.lists(st.sampled_from(Phase), min_size=1, max_size=14)))):
        inputs = draw(st.lists(st.sampled_from(steps), max_size=2)) if steps else []
        needs = frozenset(path for other in inputs for path in (other.step.output, *other.needs))
        stage = STAGES[draw(st.sampled_from(["extract-mfcc", "train-gmm", "weight", "train-svm", "fuse"]))]()
        steps.append(Pending(Step(stage, {}, Path(str(number)), {}), phase, needs))
    return steps


@given(pending_steps(), st.integers(1, 9))
def test_every_step_runs_once_after_all_that_it_needs(steps, jobs):
    needs, done, shares = {step.step.output: step.needs for step in steps}, [], {}
    for wave, _ in waves_of(steps, jobs, CorpusSize(1000, 1000, 1000, 0)):
        assert 0 < len(wave.jobs) <= jobs
        earlier = set(done)
        for job in wave.jobs:
            made_here = set()
            for command in job:
                output = command.step.output
                assert needs[output] <= earlier | made_here
                if command.share:
                    shares.setdefault(output, []).append(command.share)
                else:
                    made_here.add(output)
                    done.append(output)
    assert sorted(done) == sorted(needs)
    assert all(
        sorted(found) == [f"{n + 1}/{len(found)}" for n in range(len(found))] for found in shares.values()
    )


def test_one_large_split_spreads_over_jobs_with_the_same_scores(tmp_path):
    data = text_corpus(tmp_path / "data", 80, 8)
    sides = [f"s{speaker:02d}-{side}" for speaker in range(60) for side in range(7)]
    trials = [
        f"{side} s{other:02d}-7 {'non' * (int(side[1:3]) != other)}target"
        for side in sides
        for other in (0, 1)
    ]
    write(data / "protocol", trials=trials)
    jackknife(data, tmp_path / "many", "word-tfllr", "--nj=3", "--stop-stage=4")
    sharing = [
        script for script in tmp_path.glob("many/plan/*/*.sh") if "train-svm --share" in script.read_text()
    ]
    assert len(sharing) == 3
    jackknife(data, tmp_path / "one", "word-tfllr", "--stop-stage=4")
    assert scores_in(tmp_path / "many/scores/word-tfllr.txt") == pytest.approx(
        scores_in(tmp_path / "one/scores/word-tfllr.txt"), abs=1e-5
    )


def test_two_jobs_count_in_one_with_two_threads_and_the_same_scores(texts, tmp_path):
    for jobs in (1, 2, 3):
        jackknife(texts, tmp_path / str(jobs), "word-tfllr", f"--nj={jobs}", "--stop-stage=4")
    counting = {
        jobs: [(count, threads) for name, count, _, threads, _ in waves if name.endswith("front-ends")]
        for jobs in "123"
        for waves in [rows(tmp_path / jobs / "plan/waves")]
    }
    assert counting == {"1": [("1", "1")], "2": [("1", "2")], "3": [("3", "1"), ("1", "1")]}
    assert len({(tmp_path / jobs / "scores/word-tfllr.txt").read_text() for jobs in "123"}) == 1


def test_threads_give_the_same_vectors_and_name_every_fault(tmp_path, monkeypatch):
    frames = np.random.default_rng(0).normal(size=(12, 50, 3)).astype(np.float32)
    sides = [f"side{number:02d}" for number in range(12)]
    offsets = kaldi.write_archive(tmp_path / "feats.ark", zip(sides, frames, strict=True))
    script = [f"{side} {tmp_path}/feats.ark:{offset}" for side, offset in zip(sides, offsets, strict=True)]
    data = write(tmp_path / "data", utt2spk=[f"{side} speaker" for side in sides], feats__scp=script)
    for threads in "12":
        monkeypatch.setenv("POLARS_MAX_THREADS", threads)
        sv("expand-glds", data, tmp_path / threads)
    np.testing.assert_array_equal(*(read_dense(tmp_path / threads).matrix for threads in "12"))
    for number in (1, 10):  # in different shards
        script[number] = f"{sides[number]} {tmp_path}/gone.ark:0"
    said = refused("expand-glds", write(data, feats__scp=script), tmp_path / "bad")
    assert "side01" in said and "side10" in said


def test_each_wave_asks_for_its_own_memory(speech, tmp_path):
    sv("make-protocol", speech, tmp_path / "protocol")
    sv("plan", "--systems=word", speech, tmp_path)
    assert [memory for _, _, memory, *_ in rows(tmp_path / "plan/waves")] == ["2G", "3G", "3G"]


COUNTER = """{ delete n; for (i = 2; i <= NF; i++) n[$i]++
printf "%s [", $1; for (w = 0; w < 40; w++) printf " %f", sqrt(n["w" w] / NF); print " ]" }"""


def test_a_users_command_is_a_front_end_with_staleness_and_leakage_checks(texts, tmp_path):
    (tmp_path / "count.awk").write_text(COUNTER)
    command = f"""'--command=awk -f {tmp_path}/count.awk "$DATA/text" >"$OUTPUT/vectors.ark"'"""
    back_end = ["train-nap --soft --centre --unit-length", "train-mean", "score"]
    system = write(tmp_path, mine__conf=["stream s", f"run-front-end {command}", *back_end]) / "mine.conf"
    jackknife(texts, tmp_path / "exp", str(system), "--stop-stage=4")
    scores = scores_in(tmp_path / "exp/scores/mine.txt")
    targets = [score for (model, side), score in scores.items() if model[:3] == side[:3]]
    assert min(targets) > sorted(scores.values())[len(scores) // 3]

    def planned():
        sv("plan", "--systems", system, "--stop-stage=2", texts, tmp_path / "exp")
        return "".join(script.read_text() for script in tmp_path.glob("exp/plan/*/*.sh"))

    assert not planned()
    (tmp_path / "count.awk").write_text(COUNTER.replace("40", "30"))
    assert "run-front-end" in planned()
    write(tmp_path, seen=["s00", "s01"])
    leaky = ["--set", f"run-front-end.trained-on={tmp_path}/seen"]
    assert "fitted on speakers under test" in jackknife(
        texts, tmp_path / "exp", str(system), *leaky, succeeds=False
    )


def test_a_command_that_fits_is_given_the_background_and_recorded_as_having_seen_it(texts, tmp_path):
    sv("make-protocol", texts, tmp_path / "protocol")
    splits, counts = tmp_path / "protocol/splits", tmp_path / "counts"
    words = f'cp "$BACKGROUND" {tmp_path}/given; '
    words += """awk '{for (i = 2; i <= NF; i++) print $1, 1, i, 1, $i}' "$DATA/text" """
    command = f'--command={words}>"$OUTPUT/tokens.ctm"'
    sv("run-front-end", "--gives=words", command, "--split", splits / "0", texts, tmp_path / "words")
    assert rows(tmp_path / "given") == rows(splits / "0/background")
    sv("count-ngrams", tmp_path / "words", counts)
    sv("train-mean", splits / "1", counts, tmp_path / "models")
    assert "under test" in refused("score", splits / "1", tmp_path / "models", counts, tmp_path / "scores")
    assert "failed with status 1" in refused(
        "run-front-end", "--command=false | cat", texts, tmp_path / "out"
    )
