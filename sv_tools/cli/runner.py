"""Commands that take Kaldi's arguments for a job runner."""

from collections.abc import Callable

import click

from sv_tools.runners.array import JobArray


class _RunnerCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The options belong to the scheduler. Left to itself, click would find its -h in -pshort.
        wants_help = bool(args) and args[0] in ctx.help_option_names
        return super().parse_args(ctx, args if wants_help else ["--", *args])


def runner_command(function: Callable[[JobArray], None]) -> click.Command:
    return _RunnerCommand(
        function.__name__,
        callback=lambda arguments: function(JobArray.parse(arguments)),
        params=[click.Argument(["arguments"], metavar="[JOB=1:N] LOG COMMAND...", nargs=-1)],
        help=function.__doc__,
    )
