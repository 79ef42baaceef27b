"""Removing old work and old results, once what replaces them is whole."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from sv_tools.experiment.manifest import FINISHED, PLANNED, SystemEntry, read_manifest, work_of
from sv_tools.formats import store
from sv_tools.stages.make_protocol import DEVELOPMENT

REPORT_FILES = ("results.json", "report.html")  # copied from EXP/report to EXP


def remove_partial_outputs(exp: Path) -> None:
    """What killed runs left. Finished shards are kept elsewhere."""
    for folder in (exp, exp / "work", exp / "plan", exp / "scores", exp / "scores" / DEVELOPMENT):
        store.remove_scratch(folder)


def _remove_results(exp: Path, systems: Mapping[str, SystemEntry], current: set[str]) -> None:
    names = ["fusion", *systems, *(f"{name}.calibrated" for name in systems)]
    names += [f"{DEVELOPMENT}/{name}" for name in systems]
    for result in {f"scores/{name}.txt" for name in names} - current:
        store.remove(exp / result)
    if "report" not in current:
        for name in REPORT_FILES:
            copy, original = exp / name, exp / "report" / name
            if copy.exists() and original.exists() and copy.read_bytes() == original.read_bytes():
                copy.unlink()
        store.remove(exp / "report")


def _remove_work(exp: Path, used: set[str]) -> None:
    for path in exp.glob("work/[!.]*"):
        # Recognised words cost hours, so they stay until the user removes them.
        if path.name not in used and not path.name.startswith("word-decode"):
            store.remove(path)
    for path in exp.glob("work/.*.shards"):
        if not path.name.startswith(".word-decode"):
            shutil.rmtree(path)


def _work_of_others(exp: Path) -> set[str]:
    """Experiments share their work, as an audit's attackers do, by links to a folder beside them."""
    work, used = (exp / "work").resolve(), set()
    for link in [work, *work.parent.glob("*/work")]:
        other = link.parent
        if link.resolve() == work and other.resolve() != exp.resolve() and (other / PLANNED).exists():
            entries = [*read_manifest(other).values(), *store.read_json(other / PLANNED)["systems"].values()]
            used |= {name for entry in entries for name in work_of(entry)}
    return used


def tidy(exp: Path) -> None:
    """Nothing goes until every planned system has its scores."""
    planned = store.read_json(exp / PLANNED)

    def is_current(name: str) -> bool:
        record = store.find_record(exp / name)
        return record is not None and record.fingerprint == planned["fingerprints"][name]

    results = {name for name in planned["fingerprints"] if not name.startswith("work/") and is_current(name)}
    if not all(f"scores/{name}.txt" in results for name in planned["systems"]):
        return
    # Systems of earlier runs keep their work, until they are run again with other settings.
    systems = read_manifest(exp) | planned["systems"]
    store.write_file(exp / FINISHED, json.dumps(systems, indent=1))
    _remove_results(exp, systems, results)
    _remove_work(exp, {name for entry in systems.values() for name in work_of(entry)} | _work_of_others(exp))
