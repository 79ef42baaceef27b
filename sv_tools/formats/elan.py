"""ELAN's annotation files, through rustling."""

from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.spans import Span
from sv_tools.formats.tiers import Tier


def read_tiers(path: Path) -> list[Tier]:
    from rustling.elan import ELAN

    text = texts.read_text(path, texts.MOST_STRUCTURED_BYTES)
    texts.check_xml(path, text.encode())
    try:
        found = ELAN.from_strs([text], parallel=False).tiers()[0]
    except ValueError as error:
        raise InputError(
            f"{path} is not an ELAN file ({texts.shortened(error)}). Save it from ELAN."
        ) from error
    tiers: dict[str, Tier] = {}
    for name, tier in found.items():
        labels: list[tuple[Span | None, str]] = []
        for annotation in tier.annotations:
            start, end = annotation.start_time, annotation.end_time
            if label := annotation.value.strip():
                labels.append((None if start is None or end is None else (start / 1000, end / 1000), label))
        if all(span for span, _ in labels):
            labels.sort(key=lambda label: label[0] or (0, 0))
        tiers[name] = Tier(name, labels, tier.participant, dependent=tier.parent_id is not None)
    for name, tier in found.items():
        if (parent := tiers.get(tier.parent_id or "")) and parent.speaker:
            tiers[name].participant = tier.participant or parent.speaker
    return list(tiers.values())
