"""Nothing lost, and nothing stale."""

import hashlib
import json
import os
import shutil
import threading
import time

import numpy as np
import pytest
import soundfile
from helpers import bursts, jackknife, refused, rows, scores_in, shell, sv, write

from sv_tools.experiment import outcomes
from sv_tools.formats import kaldi, store
from sv_tools.formats.named_files import files_in_entry


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_late_stage_never_reports_old_scores_under_new_settings(texts, tmp_path):
    exp, changed = tmp_path / "JOB exp", ["--set=weight.floor=0.9"]
    jackknife(texts, exp, "word-tfllr word-tfidf")
    before = files_in(exp / "work") | files_in(exp / "scores") | files_in(exp / "report")
    said = jackknife(texts, exp, "word-tfllr word-tfidf", *changed, "--stage=6", succeeds=False)
    assert "Give --stage 3" in said and before.items() <= files_in(exp).items()
    (exp / "scores/mine.txt").write_text("m x 1\n")
    jackknife(texts, exp, "word-tfllr", *changed, "--stop-stage=4")
    assert (exp / "scores/word-tfllr.txt").read_bytes() != before[exp / "scores/word-tfllr.txt"]
    assert sorted(path.name for path in exp.glob("scores/*.txt")) == ["mine.txt", "word-tfllr.txt"]
    assert not list(exp.glob("re*")) and len(list(exp.glob("work/weight-*"))) == 4


def test_missing_audio_costs_no_finished_work(speech, tmp_path):
    data = shutil.copytree(speech, tmp_path / "data", ignore=shutil.ignore_patterns("audio"))
    paths, exp = dict(rows(data / "wav.scp")), tmp_path / "exp"
    moved = {side: str(shutil.copy(paths[side], tmp_path)) for side in ("synthetic00-0", "synthetic15-3")}
    write(data, wav__scp=map(" ".join, (paths | moved).items()))
    options = ["--set=expand-glds.degree=1", "--nj=2", "--stop-stage=4"]
    jackknife(data, exp, "glds", *options)
    before = files_in(exp / "work") | files_in(exp / "scores")
    for side in moved:
        (tmp_path / f"{side}.wav").rename(tmp_path / side)
    said = jackknife(data, exp, "glds", *options, succeeds=False)
    assert all(f"recording '{side}'" in said for side in moved) and before.items() <= files_in(exp).items()
    for side in moved:
        (tmp_path / side).rename(tmp_path / f"{side}.wav")
    assert "1-fusion" not in jackknife(data, exp, "glds", *options) and rows(exp / "plan/waves") == []


@pytest.fixture
def piped(tmp_path):
    """Makes a data directory of so many recordings, whose pipes note each time that they are read."""

    def make(count):
        for number in range(count):
            if not (path := tmp_path / f"{number}.wav").exists():
                soundfile.write(path, bursts(1, seed=number), 8000)
        note = f"cd {tmp_path}; echo %d >>read; test ! -e stop-%d; cat {tmp_path}/%d.wav|".replace(
            "; cat", " && cat"
        )
        return write(
            tmp_path / "data",
            utt2spk=[f"r{number:02d} s" for number in range(count)],
            wav__scp=[f"r{number:02d} {note % (number, number, number)}" for number in range(count)],
        )

    return make


def extracted(data, output):
    """The recordings that this run read, and all the features."""
    (data.parent / "read").write_text("")
    sv("extract-mfcc", "--sample-rate=8000", data, output)
    read = sorted(int(number) for (number,) in rows(data.parent / "read"))
    return read, dict(kaldi.read_table(f"scp:{output}/feats.scp", vectors=False))


def test_a_front_end_resumes_by_shard_and_new_sides_cost_only_themselves(piped, tmp_path):
    data = piped(20)
    (tmp_path / "stop-17").touch()
    assert "recording 'r17'" in refused("extract-mfcc", "--sample-rate=8000", data, tmp_path / "features")
    (tmp_path / "stop-17").unlink()
    assert extracted(data, tmp_path / "features")[0] == [16, 17, 18, 19]
    assert extracted(piped(23), tmp_path / "features")[0] == [20, 21, 22]
    soundfile.write(tmp_path / "5.wav", bursts(2), 8000)
    read, resumed = extracted(data, tmp_path / "features")
    assert read == [4, 5, 6, 7] and not list(tmp_path.glob(".features*"))
    _, fresh = extracted(data, tmp_path / "fresh")
    assert list(resumed) == list(fresh) and all(np.array_equal(resumed[name], fresh[name]) for name in fresh)


def test_every_bad_recording_is_named_at_once(piped, tmp_path):
    data = piped(12)
    for number in (0, 1, 10):
        (tmp_path / f"{number}.wav").write_text("not audio")
    for words in (
        ["validate-data", data],
        ["extract-mfcc", data, tmp_path / "out"],
        ["extract-mfcc", "--nj=2", data, tmp_path / "out"],
    ):
        said = refused(*words)
        assert [number for number in range(12) if f"recording 'r{number:02d}'" in said] == [0, 1, 10]


@pytest.mark.parametrize(
    "command",
    [
        "cat x.sph|",
        "sox - <x.sph |",
        "(cat x.sph)|",
        "dd if=x.sph|",
        "sh -c 'cat x.sph|sox' |",
        "cat x.s*|",
        "cat ./x.sph;true|",
    ],
)
def test_the_files_that_a_pipe_reads_are_found(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.sph").touch()
    assert [name.removeprefix("./") for name in files_in_entry(command)] == ["x.sph"]


def test_a_file_that_we_did_not_write_is_never_overwritten(tmp_path):
    write(tmp_path, a=["m x 1"], b=["m x 3"], notes=["mine"])
    assert "no record of writing it" in refused("fuse", tmp_path / "a", tmp_path / "notes")
    sv("pool-scores", tmp_path / "a", tmp_path / "pooled")
    assert "from pool-scores" in refused("fuse", tmp_path / "b", tmp_path / "pooled")
    write(tmp_path, pooled=["edited"])
    sv("pool-scores", tmp_path / "b", tmp_path / "pooled")
    assert scores_in(tmp_path / "pooled") == {("m", "x"): 3}
    assert [rows(path) for path in (tmp_path / "notes", *tmp_path.glob("pooled.changed-*"))] == [
        [["mine"]],
        [["edited"]],
    ]


def test_a_remembered_hash_is_dropped_when_the_file_changes_under_its_old_date(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_COARSEST_STAMP", 0.05)
    path = tmp_path / "scores"
    for content in (b"first", b"other"):
        path.write_bytes(content)
        os.utime(path, (0, 0))
        time.sleep(0.1)
        assert {store.remembered_hash(path) for _ in range(2)} == {hashlib.sha256(content).hexdigest()}


def test_a_job_waits_for_a_file_that_shows_late(tmp_path, monkeypatch):
    sv("fuse", write(tmp_path, a=["m x 1"]) / "a", tmp_path / "far/out")
    fingerprint = json.loads((tmp_path / "far/.out.json").read_text())["fingerprint"]
    threading.Timer(0.3, (tmp_path / "far").rename, [tmp_path / "near"]).start()
    sv("wait-for", fingerprint, tmp_path / "near/out")
    monkeypatch.setattr(outcomes, "LATE_SECONDS", 0)
    assert "not as planned" in refused("wait-for", "another", tmp_path / "near/out")


def test_bash_gives_the_outputs_that_run_gives(texts, tmp_path):
    for name, runner in [("bash", ["bash"]), ("run", ["sv-tools", "run"])]:
        sv("make-protocol", texts, tmp_path / name / "protocol")
        sv("plan", "--systems=word-tfllr", "--stop-stage=4", texts, tmp_path / name)
        for wave, *_ in rows(tmp_path / name / "plan/waves"):
            shell(*runner, tmp_path / name / "plan" / wave / "1.sh")
    assert scores_in(tmp_path / "bash/scores/word-tfllr.txt") == pytest.approx(
        scores_in(tmp_path / "run/scores/word-tfllr.txt"), abs=1e-6
    )
