"""Arranging steps in waves of jobs. A wave starts when the one before it has ended, so no job waits for
another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from sv_tools.stages.contract import CorpusSize
from sv_tools.stages.step import Step

_IDLE_TIME_ALLOWED = 1.25  # the longest job over the mean, beyond which steps are cut into shards
_MOST_THREADS = 2  # that a job asks for


class Phase(IntEnum):
    """Numbered as the recipe's --stage."""

    FRONT_ENDS = 2
    SPLITS = 3
    POOLING = 4
    FUSION = 5
    REPORT = 6


@dataclass(frozen=True, eq=False)
class Pending:
    step: Step
    phase: Phase
    needs: frozenset[Path]  # the outputs of all the pending steps that must come first


@dataclass(frozen=True)
class Command:
    step: Step
    share: str = ""  # as JOB/JOBS, where it computes only some of the step's shards


@dataclass
class Wave:
    phase: Phase
    jobs: list[list[Command]] = field(default_factory=list)
    threads: int = 1

    def gigabytes(self, size: CorpusSize) -> int:
        return math.ceil(max(command.step.stage.gigabytes(size) for job in self.jobs for command in job))


class _Scheduler:
    def __init__(self, steps: Sequence[Pending], jobs: int, size: CorpusSize) -> None:
        self._left, self._jobs, self._size = list(steps), jobs, size
        self._sharded: set[Pending] = set()  # whose shards an earlier wave computes

    def _effort(self, chain: Sequence[Pending]) -> float:
        return sum(pending.step.stage.effort for pending in chain if pending not in self._sharded) + 0.01

    def _dealt(self, steps: Sequence[Pending]) -> list[list[Pending]]:
        """Steps that need one another go to one job, which then holds their vectors and Gram matrix."""
        chains = _chains(steps)
        jobs: list[list[Pending]] = [[] for _ in range(min(self._jobs, len(chains)))]
        efforts = [0.0] * len(jobs)
        for chain in sorted(chains, key=self._effort, reverse=True):
            idlest = efforts.index(min(efforts))
            jobs[idlest] += sorted(chain, key=self._left.index)
            efforts[idlest] += self._effort(chain)
        return jobs

    def _is_even(self, jobs: Sequence[Sequence[Pending]]) -> bool:
        efforts = list(map(self._effort, jobs))
        return max(efforts) <= _IDLE_TIME_ALLOWED * sum(efforts) / self._jobs

    def _whole_steps(self, phase: Phase, jobs: list[list[Pending]]) -> Wave:
        """Scores are combined by the job that made them, where that is one job, which saves a wave."""
        self._left = [pending for pending in self._left if not any(pending in job for job in jobs)]
        last_phase = {Phase.FRONT_ENDS: Phase.FRONT_ENDS, Phase.SPLITS: Phase.POOLING}.get(
            phase, Phase.REPORT
        )
        made = [{pending.step.output for pending in job} for job in jobs]
        outstanding = {pending.step.output for pending in self._left}.union(*made)
        for pending in [pending for pending in self._left if Phase.POOLING <= pending.phase <= last_phase]:
            for job, outputs in zip(jobs, made, strict=True):
                if (
                    pending.needs & outputs
                    and pending.needs & outstanding <= outputs
                    and not self._divisible(pending)
                ):
                    job.append(pending)
                    outputs.add(pending.step.output)
                    self._left.remove(pending)
        # Calibration and the report hold all the trials at once, so a second thread suits them better than a
        # job.
        uses_threads = phase >= Phase.POOLING or any(
            pending.step.stage.threaded and self._divisible(pending) for pending in jobs[0]
        )
        threads = min(self._jobs, _MOST_THREADS) if len(jobs) == 1 and uses_threads else 1
        return Wave(phase, [[Command(pending.step) for pending in job] for job in jobs], threads)

    def _divisible(self, pending: Pending) -> bool:
        return pending not in self._sharded and min(self._jobs, pending.step.stage.most_jobs(self._size)) > 1

    def _threads_suffice(self, jobs: Sequence[Sequence[Pending]]) -> bool:
        """Whether one job's threads can stand in for all the jobs, which spares their start-up and a wave."""
        divisible = filter(self._divisible, jobs[0])
        are_threaded = all(pending.step.stage.threaded for pending in divisible)
        return len(jobs) == 1 and self._jobs <= _MOST_THREADS and are_threaded

    def _shards(self, phase: Phase, steps: Sequence[Pending]) -> Wave:
        """Each step is spread over its part of the jobs."""
        self._sharded.update(steps)
        jobs: list[list[Command]] = [[] for _ in range(self._jobs)]
        turn = 0
        for pending in steps:
            count = min(
                self._jobs // math.gcd(self._jobs, len(steps)), pending.step.stage.most_jobs(self._size)
            )
            for share in range(1, count + 1):
                jobs[turn % self._jobs].append(Command(pending.step, f"{share}/{count}"))
                turn += 1
        return Wave(phase, [job for job in jobs if job])

    def _next_wave(self) -> Wave:
        phase = min(pending.phase for pending in self._left)
        steps = [pending for pending in self._left if pending.phase == phase]
        divisible = {pending.step.output for pending in steps if self._divisible(pending)}
        jobs = self._dealt(steps)
        if self._is_even(jobs) or not divisible or self._threads_suffice(jobs):
            return self._whole_steps(phase, jobs)
        outputs = {pending.step.output for pending in steps}
        ready = [pending for pending in steps if not pending.needs & outputs]
        if all(pending.step.output in divisible for pending in ready):
            return self._shards(phase, ready)
        before = [pending for pending in steps if not divisible & {pending.step.output, *pending.needs}]
        return self._whole_steps(phase, self._dealt(before))

    def waves(self) -> list[Wave]:
        waves = []
        while self._left:
            waves.append(self._next_wave())
        return waves


def _chains(steps: Sequence[Pending]) -> list[list[Pending]]:
    """The groups of steps that need one another. Each step comes after those that it needs."""
    chains: list[list[Pending]] = []
    for pending in steps:
        needed = [chain for chain in chains if any(member.step.output in pending.needs for member in chain)]
        chains = [chain for chain in chains if chain not in needed]
        chains.append([*(member for chain in needed for member in chain), pending])
    return chains


def waves_of(steps: Sequence[Pending], jobs: int, size: CorpusSize) -> list[tuple[Wave, int]]:
    """Each wave, with the gigabytes that one of its jobs needs."""
    return [(wave, wave.gigabytes(size)) for wave in _Scheduler(steps, jobs, size).waves()]
