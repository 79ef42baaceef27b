"""Ending jobs when their runner ends, even if it is killed outright."""

import os
import subprocess
from types import TracebackType


class Lifeline:
    """A pipe that only this process can write to. It closes on leaving the `with` block, or when the process
    dies in any way, and the shells that watch it then run their commands."""

    def __init__(self) -> None:
        self._read_end, self._write_end = os.pipe()

    def watch(self, commands: str, environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        """The watcher leads a new process group, which Ctrl-C does not reach. Kill it to call it off."""
        return subprocess.Popen(
            ["sh", "-c", f"trap '' HUP INT TERM; read -r _; {commands}"],
            stdin=self._read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            process_group=0,
        )

    def cut(self) -> None:
        if self._write_end >= 0:
            os.close(self._write_end)
            self._write_end = -1

    def __enter__(self) -> Lifeline:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.cut()
        os.close(self._read_end)
