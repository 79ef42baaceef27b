from sv_tools.cli.runner import runner_command
from sv_tools.runners.array import JobArray
from sv_tools.runners.local import run_local


@runner_command
def main(array: JobArray) -> None:
    """It honours --num-threads and --max-jobs-run, and ignores other options, such as --mem."""
    run_local(array)
