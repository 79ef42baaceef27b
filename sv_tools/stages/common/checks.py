"""Checks and warnings that several stages make of their inputs."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.stages.contract import Chain

log = logging.getLogger(__name__)


def require_same_chain(expected: Chain, found: Chain, fitted: Path, given: Path) -> None:
    """Refuse input that did not come the same way as what something was fitted on."""
    if expected == found:
        return
    wanted, got = ([link["stage"] for link in chain] for chain in (expected, found))
    differences = [f"it went through [{', '.join(got)}], not [{', '.join(wanted)}]"]
    if wanted == got:
        differences = [
            f"{a['stage']} has {name.replace('_', '-')}={b.get(name)}, not {a.get(name)}"
            for a, b in zip(expected, found, strict=True)
            for name in a | b
            if a.get(name) != b.get(name)
        ]
    count = "1 difference" if len(differences) == 1 else f"{len(differences)} differences"
    raise InputError(
        f"{given} does not match {fitted} ({count}): {'; '.join(differences)}. "
        "Make it with the same settings and transforms."
    )


def warn_empty(sides: Sequence[str], amounts: Iterable[float], what: str) -> dict[str, list[str]]:
    """Name the sides that have nothing in them. Returns their entry for the record."""
    empty = sorted(side for side, amount in zip(sides, amounts, strict=True) if not amount)
    if empty:
        log.warning(
            "%d of %d sides have no %s, and will get neutral scores: %s",
            len(empty),
            len(sides),
            what,
            some(empty, 20),
        )
    return {"empty_sides": empty}
