from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.cli.enroll import KnownSpeech
from sv_tools.cli.verify import Claiming, show
from sv_tools.options import option


@dataclass(frozen=True)
class Options(KnownSpeech, Claiming):
    cost: tuple[float, ...] | None = option(
        None, "Miss cost, false-alarm cost and the claim's prior probability. Without them, no decision."
    )
    known_channel: str | None = option(None, "As --channel, for the known recordings.")
    known_who: str | None = option(None, "As --who, for the known recordings.")
    known_spans: str = option("", "As --spans, for a known recording.")


@command(Options, "SYSTEM", "KNOWN...", "QUESTIONED")
def main(settings: Options, system: Path, known: tuple[Path, ...], last: Path) -> None:
    """Files that differ only in their ending are one recording, and the last recording is the questioned
    one. --channel, --who and --spans apply to it; --sessions and --leave-out to the known speaker. The exit
    status is 1 if the case is declined."""
    from sv_tools.casework.given import last_recording
    from sv_tools.casework.verifier import Verifier

    verdict = Verifier(system).compare(
        *last_recording([*known, last]),
        cost=settings.cost,
        html=settings.html,
        channel=settings.channel,
        who=settings.who,
        spans=settings.spans,
        known_channel=settings.known_channel,
        known_who=settings.known_who,
        known_spans=settings.known_spans,
        sessions=settings.sessions,
        leave_out=settings.leave_out,
    )
    show(verdict, settings.json)
