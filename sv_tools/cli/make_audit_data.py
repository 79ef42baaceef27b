from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.corpora.attackers import ATTACKERS, BASELINE
from sv_tools.errors import InputError
from sv_tools.options import option


@dataclass(frozen=True)
class Options:
    attackers: str = option("", f"Some of {', '.join(ATTACKERS)}; by default all.")


@command(Options, "PROTOCOL", "ORIGINAL", "ANONYMISED", "EXP")
def main(settings: Options, protocol: Path, original: Path, anonymised: Path, exp: Path) -> None:
    """PROTOCOL is make-protocol's output for ORIGINAL. Both directories must have the same side ids.
    Each attacker gets EXP/ATTACKER/data. EXP/plan/attackers lists them, and EXP/plan/systems
    names the systems that suit the data."""
    from sv_tools.corpora.audit import make_audit_data

    wanted = set(settings.attackers.replace(",", " ").split() or ATTACKERS)
    if wanted - ATTACKERS.keys() or wanted == {BASELINE}:
        raise InputError(
            f"--attackers is '{settings.attackers}'. Name at least one of "
            f"{', '.join(name for name in ATTACKERS if name != BASELINE)}, and perhaps {BASELINE}."
        )
    attackers = [attacker for name, attacker in ATTACKERS.items() if name in wanted]
    make_audit_data(protocol, original, anonymised, exp, attackers)
