import click

from sv_tools.runners.array import JobArray
from sv_tools.runners.local import run_local


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", metavar="[JOB=1:N] LOG COMMAND...", nargs=-1, type=click.UNPROCESSED)
def main(arguments: tuple[str, ...]) -> None:
    """It honours --num-threads and --max-jobs-run, and ignores other options, such as --mem."""
    run_local(JobArray.parse(arguments))
