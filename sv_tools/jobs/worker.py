"""One job of an array. Jobs take tasks as their inputs appear, and meanwhile help with the steps running."""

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
from sv_tools.stages.step import Step, Task, done_mark
from sv_tools.stages.work import Memory, Work, produce, run_step, with_progress

log = logging.getLogger(__name__)


def _stop_with_launcher(run: Path) -> None:
    """Whatever started the job, it ends once the launcher has gone or another job has failed."""
    while is_held(run / "launcher") and not (run / "stop").exists():
        time.sleep(0.2)
    os._exit(0)


class _Job:
    def __init__(self, run: Path, number: int, tasks: list[Task], alone: bool) -> None:
        self._run, self._number, self._tasks, self._alone = run, number, tasks, alone
        self._memory = Memory()
        self._first_seen: dict[str, float] = {}
        marks = {step.key: done_mark(step) for task in tasks for step in task}
        self._needs = [
            {marks[key] for step in task for key in step.after if key in marks} - set(map(done_mark, task))
            for task in tasks
        ]

    def _run_step(self, step: Step) -> None:
        began, scratch = time.monotonic(), self._run / step.key
        log.info("%s", step.command)
        (scratch if step.stage.makes_file else scratch / "output").mkdir(parents=True, exist_ok=True)
        shared = step.stage.sharing and not self._alone
        run_step(step, scratch, self._memory, Team(scratch) if shared else with_progress)
        (self._run / done_mark(step)).touch()
        shutil.rmtree(scratch, ignore_errors=True)
        log.info("%s took %.1f s", step.name, time.monotonic() - began)

    def _take(self, number: int) -> bool:
        # The claim is made under the lock, so the launcher knows that a claim with no lock is a failure.
        claim = self._run / f"task-{number}.job"
        with locked(claim.with_suffix(".lock"), wait=False) as got:
            if not got or claim.exists():
                return False
            claim.write_text(str(self._number))
            if not any("vectors" in step.inputs for step in self._tasks[number]):
                self._memory = Memory()
            for step in self._tasks[number]:
                self._run_step(step)
        return True

    def _help(self, step: Step) -> bool:
        scratch, sharing, now = self._run / step.key, step.stage.sharing, time.monotonic()
        assert sharing is not None
        if not (scratch / ("1-0.lock" if sharing.join_after else "")).exists():
            return False
        if now - self._first_seen.setdefault(step.key, now) < sharing.join_after:
            return False
        self._first_seen[step.key] = math.inf
        # The step's owner tells its story; the launcher merges repeated warnings.
        logging.disable(logging.INFO)
        # The owner meets any real fault too, when it takes over the piece; here it may only have finished.
        with contextlib.suppress(Exception):
            produce(Work(step, scratch / "output", Team(scratch, sharing.last_map), self._memory))
        logging.disable(logging.NOTSET)
        log.info("helped with %s", step.name)
        return True

    def work(self) -> None:
        idle_since = time.monotonic()
        while True:
            names = {path.name for path in self._run.iterdir()}
            free = [number for number in range(len(self._tasks)) if f"task-{number}.job" not in names]
            shared = [
                step
                for task in self._tasks
                for step in task
                if step.stage.sharing and done_mark(step) not in names
            ]
            if not free and not shared:
                return
            if any(self._needs[number] <= names and self._take(number) for number in free) or any(
                step.key in names and self._help(step) for step in shared
            ):
                idle_since = time.monotonic()
            else:  # long waits ask less often, to spare a shared file system
                time.sleep(min(0.01 + (time.monotonic() - idle_since) / 50, 2))


def run_job(run: Path, job: int) -> None:
    if not is_held(run / "launcher"):
        log.info("Nothing to do: the launcher has gone, or file locks do not reach this machine.")
        return
    threading.Thread(target=_stop_with_launcher, args=[run], daemon=True).start()
    plan = store.read_json(run / "plan.json")
    os.chdir(plan["directory"])
    tasks = [[Step.from_json(step) for step in task] for task in plan["tasks"]]
    _Job(run, job, tasks, plan["jobs"] == 1).work()
