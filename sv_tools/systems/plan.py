"""Planning an experiment: every step of every system on every split, and which are still to do."""

import itertools
import json
import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.formats.transcripts import transcript_name
from sv_tools.jobs.locks import is_held
from sv_tools.settings import Evaluation, Fusion, NoOptions
from sv_tools.stages.catalogue import DEPLOYED, STAGES
from sv_tools.stages.step import Step, Steps, Task, numbered
from sv_tools.systems.definition import Line, Stream, System

log = logging.getLogger(__name__)

PHASES = ("shared", "splits", "systems", "fusion", "report")
_FROM_DATA = ("data", "features", "tokens")


def _method(step: Step) -> str:
    recogniser = step.inputs.get("phones")
    return step.summary + (
        f" phones={recogniser.name}" if recogniser and not recogniser.name.startswith("train-units") else ""
    )


class Plan:
    def __init__(self, data: Path, exp: Path) -> None:
        self.data, self.exp, self.work = data, exp, exp / "work"
        self.protocol = store.read_record(exp / "protocol", "protocol").details
        self.steps: dict[Path, tuple[str, Step]] = {}  # by output, each with its phase
        self._maker = Steps(self.protocol.get("structure", {}))

    def add(
        self, phase: str, stage: str, options: Any, inputs: Mapping[str, Path], output: Path | None = None
    ) -> Step:
        step = self._maker.make(stage, options, inputs, output, self.work)
        return self.steps.setdefault(step.output, (phase, step))[1]

    def _needs_recogniser(self, line: Line) -> bool:
        from sv_tools.tokens.patterns import needs_times

        return (
            transcript_name(self.data, needs_times(line.options)) is None and (self.data / "wav.scp").exists()
        )

    def stream(self, system: System, lines: Stream, split: str) -> list[Step]:
        """Each stage takes, for each of its inputs, the latest thing of that kind."""
        latest = dict.fromkeys(_FROM_DATA, self.data) | {"split": self.exp / "protocol/splits" / split}
        steps: list[Step] = []
        lines = [line for line in lines if line.stage != "score" or split != DEPLOYED]
        if lines[0].stage == "count-ngrams" and not lines[0].bound and self._needs_recogniser(lines[0]):
            lines.insert(0, system.recogniser)
        for line in lines:
            stage, known = STAGES[line.stage], latest | dict(line.bound)
            if missing := [role for role in stage.inputs if role not in known]:
                raise InputError(
                    f"In the system '{system.name}', nothing before {line.stage} makes its "
                    f"{missing[0]}. Add that stage, or write {missing[0]}=PATH."
                )
            inputs = {role: known[role] for role in (*stage.optional, *stage.inputs) if role in known}
            fitted = "split" in inputs or any(
                self.steps[path][0] == "splits" for path in inputs.values() if path in self.steps
            )
            steps.append(self.add("splits" if fitted else "shared", line.stage, line.options, inputs))
            latest[stage.makes] = steps[-1].output
        return steps

    def system(self, system: System) -> dict[str, Any]:
        """Plan a system, and return its entry in the experiment's manifest."""
        streams, scores = {}, defaultdict(list)
        for name, lines in system.streams.items():
            by_split = {split: self.stream(system, lines, split) for split in self.protocol["splits"]}
            for split, steps in by_split.items():
                scores[split].append(steps[-1].output)
            streams[name] = {
                "scoring": vars(lines[-1].options),
                "method": [_method(step) for step in next(iter(by_split.values()))],
                "outputs": {split: [step.output.name for step in steps] for split, steps in by_split.items()},
            }
        parts = [
            self.add("systems", "fuse", system.fusion, numbered("scores", own)).output if own[1:] else own[0]
            for split, own in scores.items()
            if split != DEPLOYED
        ]
        output = self.exp / "scores" / f"{system.name}.txt"
        self.add("systems", "pool-scores", NoOptions(), numbered("scores", parts), output)
        return {"streams": streams, "weights": system.fusion.weights, "pooled": [path.name for path in parts]}

    def tasks(self) -> dict[str, list[Task]]:
        """Each phase's stale steps. A split's chain of steps stays in one job, which holds its vectors."""
        tasks: dict[str, list[Task]] = {phase: [] for phase in PHASES}
        awaited: dict[Path, set[str]] = {}
        for phase, step in self.steps.values():
            after = {key for path in step.inputs.values() for key in awaited.get(path, ())}
            awaited[step.output] = after if (done := step.is_done) else after | {step.key}
            if not done:
                own = tasks[phase]
                needed = [task for task in own if phase == "splits" and any(s.key in after for s in task)]
                joined = [*itertools.chain(*needed), replace(step, after=sorted(after))]
                tasks[phase] = [task for task in own if task not in needed] + [joined]
        return tasks


def _plan_results(
    plan: Plan, names: Sequence[str], fuse: bool, fusion: Path | None, evaluation: Evaluation
) -> None:
    scores, protocol = [plan.exp / "scores" / f"{name}.txt" for name in names], plan.exp / "protocol"
    way = (
        {"fusion": fusion}
        if fusion
        else {"protocol": protocol}
        if plan.protocol["counts"]["folds"] > 1
        else {}
    )
    if fuse and (way or len(scores) > 1):
        if not way:
            log.warning(
                "With one split there are no other folds to learn from, so fusion.txt is a plain "
                "mean. Give --fusion to calibrate."
            )
        output = plan.exp / "scores" / ("fusion.txt" if len(scores) > 1 else f"{names[0]}.calibrated.txt")
        scores.append(plan.add("fusion", "fuse", Fusion(), way | numbered("scores", scores), output).output)
    inputs = {"manifest": plan.exp / "plan/methods.json", "protocol": protocol}
    plan.add("report", "report", evaluation, inputs | numbered("scores", scores), plan.exp / "report")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
        path.with_name(f".{path.name}.json").unlink(missing_ok=True)


def _tidy(plan: Plan, used: Iterable[str]) -> None:
    """Remove what killed runs left, and our own outputs that no system of this experiment uses any longer."""
    for folder in (plan.exp, plan.work, plan.exp / "plan", plan.exp / "scores"):
        for partial in folder.glob(".partial-*"):
            if re.fullmatch(r"\.partial-[0-9a-f]{12}", partial.name) and not is_held(partial / "launcher"):
                _remove(partial)
    kept = set(used)
    for path in plan.work.glob("[!.]*"):
        # Recognised words cost hours, so they stay until the user removes them.
        if (
            path.name not in kept
            and not path.name.startswith("word-decode")
            and store.find_record(path)
            and not (path.is_dir() and store.foreign_files(path))
        ):
            _remove(path)


def write_plan(
    data: Path, exp: Path, systems: Sequence[System], fuse: bool, fusion: Path | None, evaluation: Evaluation
) -> None:
    """Write EXP/plan/PHASE.json, each with the steps that are missing or stale."""
    plan, history = Plan(data, exp), exp / "plan/outputs.json"
    entries = {system.name: plan.system(system) for system in systems}
    methods = {
        name: {stream: own["method"] for stream, own in entry["streams"].items()}
        for name, entry in entries.items()
    }
    store.write_file(exp / "plan/methods.json", json.dumps(methods, indent=1))
    _plan_results(plan, list(entries), fuse, fusion, evaluation)
    # Systems of earlier runs keep their work, until they are run again with other settings.
    known = (store.read_json(history) if history.exists() else {}) | entries
    store.write_file(history, json.dumps(known, indent=1))
    streams = [stream for entry in known.values() for stream in entry["streams"].values()]
    _tidy(
        plan,
        [n for s in streams for names in s["outputs"].values() for n in names]
        + [n for entry in known.values() for n in entry["pooled"]],
    )
    stale = 0
    for phase, tasks in plan.tasks().items():
        stale += sum(map(len, tasks))
        store.write_file(
            exp / f"plan/{phase}.json", json.dumps([[step.as_json() for step in task] for task in tasks])
        )
    log.info("%d of %d steps to do", stale, len(plan.steps))


def read_phase(exp: Path, phase: str) -> list[Task]:
    return [[Step.from_json(step) for step in task] for task in store.read_json(exp / f"plan/{phase}.json")]
