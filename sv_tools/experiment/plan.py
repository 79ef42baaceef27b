"""Planning an experiment: every step of every system on every split, and which are still to do."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from sv_tools import options
from sv_tools.errors import InputError
from sv_tools.experiment.definition import Line, Stream, System
from sv_tools.experiment.manifest import PLANNED, StreamEntry, SystemEntry
from sv_tools.experiment.scripts import write_waves
from sv_tools.experiment.waves import Pending, Phase, waves_of
from sv_tools.formats import store
from sv_tools.formats.protocol_names import DEVELOPMENT_TRIALS
from sv_tools.formats.transcripts import transcript_name
from sv_tools.stages.contract import CorpusSize, Stage
from sv_tools.stages.count_ngrams import CountNgrams
from sv_tools.stages.fuse import Fuse
from sv_tools.stages.make_protocol import DEPLOYED, DEVELOPMENT
from sv_tools.stages.pool_scores import PoolScores
from sv_tools.stages.report import Report
from sv_tools.stages.score import Score
from sv_tools.stages.step import Step, Steps, numbered
from sv_tools.stages.train_fusion import TrainFusion

log = logging.getLogger(__name__)

_FROM_DATA = ("data", "features", "tokens")


def _method(step: Step) -> str:
    recogniser = step.inputs.get("phones")
    if recogniser and not recogniser.name.startswith("train-units"):
        return f"{step.summary} phones={recogniser.name}"
    return step.summary


class Plan:
    def __init__(self, data: Path, exp: Path) -> None:
        self.data, self.exp = data, exp
        self.protocol = store.read_record(exp / "protocol", "protocol")
        self.splits: list[str] = self.protocol.details["splits"]
        self.steps: dict[Path, Step] = {}  # by output, each after those that it needs
        self.phases: dict[Path, Phase] = {}
        self.systems: dict[str, SystemEntry] = {}
        self._maker = Steps(self.protocol.details.get("structure", {}))

    @property
    def size(self) -> CorpusSize:
        counts, transcripts = (
            self.protocol.details["counts"],
            (self.data / name for name in ("text", "words.ctm")),
        )
        return CorpusSize(
            sides=counts["sides"],
            models=counts["models"] // counts["folds"],
            trials=counts["target trials"] + counts["non-target trials"],
            transcript_bytes=max((path.stat().st_size for path in transcripts if path.exists()), default=0),
        )

    def _add(
        self, phase: Phase, stage: Stage, inputs: Mapping[str, Path], output: Path | None = None
    ) -> Step:
        step = self._maker.make(stage, inputs, output, self.exp / "work")
        self.phases.setdefault(step.output, phase)
        return self.steps.setdefault(step.output, step)

    def _needs_recogniser(self, line: Line) -> bool:
        if not isinstance(line.stage, CountNgrams) or line.bound:
            return False
        return transcript_name(self.data, line.stage.needs_times) is None and (self.data / "wav.scp").exists()

    def _add_stream(self, system: System, lines: Stream, split: str) -> list[Step]:
        """Each stage takes, for each of its inputs, the latest thing of that kind."""
        latest = dict.fromkeys(_FROM_DATA, self.data) | {"split": self.exp / "protocol/splits" / split}
        lines = [line for line in lines if split != DEPLOYED or not isinstance(line.stage, Score)]
        steps = []
        for line in [system.recogniser, *lines] if self._needs_recogniser(lines[0]) else lines:
            stage = line.stage.deployable() if DEPLOYED in self.splits else line.stage
            known = latest | dict(line.bound)
            if missing := [role for role in stage.inputs if role not in known]:
                raise InputError(
                    f"In the system '{system.name}', nothing before {stage.name} makes its "
                    f"{missing[0]}. Add that stage, or write {missing[0]}=PATH."
                )
            optional = [role for role in stage.optional_inputs if role in known and stage.takes(role)]
            inputs = {role: known[role] for role in (*optional, *stage.inputs)}
            is_fitted = "split" in inputs or Phase.SPLITS in map(self.phases.get, inputs.values())
            steps.append(self._add(Phase.SPLITS if is_fitted else Phase.FRONT_ENDS, stage, inputs))
            latest[stage.output_kind] = steps[-1].output
        return steps

    def add_system(self, system: System) -> None:
        streams: dict[str, StreamEntry] = {}
        scores = defaultdict(list)
        for name, lines in system.streams.items():
            by_split = {split: self._add_stream(system, lines, split) for split in self.splits}
            for split, steps in by_split.items():
                scores[split].append(steps[-1].output)
            streams[name] = {
                "scoring": options.as_json(lines[-1].stage),
                "method": [_method(step) for step in by_split[self.splits[0]]],
                "outputs": {split: [step.output.name for step in steps] for split, steps in by_split.items()},
            }
        scores.pop(DEPLOYED, None)
        parts = {
            split: paths[0]
            if len(paths) == 1
            else self._add(Phase.POOLING, system.fusion, numbered("scores", paths)).output
            for split, paths in scores.items()
        }
        pooled = defaultdict(list)
        for split, path in parts.items():
            pooled[f"scores/{DEVELOPMENT}" if split.startswith(DEVELOPMENT) else "scores"].append(path)
        for folder, paths in pooled.items():
            output = self.exp / folder / f"{system.name}.txt"
            self._add(Phase.POOLING, PoolScores(), numbered("scores", paths), output)
        self.systems[system.name] = {
            "streams": streams,
            "weights": list(system.fusion.weights),
            "size_powers": list(system.fusion.size_powers),
            "pooled": [path.name for path in parts.values()],
        }

    def add_fusion(self, saved: Path | None) -> None:
        scores = [self.exp / "scores" / f"{name}.txt" for name in self.systems]
        fuse = Fuse()
        if (development := self.exp / "protocol" / DEVELOPMENT_TRIALS).exists():
            if saved:
                raise InputError("A development set and --fusion would each calibrate. Give only one.")
            inputs = numbered("scores", (path.parent / DEVELOPMENT / path.name for path in scores))
            saved = self.exp / "fusion"
            self._add(Phase.FUSION, TrainFusion(), {"trials": development} | inputs, saved)
            # How a calibration fares on other data is what this experiment measures.
            fuse = Fuse(allow_mismatch=True)
        if saved is None and self.protocol.details["counts"]["folds"] == 1:
            log.info(
                "With one split there are no other folds to calibrate on. To calibrate or fuse, give a "
                "development set or --fusion."
            )
            return
        way = {"fusion": saved} if saved else {"protocol": self.exp / "protocol"}
        output = scores[0].with_name("fusion.txt" if len(scores) > 1 else f"{scores[0].stem}.calibrated.txt")
        self._add(Phase.FUSION, fuse, way | numbered("scores", scores), output)

    def add_report(self, report: Report) -> None:
        methods = {
            name: {stream: entry["method"] for stream, entry in system["streams"].items()}
            for name, system in self.systems.items()
        }
        store.write_file(self.exp / "plan/methods.json", json.dumps(methods, indent=1))
        scores = [output for output in self.steps if output.parent == self.exp / "scores"]
        inputs = {"manifest": self.exp / "plan/methods.json", "protocol": self.exp / "protocol"}
        self._add(Phase.REPORT, report, inputs | numbered("scores", scores), self.exp / "report")

    def _pending(self) -> dict[Path, Pending]:
        """The missing or stale steps. Each needs those before it, also by way of finished ones."""
        pending: dict[Path, Pending] = {}
        awaited: dict[Path, frozenset[Path]] = {}
        for output, step in self.steps.items():
            needs = awaited[output] = frozenset().union(
                *(awaited.get(path, ()) for path in step.inputs.values())
            )
            if not step.is_done:
                pending[output] = Pending(step, self.phases[output], needs)
                awaited[output] = needs | {output}
        return pending

    def write(self, first_stage: int, last_stage: int, jobs: int) -> None:
        """Write the scripts for the stale steps of these stages, and what the experiment will then hold."""
        pending = self._pending()
        chosen = [step for step in pending.values() if first_stage <= step.phase <= last_stage]
        skipped = [
            pending[path] for step in chosen for path in step.needs if pending[path].phase < first_stage
        ]
        if skipped:
            earliest = min(skipped, key=lambda step: step.phase)
            raise InputError(
                f"--stage {first_stage} needs {earliest.step.stage.name}, of stage {earliest.phase.value}, "
                "which has not "
                f"been run with these data and settings. Give --stage {earliest.phase.value}, or restore "
                "what has changed."
            )
        log.info("%d of %d steps to do", len(pending), len(self.steps))
        results = {str(path.relative_to(self.exp)): step.fingerprint for path, step in self.steps.items()}
        store.write_file(self.exp / PLANNED, json.dumps({"systems": self.systems, "fingerprints": results}))
        write_waves(self.exp, waves_of(chosen, jobs, self.size), self.protocol.fingerprint, self.steps)


def make_plan(
    data: Path, exp: Path, systems: Sequence[System], fuse: bool, fusion: Path | None, report: Report
) -> Plan:
    plan = Plan(data, exp)
    for system in systems:
        plan.add_system(system)
    if fuse:
        plan.add_fusion(fusion)
    plan.add_report(report)
    return plan
