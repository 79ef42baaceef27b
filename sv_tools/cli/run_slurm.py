from sv_tools.cli.runner import runner_command
from sv_tools.runners.array import JobArray
from sv_tools.runners.slurm import run_slurm


@runner_command
def main(array: JobArray) -> None:
    """It honours --num-threads and --max-jobs-run, and passes other options, such as --time or -p, to sbatch.
    Of a repeated option the last counts, but of --mem the largest."""
    run_slurm(array)
