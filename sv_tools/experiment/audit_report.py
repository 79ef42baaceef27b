"""An audit's page and audit.json, which both lead with the strongest attack."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from sv_tools import __version__
from sv_tools.corpora.attackers import ATTACKERS, BASELINE
from sv_tools.corpora.audit import SOURCES
from sv_tools.evaluation.plots import file_content, plot
from sv_tools.evaluation.tables import NOT_MEASURED, Table
from sv_tools.experiment.audit import Attack, Audit, Leak
from sv_tools.formats import pages, store
from sv_tools.formats.protocol_names import SET

_LEAK_HEADINGS = ["linkability", "expected disclosure (bits)", "worst case (log10 LR)", "tag"]


def _leak_cells(leak: Leak) -> list[str]:
    figures = (
        f"{leak['linkability']:.3f} {leak['expected_disclosure']:.3f} {leak['worst_case_disclosure']:.2f}"
    )
    return [*figures.split(), leak["worst_case_tag"]]


def _interval(attack: Attack) -> str:
    return " to ".join(f"{end:.2f}" for end in attack["interval"] or []) or NOT_MEASURED


def _attack_table(title: str, attacks: Sequence[Attack]) -> Table:
    has_reversed = any(attack["measured_eer"] != attack["eer"] for attack in attacks)
    header = ["attacker", "system", "EER %", "95% interval", *["as measured"] * has_reversed, *_LEAK_HEADINGS]
    rows = [
        [
            attack["attacker"],
            attack["system"],
            f"{attack['eer']:.2f}",
            _interval(attack),
            *[f"{attack['measured_eer']:.2f}"] * has_reversed,
            *_leak_cells(attack),
        ]
        for attack in attacks
    ]
    return Table(title, [header, *rows], 2)


def _size_table(attacks: Sequence[Attack]) -> Table:
    rows = [
        [
            attack["attacker"],
            attack["system"],
            *(f"{leak['eer']:.2f}" for leak in attack["by"]["size"].values()),
        ]
        for attack in attacks
    ]
    return Table("EER % by enrolment sides", [["attacker", "system", *attacks[0]["by"]["size"]], *rows], 2)


def _group_table(audit: Audit, by: str) -> Table:
    """The system that is strongest on one group need not be so on another."""
    rows = [[by, "attacker", "system", "targets", "EER %", *_LEAK_HEADINGS]]
    for group in audit.attacks[0]["by"].get(by, {}):
        for attacker in audit.strongest:
            leaks = {a["system"]: a["by"][by][group] for a in audit.attacks if a["attacker"] == attacker}
            system, leak = min(leaks.items(), key=lambda item: item[1]["eer"])
            rows.append(
                [group, attacker, system, str(leak["targets"]), f"{leak['eer']:.2f}", *_leak_cells(leak)]
            )
    return Table(f"By {by}", rows, 3)


def _identification_table(audit: Audit) -> Table:
    top = [k for found in audit.identification[:1] for k in found["top"]]
    rows = [["attacker", "system", "enrolment sides", "tests", "candidates"]]
    rows[0] += [heading for k in top for heading in (f"top {k} %", f"top {k} by chance %")]
    for found in audit.identification:
        counts = [str(found["size"] or "all"), str(found["tests"]), f"{found['candidates']:.1f}"]
        rates = [f"{rate:.1f}" for each in found["top"].values() for rate in (each["rate"], each["chance"])]
        rows.append([found["attacker"], found["system"], *counts, *rates])
    return Table("Identification", rows, 2)


def _exposed_table(audit: Audit) -> Table:
    systems = [system for speaker in audit.exposed[:1] for system in speaker["first"]]
    has_terms = any(speaker["terms"] for speaker in audit.exposed)
    labels = ["speaker", "exposed by", *["terms"] * has_terms]
    rows = [[*labels, "tests", *(f"first by {system}" for system in systems)]]
    for speaker in audit.exposed:
        names = [
            speaker["speaker"],
            ", ".join(speaker["exposed_by"]),
            *[" | ".join(speaker["terms"])] * has_terms,
        ]
        rows.append([*names, *map(str, [speaker["tests"], *speaker["first"].values()])])
    return Table(f"Most exposed speakers (to the {audit.attacks[0]['attacker']} attacker)", rows, len(labels))


def _tables(audit: Audit) -> list[Table]:
    strongest = list(audit.strongest.values())
    speech = [
        [name, ATTACKERS[name].background, ATTACKERS[name].enrolment, ATTACKERS[name].test]
        for name in audit.strongest
    ]
    tables = [
        _attack_table("Strongest attacks", strongest),
        *([_size_table(strongest)] if len(strongest[0]["by"].get("size", {})) > 1 else []),
        _group_table(audit, "gender"),
        _group_table(audit, SET),
        _identification_table(audit),
        _exposed_table(audit),
        _attack_table("All attacks", audit.attacks),
        Table("Attackers", [["attacker", "background", "enrolment", "test"], *speech], 4),
    ]
    return [table for table in tables if len(table.rows) > 1]


def _findings(audit: Audit) -> Iterator[str]:
    attack = audit.attacks[0]
    yield (
        f"The strongest attack has an EER of {attack['eer']:.1f}%: the {attack['attacker']} attacker, "
        f"with {attack['system']}."
    )
    if attack["reversed"]:
        yield f"Its scores run the wrong way ({attack['measured_eer']:.1f}%), so they are negated."
    baseline = audit.strongest.get(BASELINE)
    yield (
        f"Chance is 50%, and unprotected speech gives {baseline['eer']:.1f}%."
        if baseline
        else "Chance is 50%."
    )
    if len(sizes := attack["by"].get("size", {})) > 1:
        size, leak = min(sizes.items(), key=lambda item: item[1]["eer"])
        yield (
            f"These are means over enrolment sizes; with {size} side{'s' * (size != '1')}, the attack "
            f"reaches {leak['eer']:.1f}%."
        )
    yield ATTACKERS[attack["attacker"]].description


def _gaps(audit: Audit, unchanged: Sequence[str]) -> Iterator[str]:
    """What may make the anonymiser look better, or worse, than it is."""
    lines = [line for method in audit.methods.values() for line in method]
    counting = [line for line in lines if line.startswith("count-ngrams")]
    if not any(line.startswith(("extract-", "read-vectors", "run-front-end", "expand-")) for line in lines):
        yield "The voice was not attacked. That takes wav.scp in both versions, and the system acoustic."
    if not counting:
        yield (
            "The words were not attacked, though most anonymisers leave them. That takes text in both "
            "versions, and the system word."
        )
    if not any("duration" in line or "pause" in line for line in counting):
        yield "Timing was not attacked. That takes words.ctm in both versions, and the system word-timing."
    if skipped := [name for name in ATTACKERS if name not in (BASELINE, *audit.strongest)]:
        yield f"These attackers were not run: {', '.join(skipped)}."
    baseline = audit.strongest.get(BASELINE)
    if baseline and baseline["interval"] and baseline["interval"][1] >= 50:
        yield "Even on unprotected speech no system clearly beats chance, so this audit shows no protection."
    if unchanged:
        yield (
            f"Identical in both versions: {', '.join(unchanged)}. If the anonymiser changes what they hold, "
            "make them again from its output."
        )


def write_audit(exp: Path, audit: Audit) -> str:
    """Write EXP/audit.html and EXP/audit.json. Returns a summary for the terminal."""
    sources, tables, findings = store.read_json(exp / SOURCES), _tables(audit), list(_findings(audit))
    gaps, baseline = list(_gaps(audit, sources["unchanged"])), audit.strongest.get(BASELINE)
    content = {
        "lowest_eer": audit.attacks[0]["eer"],
        "strongest": audit.attacks[0],
        "unprotected_eer": baseline["eer"] if baseline else None,
        "note": sources["note"],
        "caveats": gaps,
        "attacks": audit.attacks,
        "identification": audit.identification,
        "exposed": audit.exposed,
        "tables": [table._asdict() for table in tables],
    }
    page = pages.render(
        "audit.html",
        findings=findings,
        note=sources["note"],
        gaps=gaps,
        tables=tables,
        det=file_content(plot("det", audit.curves), "svg"),
        counts=store.read_record(exp / "protocol").details["counts"],
        version=__version__,
    )
    store.write_file(exp / "audit.html", page)
    store.write_file(exp / "audit.json", json.dumps(content, indent=1, ensure_ascii=False) + "\n")
    parts = [
        sources["note"],
        " ".join(findings),
        str(tables[0]),
        "\n".join(gaps),
        f"Audit: {exp / 'audit.html'}",
    ]
    return "\n\n".join(filter(None, parts))
