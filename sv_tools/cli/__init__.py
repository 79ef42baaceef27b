"""The `sv-tools` executable. A command's module is imported only when it is run."""

import errno
import gc
import importlib
import logging
import signal
import sys

import click

from sv_tools import __version__
from sv_tools.errors import InputError
from sv_tools.memory import keep_freed_memory
from sv_tools.stages.registry import STAGES
from sv_tools.threads import limit_library_threads

_SECTIONS = {
    "Data": {
        "init": "Copy the recipes and configuration to a folder of your own.",
        "prepare-data": "Make a data directory from a folder tree, a manifest or a known corpus.",
        "make-demo-data": "Make a small corpus of synthetic speech.",
        "combine-data": "Join data directories, with every label.",
        "subset-data": "Keep some speakers or sides of a data directory, with every label.",
        "make-evaluation-data": "Join training, enrolment and test sets into one fixed evaluation.",
        "anonymise-data": "Copy a data directory through a simple anonymiser, to try the audit on.",
        "make-audit-data": "Pair original and anonymised data, to enrol on one and test on the other.",
        "degrade-data": "Copy a data directory through codecs, noise, rooms or a typist's tidying.",
        "validate-data": "Check a data directory, and count what it holds.",
    },
    "Stages": dict.fromkeys(STAGES, ""),  # their summaries are their docstrings
    "Looking at results": {
        "eval-det": "Error rates, costs, intervals and plots for score files.",
        "rank-speakers": "Rank the enrolled speakers for each test side, and list the most exposed.",
        "report-audit": "Find an audit's strongest attack, and write its page and audit.json.",
        "export-tables": "Write an experiment's or an audit's tables as CSV and LaTeX.",
        "list-terms": "Print each side's terms with their counts.",
        "copy-feats": "Copy features between Kaldi archives, script files and pipes.",
        "copy-vectors": "Write vectors, weighted and projected, as a Kaldi archive or npz.",
    },
    "Casework": {
        "pack-system": "Make a movable system folder from a validated experiment.",
        "compare": "Weigh a questioned recording against known ones, and store nothing.",
        "enroll": "Add, replace or remove a speaker in a system folder.",
        "list-speakers": "List who is enrolled in a system folder.",
        "verify": "Weigh the claim that a recording or transcript is an enrolled speaker's.",
        "search": "Rank all enrolled speakers for a recording or transcript.",
        "explain": "Show what spoke for and against a claim.",
    },
    "Used by recipes": {
        "lock": "Run a command while holding an experiment folder's lock.",
        "plan": "Write scripts for an experiment's missing or stale steps, in waves of jobs.",
        "run": "Run one job's script.",
        "wait-for": "Wait until an output that another machine made shows on this one.",
        "check-wave": "Show a wave's warnings, and the cause if it failed.",
        "tidy": "Remove the work and results that an experiment's latest run has replaced.",
        "show-results": "Put an experiment's results in place, and print them.",
        "divide-scores": "Give each of several test sets its own score files.",
        "run-local": "A job runner for this machine, in the manner of Kaldi's run.pl.",
        "run-slurm": "A job runner for Slurm, in the manner of Kaldi's slurm.pl.",
    },
}
SUMMARIES = {name: summary for section in _SECTIONS.values() for name, summary in section.items() if summary}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in STAGES:
            from sv_tools.cli.stage import stage_command

            return stage_command(STAGES[cmd_name])
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"sv_tools.cli.{cmd_name.replace('-', '_')}").main
        if not (command.help or "").startswith(SUMMARIES[cmd_name]):
            command.name, command.help = cmd_name, f"{SUMMARIES[cmd_name]}\n\n{command.help or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name, text or STAGES[name].__doc__ or "") for name, text in section.items()]
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                "Out of memory. Ask for more (--mem in --cmd), or use fewer sides or jobs."
            ) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            # numpy reports a short write with no error number.
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)
            if full:
                remedy = "Free some space and run again."
            elif error.errno == errno.EISDIR:
                remedy = "Name a file in its place."
            else:
                remedy = "Check the path and its permissions."
            raise click.ClickException(
                f"{error.filename or ctx.invoked_subcommand}: {error.strerror or error}. {remedy}"
            ) from error


class _Messages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "Warning: " * (record.levelno >= logging.WARNING) + record.getMessage()


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="sv-tools")
def cli() -> None:
    """Speaker verification from words, timing and voice. For a command's options: sv-tools COMMAND --help."""


def main() -> None:
    limit_library_threads()
    handler = logging.StreamHandler()
    handler.setFormatter(_Messages())
    logging.getLogger("sv_tools").addHandler(handler)
    logging.getLogger("sv_tools").setLevel(logging.INFO)
    # Exiting in good order removes partial outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The libraries make a great many lasting objects. Searching those for garbage slows start-up and exit by
    # a fifth.
    gc.set_threshold(200_000)
    keep_freed_memory()
    try:
        cli(prog_name="sv-tools")
    finally:
        gc.freeze()
