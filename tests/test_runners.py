"""The job runners, with plain shell commands as jobs."""

import fcntl
import logging
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import ENV, SHARED, refused, shell, sv, write

from sv_tools.runners.array import ALLOCATION_VARIABLES, THREAD_VARIABLES, JobArray

STOPPED = "# Ended (code 1): stopped, because its runner was interrupted"


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def last_line(path):
    return path.read_text().splitlines()[-1]


def start(*words, **options):
    return subprocess.Popen(
        ["sv-tools", *map(str, words)],
        env=os.environ | {"PATH": ENV["PATH"]},
        text=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], text=True, capture_output=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ("--mem 4G --time=1:00 JOB=1:2", "--mem=4G --time=1:00"),
        ("--exclusive JOB=1:2", "--exclusive"),
        ("--exclusive --mem 4G JOB=1:2", "--exclusive --mem=4G"),
        ("--exclusive", "--exclusive"),
        ("JOB=1:2 --mem 4G -O", "--mem=4G -O"),
        ("--a-sites-own-switch JOB=1", "--a-sites-own-switch"),
        ("--exclusive user --nice -5 JOB=1:2", "--exclusive=user --nice=-5"),
        ("-p main -N1 -l gpu=1 JOB=1:2", "-pmain -N1 -lgpu=1"),
    ],
)
def test_options_are_told_from_the_log_and_command(given, options):
    array = JobArray.parse([*given.split(), "a.JOB.log", "ls", "-l", "N=1:3"])
    assert " ".join(map(str, array.options)) == options
    assert (array.name, array.log, list(array.words)) == ("JOB", Path("a.JOB.log"), ["ls", "-l", "N=1:3"])


@pytest.mark.parametrize("given", ["JOB=1:2 log true", "JOB=1:0 JOB.log true", "JOB=1:2 JOB.log", "--mem 4G"])
def test_a_malformed_call_is_refused(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Expected [OPTION" in refused("run-local", *given.split())


def test_local_runner_follows_kaldis_convention(tmp_path):
    options = "-pshort --mem 1G --num-threads=2 --max-jobs-run=1 --num-threads 3 JOB=1:2".split()
    command = ["printenv", "OMP_NUM_THREADS", "|", "sed", "s/$/ in JOB/"]
    sv("run-local", *options, tmp_path / "JOB/a.JOB.log", *command)
    assert (tmp_path / "JOB/a.2.log").read_text() == "3 in 2\n# Ended (code 0)\n"
    said = refused("run-local", "JOB=1:3", tmp_path / "b.JOB.log", "test", "JOB", "!=", "2")
    assert "1 of 3 jobs failed, first job 2" in said and last_line(tmp_path / "b.3.log") == "# Ended (code 0)"
    assert "want of memory" in refused("run-local", tmp_path / "c.log", "sh", "-c", "printf half; kill -9 $$")
    assert last_line(tmp_path / "c.log").startswith("# Ended (code 137): killed by signal 9")


def test_the_lock_leaves_a_jobs_threads_to_its_scheduler(tmp_path):
    unset = [f"--unset={name}" for name in (*THREAD_VARIABLES, *ALLOCATION_VARIABLES)]
    report = "from sv_tools import threads; threads.limit_library_threads(); print(threads.job_threads())"
    job = ["env", "SLURM_CPUS_PER_TASK=3", "python", "-c", report]
    assert shell("env", *unset, "sv-tools", "lock", tmp_path, *job) == "3\n"


def test_local_jobs_run_together_up_to_the_limit(tmp_path):
    job = f"echo 1 >>{tmp_path}/changes; sleep 0.2; echo -1 >>{tmp_path}/changes"
    sv("run-local", "--max-jobs-run=3", "JOB=1:7", tmp_path / "JOB.log", "sh", "-c", job)
    changes = [int(line) for line in (tmp_path / "changes").read_text().split()]
    assert len(changes) == 14 and max(sum(changes[:end]) for end in range(14)) == 3


def test_local_jobs_inherit_a_lock_and_leave_nothing_holding_it(tmp_path):
    with (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = f"echo held >&{lock.fileno()}; sleep 60 &"
        shell("sv-tools", "run-local", tmp_path / "log", "bash", "-c", job, pass_fds=[lock.fileno()])
    assert (tmp_path / "lock").read_text() == "held\n"
    shell("python", "-c", "import fcntl; fcntl.flock(open('lock'), fcntl.LOCK_EX)", cwd=tmp_path, timeout=10)


def interrupt(runner, ending, tmp_path):
    """Signal a runner while its first job runs and its second waits. The job's child must die."""
    job = f"sleep 100 & echo $! >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; wait"
    run = start(runner, "--max-jobs-run=1", "JOB=1:2", tmp_path / "JOB.log", "sh", "-c", job)
    wait_for((tmp_path / "pid").exists)
    pid = int((tmp_path / "pid").read_text())
    assert is_alive(pid)
    run.send_signal(ending)
    assert "Traceback" not in run.communicate(timeout=30)[1] and run.returncode
    wait_for(lambda: not is_alive(pid), 10)
    if ending != signal.SIGKILL:
        assert last_line(tmp_path / "1.log") == last_line(tmp_path / "2.log") == STOPPED


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_local_jobs_end_with_their_runner(ending, tmp_path):
    interrupt("run-local", ending, tmp_path)


@pytest.fixture(scope="module")
def cluster():
    """The configuration file of a throw-away Slurm cluster with two CPUs."""
    if not (SHARED / "bin/with-slurm").exists() or not shutil.which("slurmctld") or os.geteuid() != 0:
        pytest.skip("needs Slurm's daemons, root, and the script that starts a test cluster")
    with subprocess.Popen(
        [SHARED / "bin/with-slurm", "sh", "-c", "echo $SLURM_CONF; cat; scancel --user=root"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as daemons:
        config = daemons.stdout.readline().strip()
        assert config, "Slurm did not start"
        # By default Slurm leaves batch jobs for up to three seconds, which these tests would spend waiting.
        with Path(config).open("a") as file:
            file.write("SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1\n")
        shell("scontrol", "reconfigure", env=ENV | {"SLURM_CONF": config})
        yield config


@pytest.fixture
def slurm(cluster, monkeypatch):
    """Defaults such as a user might have, under which squeue and scancel find none of our jobs."""
    monkeypatch.setenv("SLURM_CONF", cluster)
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    monkeypatch.setenv("SCANCEL_PARTITION", "other")
    return lambda *words: shell(*words, env=ENV | {"SLURM_CONF": cluster})


def test_slurm_gets_the_options_and_reports_each_ending(slurm, tmp_path):
    job = "echo $SLURM_JOB_NAME $SLURM_JOB_PARTITION $SLURM_MEM_PER_NODE; [ NUMBER = 1 ] || kill -9 $$"
    options = "-p other --mem 3G -J first --no-requeue -p main --mem 500M -Jsecond --contiguous".split()
    said = refused("run-slurm", *options, "NUMBER=1:2", tmp_path / "100%/a.NUMBER.log", "sh", "-c", job)
    assert "1 of 2 jobs failed, first job 2: killed by signal 9" in said
    assert (tmp_path / "100%/a.1.log").read_text().startswith("second main 3072\n")
    assert last_line(tmp_path / "100%/a.1.log") == "# Ended (code 0)"
    assert last_line(tmp_path / "100%/a.2.log").startswith("# Ended (code 137)")

    job = "echo $SLURM_MEM_PER_CPU $OMP_NUM_THREADS; exit 3"
    refused(
        "run-slurm", *"--mem-per-cpu 1G -c 2 --mem 3G --exclusive".split(), tmp_path / "b", "sh", "-c", job
    )
    assert (tmp_path / "b").read_text() == "1536 2\n# Ended (code 3)\n"


def test_a_requeued_job_runs_again_and_a_cancelled_one_fails(slurm, tmp_path):
    job = 'echo $SLURM_ARRAY_JOB_ID"_NUMBER"; [ -n "$SLURM_RESTART_COUNT" ] || sleep 100'
    run = start("run-slurm", "NUMBER=1:2", tmp_path / "NUMBER.log", "sh", "-c", job)
    logs = [tmp_path / "1.log", tmp_path / "2.log"]
    wait_for(lambda: all(log.exists() and log.read_text() for log in logs))
    requeued, cancelled = (log.read_text().strip() for log in logs)
    slurm("scontrol", "requeue", requeued)
    wait_for(lambda: "PENDING" in slurm("squeue", "-h", "-o", "%T"))
    slurm("scancel", cancelled)
    time.sleep(1.1)  # a node refuses to start a job in the second in which it killed it
    slurm("scontrol", "update", f"JobId={requeued}", "StartTime=now")  # not in two minutes
    said = run.communicate(timeout=60)[1]
    assert "1 of 2 jobs failed, first job 2" in said and "CANCELLED" in last_line(logs[1])
    assert logs[0].read_text().splitlines().count(requeued) == 2 and last_line(logs[0]) == "# Ended (code 0)"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("JOB=1000:1001", "below MaxArraySize, which is 1001"),
        ("--mem 900G JOB=1:2", "Memory specification can not be satisfied"),
        ("--nodes 4 JOB=1:2", "can never start (Partition"),
        ("--mem lots JOB=1:2", "needs a size"),
        ("-o elsewhere JOB=1:2", "Leave it out"),
    ],
)
def test_jobs_that_slurm_cannot_run_fail_with_the_cause(slurm, options, cause, tmp_path):
    assert cause in refused("run-slurm", *options.split(), tmp_path / "JOB.log", "true")
    assert [cause in last_line(log) for log in tmp_path.iterdir()] == [True, True]
    assert slurm("squeue", "-h") == ""


def test_a_held_job_says_why_it_waits(slurm, tmp_path, monkeypatch):
    class CancelOnHearing(logging.Handler):
        def emit(self, record):
            heard.append(record.getMessage())
            slurm("scancel", "--user=root")

    heard, logger = [], logging.Logger("runner", logging.INFO)
    logger.addHandler(CancelOnHearing())
    monkeypatch.setattr("sv_tools.runners.slurm.log", logger)
    monkeypatch.setattr("sv_tools.runners.slurm.SECONDS_BEFORE_EXPLAINING", 0)
    assert "CANCELLED" in refused("run-slurm", "--hold", "JOB=1:2", tmp_path / "JOB.log", "true")
    assert len(heard) == 1 and "waiting in the queue (JobHeldUser)" in heard[0]


def test_a_failing_squeue_is_borne_for_a_while(slurm, tmp_path, monkeypatch, caplog):
    broken = write(tmp_path / "bin", squeue=["#!/bin/sh", "echo 'Unable to contact controller' >&2; exit 1"])
    (broken / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken}{os.pathsep}{os.environ['PATH']}")
    sv("run-slurm", tmp_path / "log", "true")
    assert "squeue failed (Unable to contact controller)" in caplog.text
    monkeypatch.setattr("sv_tools.runners.slurm.SECONDS_WITHOUT_SQUEUE", 1)
    assert "squeue has failed for 1 s" in refused("run-slurm", tmp_path / "log", "sleep", "100")
    wait_for(lambda: slurm("squeue", "-h") == "")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_slurm_jobs_end_with_their_runner(slurm, ending, tmp_path):
    interrupt("run-slurm", ending, tmp_path)
    wait_for(lambda: slurm("squeue", "-h") == "")
