from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.errors import InputError


def _paths(values: tuple[str, ...]) -> list[Path]:
    """An option may be repeated, or may list several paths with spaces between them."""
    return [Path(name) for value in values for name in ([value] if Path(value).exists() else value.split())]


@click.command()
@click.option("--train", type=PATH, required=True, metavar="DATA", help="The background.")
@click.option("--adapt", type=PATH, metavar="DATA", help="Unlabelled sides like the test's, of other people.")
@click.option(
    "--enroll", multiple=True, metavar="DATA", help="One, or one for each test set.  [default: TEST]"
)
@click.option("--test", multiple=True, required=True, metavar="DATA", help="One or more test sets.")
@click.option(
    "--trials", multiple=True, metavar="FILE", help="One for each test set.  [default: TEST/trials]"
)
@click.option("--dev", type=PATH, metavar="DATA", help="A development test set, to calibrate on.")
@click.option("--dev-enroll", type=PATH, metavar="DATA", help="Its enrolment set.  [default: DEV]")
@click.option("--dev-trials", type=PATH, metavar="FILE", help="Its trials.  [default: DEV/trials]")
@click.option(
    "--file-sessions",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=False,
    help="State that each file is a session of its own, where there is no side2session.",
)
@click.argument("output", type=PATH)
def main(
    train: Path,
    adapt: Path | None,
    enroll: tuple[str, ...],
    test: tuple[str, ...],
    trials: tuple[str, ...],
    dev: Path | None,
    dev_enroll: Path | None,
    dev_trials: Path | None,
    file_sessions: bool,
    output: Path,
) -> None:
    """OUTPUT is a data directory with protocol/enroll, trials and background. Where no trials are listed,
    each enrolled speaker meets each test side. An id that is taken gets a prefix, such as enroll- or
    train-."""
    from sv_tools.corpora.evaluation import make_evaluation_data
    from sv_tools.corpora.trial_sets import read_trial_set
    from sv_tools.formats.datadir import read_data_dir

    tests, lists = _paths(test), _paths(trials)
    tests *= len(lists) if len(tests) == 1 and lists else 1
    enrolments = _paths(enroll) or tests
    enrolments = enrolments * len(tests) if len(enrolments) == 1 else enrolments
    if not tests or len(enrolments) != len(tests) or len(lists) not in (0, len(tests)):
        raise InputError(
            f"There are {len(tests)} test sets, {len(_paths(enroll))} enrolment sets and {len(lists)} lists "
            "of trials. Give one --enroll for all test sets or one for each, and one --trials for each or "
            "none."
        )
    if (dev_enroll or dev_trials) and not dev:
        raise InputError("--dev-enroll and --dev-trials need --dev, the development set's test data.")
    sets = [
        read_trial_set(enrolments[at], path, lists[at] if lists else None, file_sessions)
        for at, path in enumerate(tests)
    ]
    development = read_trial_set(dev_enroll or dev, dev, dev_trials, file_sessions) if dev else None
    make_evaluation_data(
        read_data_dir(train), read_data_dir(adapt) if adapt else None, sets, development, output
    )
