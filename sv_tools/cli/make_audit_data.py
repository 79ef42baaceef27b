from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option


@dataclass(frozen=True)
class Options:
    informed: bool = option(False, "Take half of the background from the anonymised speech.")


@command(Options, "PROTOCOL", "ORIGINAL", "ANONYMISED", "DATA")
def main(settings: Options, protocol: Path, original: Path, anonymised: Path, data: Path) -> None:
    """PROTOCOL is make-protocol's output for ORIGINAL. Both directories must have the same side ids."""
    from sv_tools.corpora.audit import make_audit_data

    make_audit_data(protocol, original, anonymised, data, settings.informed)
