"""The command of any stage: sv-tools STAGE [options] INPUTS... OUTPUT."""

import logging
from pathlib import Path
from typing import Any

import click

from sv_tools.cli.command import PATH, command
from sv_tools.stages.catalogue import Stage

log = logging.getLogger(__name__)


def stage_command(stage: Stage) -> click.Command:
    def run(settings: Any, *paths: Any, nj: int = 1, cmd: str = "", **optional: Path | None) -> None:
        from sv_tools.stages.step import Steps, numbered, phone_model

        inputs = {role: path for role, path in optional.items() if path} | dict(
            zip(stage.inputs, paths[:-1], strict=True)
        )
        if stage.many:
            inputs |= numbered(stage.inputs[-1], paths[-2])
            del inputs[stage.inputs[-1]]
        if "phones" in inputs:
            inputs["phones"] = phone_model(str(inputs["phones"]))
        step = Steps().make(stage.name, settings, inputs, paths[-1])
        if step.is_done:
            log.info("%s is up to date.", step.output)
        elif nj > 1 or cmd:
            from sv_tools.jobs.launch import launch

            launch(
                stage.name, {stage.name: [[step]]}, cmd, nj, step.output.resolve().parent / "log", step.output
            )
        else:
            from sv_tools.stages.work import run_alone

            run_alone(step)

    extra = [click.Option([f"--{role}"], type=PATH, help=text) for role, text in stage.optional.items()]
    extra += [
        click.Option(
            ["--nj"], type=click.IntRange(1), default=1, metavar="N", help="Jobs to share the work."
        ),
        click.Option(["--cmd"], default="", help="The job runner; by default sv-tools run-local."),
    ]
    names = [role.upper() for role in stage.inputs]
    names[-1] += "..." * stage.many
    run.__doc__, run.__name__ = stage.summary, stage.name
    return command(stage.options, *names, "OUTPUT", extra=extra)(run)
