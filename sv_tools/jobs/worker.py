"""One job of an array. Jobs take tasks as they come free, then help with the steps still running."""

import contextlib
import logging
import math
import os
import shutil
import threading
import time
from pathlib import Path

from sv_tools.formats import store
from sv_tools.jobs.locks import is_held, locked
from sv_tools.jobs.team import Team
from sv_tools.stages.step import Step
from sv_tools.stages.work import Memory, Work, produce, run_step, with_progress

log = logging.getLogger(__name__)

Task = list[Step]  # steps that one job runs in order, keeping what it has read


def _stop_with_launcher(run: Path) -> None:
    """Whatever started the job, it ends once the launcher has gone or another job has failed."""
    while is_held(run / "launcher") and not (run / "stop").exists():
        time.sleep(0.2)
    os._exit(0)


def _run_task(run: Path, task: Task, memory: Memory, alone: bool) -> None:
    for step in task:
        began, scratch = time.monotonic(), run / step.fingerprint
        log.info("%s", step.command)
        (scratch if step.stage.makes_file else scratch / "output").mkdir(parents=True, exist_ok=True)
        shared = not alone and step.stage.join_after is not None
        run_step(step, scratch, memory, Team(scratch) if shared else with_progress)
        (run / f"{step.fingerprint}.done").touch()
        shutil.rmtree(scratch, ignore_errors=True)
        log.info("%s took %.1f s", step.name, time.monotonic() - began)


def _take(run: Path, number: int, task: Task, job: int, memory: Memory, alone: bool) -> None:
    try:
        (run / f"task-{number}.claim").mkdir()
    except FileExistsError:
        return
    with locked(run / f"task-{number}.lock", wait=True):
        (run / f"task-{number}.job").write_text(str(job))
        _run_task(run, task, memory, alone)


def _help(run: Path, step: Step, memory: Memory) -> None:
    scratch = run / step.fingerprint
    logging.disable(logging.INFO)  # the step's owner tells its story; the launcher merges repeated warnings
    # The owner meets any real fault too, when it takes over the piece; here it may only have finished first.
    with contextlib.suppress(Exception):
        produce(Work(step, scratch / "output", Team(scratch, leaves_early=step.stage.maps_once), memory))
    logging.disable(logging.NOTSET)
    log.info("helped with %s", step.name)


def run_job(run: Path, job: int) -> None:
    threading.Thread(target=_stop_with_launcher, args=[run], daemon=True).start()
    if not is_held(run / "launcher"):
        log.info("Nothing to do: the launcher has gone, or file locks do not reach this machine.")
        return
    plan = store.read_json(run / "plan.json")
    os.chdir(plan["directory"])
    tasks, memory = [[Step.from_json(step) for step in task] for task in plan["tasks"]], Memory()
    for number, task in enumerate(tasks):
        _take(run, number, task, job, memory, plan["jobs"] == 1)
    first_seen: dict[str, float] = {}
    while True:
        time.sleep(0.03)
        running = [task for number, task in enumerate(tasks) if is_held(run / f"task-{number}.lock")]
        steps = [step for task in running for step in task if step.stage.join_after is not None]
        if not steps:
            return
        for step in steps:
            if (run / step.fingerprint / ("1-0.lock" if step.stage.join_after else "")).exists():
                waited = time.monotonic() - first_seen.setdefault(step.fingerprint, time.monotonic())
                if waited >= (step.stage.join_after or 0):
                    _help(run, step, memory)
                    first_seen[step.fingerprint] = math.inf
