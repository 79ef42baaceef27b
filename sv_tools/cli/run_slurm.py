import click

from sv_tools.runners.array import JobArray
from sv_tools.runners.slurm import run_slurm


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", metavar="[JOB=1:N] LOG COMMAND...", nargs=-1, type=click.UNPROCESSED)
def main(arguments: tuple[str, ...]) -> None:
    """It honours --num-threads and --max-jobs-run, and passes other options, such as --mem or --time, to
    sbatch."""
    run_slurm(JobArray.parse(arguments))
