import contextlib
import os
import signal
import time

import numpy as np
import pytest
from faults import file_size_limit, kill_after, members, start, wait_for
from helpers import (
    jackknife,
    rows,
    scores_in,
    shell,
    text_corpus,
    write,
)

SYSTEMS = "word-tfllr glds"
QUICK = ["--stop-stage=4", "--set=expand-glds.degree=2"]


@pytest.fixture(scope="module")
def clean(speech, tmp_path_factory):
    exp, began = tmp_path_factory.mktemp("clean"), time.monotonic()
    jackknife(speech, exp, SYSTEMS, "--nj=2", *QUICK)
    return exp, time.monotonic() - began


def assert_same_scores(exp, expected):
    for name in SYSTEMS.split():
        assert scores_in(exp / f"scores/{name}.txt") == pytest.approx(
            scores_in(expected / f"scores/{name}.txt"), abs=1e-5
        )
    assert not list(exp.rglob(".partial-*"))


def test_rerun_after_kills_gives_clean_scores(speech, clean, tmp_path):
    for round_, moments in enumerate(np.random.default_rng(0).uniform(0.1, 0.55, (2, 3))):
        assert sum(
            kill_after(start(speech, tmp_path / str(round_), SYSTEMS, *QUICK), moment * clean[1])
            for moment in moments
        )
        jackknife(speech, tmp_path / str(round_), SYSTEMS, *QUICK)
        assert_same_scores(tmp_path / str(round_), clean[0])


def test_rerun_after_a_full_disk_gives_clean_scores(speech, clean, tmp_path):
    for size in (2000, 60_000, 600_000):
        run = start(speech, tmp_path, SYSTEMS, *QUICK, preexec_fn=file_size_limit(size))
        said = run.communicate(timeout=120)[0]
        assert run.returncode and "Free some space" in said and "Traceback" not in said
    jackknife(speech, tmp_path, SYSTEMS, *QUICK)
    assert_same_scores(tmp_path, clean[0])


def test_a_sites_own_runner_and_more_jobs_than_cores(speech, clean, tmp_path):
    script = [
        "#!/bin/bash",
        "shift 2; last=${1#*:}; log=$2; shift 2",
        'for ((n = 1; n <= last; n++)); do "${@//JOB/$n}" &>"${log//JOB/$n}" & done; wait',
    ]
    (write(tmp_path, runner=script) / "runner").chmod(0o755)
    jackknife(speech, tmp_path / "exp", SYSTEMS, "--nj=4", "--cmd", f"{tmp_path}/runner --mem 2G", *QUICK)
    assert_same_scores(tmp_path / "exp", clean[0])
    assert ["4"] in [row[1:2] for row in rows(tmp_path / "exp/plan/waves")]


@pytest.fixture
def slow(tmp_path):
    """Data whose audio takes a minute to arrive."""
    data = text_corpus(tmp_path / "data")
    return write(
        data,
        wav__scp=[
            f"{line.split()[0]} touch {tmp_path}/begun; sleep 60 |"
            for line in (data / "utt2spk").read_text().splitlines()
        ],
    )


def parent_of(pid):
    return int(shell("ps", "-o", "ppid=", "-p", pid))


def test_ctrl_c_stops_the_jobs(slow, tmp_path):
    run = start(
        slow, tmp_path / "exp", "glds", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for((tmp_path / "begun").exists)
    os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in run.communicate(timeout=20)[0] and run.returncode
    wait_for(lambda: not members(run), 10)


def test_a_killed_job_fails_the_recipe_with_its_log_and_cause(slow, tmp_path):
    run = start(slow, tmp_path / "exp", "glds", "--nj=1")
    wait_for((tmp_path / "begun").exists)
    runs = [pid for pid, command in members(run) if " run " in command and "JOB" not in command]
    for pid in [pid for pid in runs if parent_of(pid) in runs]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    said = run.communicate(timeout=20)[0]
    assert (
        run.returncode
        and "Job 1 failed in make-protocol" in said
        and "make-protocol.1.log" in said
        and "want of memory" in said
    )
    wait_for(lambda: not members(run), 10)
