"""How a wave's jobs ended: their warnings, the cause of a failure, and outputs that show late."""

import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import store

log = logging.getLogger(__name__)

LATE_SECONDS = 60.0  # that a shared file system may take to show a file, as Kaldi's queue.pl allows
EXPECTED = "expected.json"  # in a wave's folder: its number of jobs, and its outputs' fingerprints
FINISHED = "The script is finished."


def comes_true(condition: Callable[[], bool]) -> bool:
    deadline, pause = time.monotonic() + LATE_SECONDS, 0.05
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(2 * pause, 3))
    return True


def wait_for(output: Path, fingerprint: str) -> None:
    def is_there() -> bool:
        list(output.parent.glob("*"))  # listing a folder makes NFS look at it afresh
        record = store.find_record(output)
        return record is not None and record.fingerprint == fingerprint

    if not comes_true(is_there):
        raise InputError(
            f"{output} is not as planned. An input changed during the run, or the machines do not share this "
            "folder. Run again."
        )


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def _causes(job: int, path: Path) -> list[str]:
    lines = _lines(path)
    endings = [line for line in lines if line.startswith(("# Ended", "# Finished"))]
    said = [line for line in lines if line.strip() and not line.startswith(("#", "sv-tools "))]
    causes = [line for line in said if line.startswith("Error: ")] or said[-7:]
    if causes and causes[0].startswith("Error: "):
        return causes
    if not endings:  # Kaldi's runners keep what the scheduler said apart
        scheduler = _lines(path.parent.parent / "q" / path.name.replace(f".{job}.", "."))[-2:]
        return [
            *causes,
            *scheduler,
            "It left no exit status: it never started, was cancelled, ran out of time or lost its machine.",
        ]
    if re.search(r"(status|code) 137", endings[-1]) and "memory" not in endings[-1]:
        return [*causes, "It was killed, perhaps for want of memory."]
    return [*causes, endings[-1]]


def _failure(failed: Mapping[int, Path]) -> InputError:
    """Every job's cause is given, so that all the bad recordings of a corpus are named at once."""
    job, path = next(iter(failed.items()))
    commands = [line.split()[1] for line in _lines(path) if line.startswith("sv-tools ")]
    during = f" in {commands[-1]}" if commands else ""
    others = f", as did {len(failed) - 1} more" if len(failed) > 1 else ""
    causes = dict.fromkeys(cause for job, path in failed.items() for cause in _causes(job, path))
    return InputError(f"Job {job} failed{during}{others}. Its log is {path}:\n  " + "\n  ".join(causes))


def check_jobs(logs: Sequence[Path], status: int) -> None:
    """Pass on the jobs' warnings, and raise an error if any failed. `status` is the runner's."""

    def has_ended(path: Path) -> bool:
        return any(line == FINISHED or line.startswith("Error: ") for line in _lines(path))

    if not status:
        comes_true(lambda: all(map(has_ended, logs)))
    for warning in dict.fromkeys(
        line for path in logs for line in _lines(path) if line.startswith("Warning: ")
    ):
        log.warning("%s", warning.removeprefix("Warning: "))
    if failed := {job: path for job, path in enumerate(logs, 1) if FINISHED not in _lines(path)}:
        raise _failure(failed)
    if status:
        raise InputError(f"The jobs finished, but their runner failed with status {status}. Run again.")
