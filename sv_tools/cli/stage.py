"""The command of any stage: sv-tools STAGE [options] INPUTS... OUTPUT."""

import logging
import re
import sys
from pathlib import Path
from typing import Any

import click

from sv_tools.cli.command import PATH, command
from sv_tools.errors import InputError
from sv_tools.stages.contract import CorpusSize, Stage
from sv_tools.stages.step import Step, Steps, numbered, phone_model

log = logging.getLogger(__name__)

_ANY_SIZE = CorpusSize(sides=sys.maxsize, models=sys.maxsize, trials=sys.maxsize, transcript_bytes=0)


def _step(stage: Stage, paths: tuple[Any, ...], optional: dict[str, Path | None]) -> Step:
    *given, output = paths
    inputs: dict[str, Any] = {role: path for role, path in optional.items() if path} | dict(
        zip(stage.inputs, given, strict=True)
    )
    if stage.takes_many:
        inputs |= numbered(stage.inputs[-1], inputs.pop(stage.inputs[-1]))
    if "phones" in inputs:
        inputs["phones"] = phone_model(str(inputs["phones"]))
    return Steps().make(stage, inputs, output)


def _run(stage: Stage, *paths: Any, nj: int, cmd: str, share: str | None, **optional: Path | None) -> None:
    step = _step(stage, paths, optional)
    if step.is_done:
        log.info("%s is up to date.", step.output)
        return
    jobs = min(nj, stage.most_jobs(_ANY_SIZE))
    if share is None and (cmd or jobs > 1):
        from sv_tools.experiment.submission import submit

        submit(step, cmd, jobs)
        if step.is_done:
            return
    from sv_tools.stages.running import run_step
    from sv_tools.stages.shards import Share

    if share is not None:
        found = re.fullmatch(r"(\d+)/(\d+)", share)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"--share is '{share}', but it needs a job and the number of jobs, as in 2/8.")
        run_step(step, Share(int(found[1]), int(found[2])))
    else:
        run_step(step)


def stage_command(stage: type[Stage]) -> click.Command:
    extra = [
        click.Option([f"--{role}"], type=PATH, help=text) for role, text in stage.optional_inputs.items()
    ]
    extra += [
        click.Option(
            ["--nj"], type=click.IntRange(1), default=1, metavar="N", help="Jobs to share the work."
        ),
        click.Option(["--cmd"], default="", help="The job runner; by default sv-tools run-local."),
        click.Option(
            ["--share"], metavar="J/N", help="Compute only job J's shards. A run without it merges them."
        ),
    ]
    arguments = [role.upper() for role in stage.inputs]
    if stage.takes_many:
        arguments[-1] += "..."
    built = command(stage, *arguments, "OUTPUT", extra=extra)(_run)
    built.name, built.help = stage.name, stage.__doc__
    return built
