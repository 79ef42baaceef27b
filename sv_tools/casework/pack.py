"""Making a system folder: one split's fitted state, with what the jackknife validated."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sv_tools.casework.calibrations import Validation
from sv_tools.casework.population import Input, Population, inputs_of
from sv_tools.errors import InputError
from sv_tools.experiment.manifest import SystemEntry, read_manifest
from sv_tools.formats import store
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.splits import Conditions, Split
from sv_tools.stages.common.sample import model_name
from sv_tools.stages.make_protocol import DEPLOYED
from sv_tools.stages.registry import stage_of

log = logging.getLogger(__name__)

_RECORD_ONLY = ("features", "tokens")


def _copy(source: Path, target: Path) -> None:
    """Copy a stage's output, less the files that only training needs."""
    if not target.exists():
        record = store.read_record(source)
        unused = [
            name
            for name in record.files
            if record.kind in _RECORD_ONLY or name.startswith(("squares.", "shard.")) or name.endswith(".scp")
        ]
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*unused))
        record.files = {name: size for name, size in record.files.items() if name not in unused}
        (target / store.RECORD).write_text(json.dumps(asdict(record)), encoding="utf-8")


def _needs(first: store.Record) -> str:
    """The kind of input that a stream with this first stage works from."""
    if first.stage == "count-ngrams":
        return "times" if stage_of(first).needs_times else "text"
    if first.stage in ("read-vectors", "read-tokens", "run-front-end"):
        return "embedding" if first.kind == "vectors" else "times"
    return "audio"


def _copy_system(entry: SystemEntry, work: Path, folder: Path, inputs: dict[Input, str]) -> dict[str, Any]:
    """Copy what its streams need, and name in `inputs` the checks that they need. Returns its entry."""
    streams, needs = {}, set()
    for name, stream in entry["streams"].items():
        outputs = [work / output for output in stream["outputs"][DEPLOYED]]
        outputs = [path for path in outputs if store.read_record(path).kind not in ("channels", "labels")]
        for path in outputs:
            _copy(path, folder / path.name)
            record = store.read_record(path)
            for role in {"phones", "gmm"} & record.inputs.keys():
                _copy(store.referenced(path, record, role), folder / model_name(record, role))
        needs.add(_needs(store.read_record(outputs[0])))
        streams[name] = {
            "stages": [path.name for path in outputs],
            "scoring": stream["scoring"],
            "checks": [inputs.setdefault(source, f"check{len(inputs)}") for source in inputs_of(outputs)],
        }
    return {"streams": streams, "weights": entry["weights"], "needs": sorted(needs)}


def _population(
    data: Path, exp: Path, background: Mapping[str, str], first_stages: Sequence[Path]
) -> Population:
    labels = Conditions(exp / "protocol")
    speakers, conditions = labels.labels("spk"), dict.fromkeys(labels.labels("spk"), "")
    members = dict(background)
    if originals := labels.labels("original"):  # the background holds each side in only one of its conditions
        conditions |= labels.labels("degradation")
        chosen = {originals.get(side) for side in background}
        members |= {side: speakers[side] for side, original in originals.items() if original in chosen}
    channels = (store.read_record(path).settings.get("channel") for path in first_stages)
    return Population(
        read_data_dir(data), members, labels.labels("session"), conditions, next(filter(None, channels), None)
    )


def pack_system(data: Path, exp: Path, output: Path) -> None:
    report = store.read_record(exp / "report", "report")
    if DEPLOYED not in store.read_record(exp / "protocol", "protocol").details["splits"]:
        raise InputError(
            f"{exp} has no split for deployment. Run the jackknife with --deploy, as recipes/case/train.sh "
            "does."
        )
    entries = read_manifest(exp, reported_only=True)
    fingerprint = store.fingerprint([store.FORMAT, report.fingerprint, entries])
    if (existing := store.find_record(output)) and existing.fingerprint == fingerprint:
        log.info("%s is up to date.", output)
        return
    if (output / "speakers").is_dir() and any((output / "speakers").glob("[!.]*")):
        raise InputError(
            f"{output} holds speakers enrolled with an earlier system. Choose another folder, and enrol "
            "them there."
        )
    store.check_writable(output, [data, exp], folder=True)
    store.check_replaceable(output, "system", "pack-system")
    background = Split(exp / "protocol/splits" / DEPLOYED).background
    with store.scratch_beside(output) as scratch:
        folder, inputs = scratch / "system", dict[Input, str]()
        systems = {
            name: _copy_system(entry, exp / "work", folder / "stages", inputs)
            for name, entry in entries.items()
        }
        first_stages = [
            folder / "stages" / stream["stages"][0]
            for system in systems.values()
            for stream in system["streams"].values()
        ]
        population, validation = (
            _population(data, exp, background, first_stages),
            Validation.read(exp, systems),
        )
        calibrations, arrays = validation.calibrations(population.conditions)
        checks = {}
        for source, check in inputs.items():
            checks[check], fitted = population.fit_check(source)
            arrays |= {f"{check}_{name}": values for name, values in fitted.items()}
        arrays |= {
            f"sketch_{name}": values for name, values in population.sketches(list(background)).arrays.items()
        }
        store.save_arrays(folder, arrays)
        shutil.copyfile(exp / "report/report.html", folder / "validation.html")
        details = {
            "systems": {name: system | validation.amounts(name) for name, system in systems.items()},
            "calibrations": calibrations,
            "conditions": population.condition_names,
            "checks": checks,
            "background": background,
            "note": report.details["note"],
        }
        record = store.Record(
            kind="system",
            stage="pack-system",
            settings={},
            fingerprint=fingerprint,
            inputs={"report": {"path": "", "fingerprint": report.fingerprint}},
            fitted_on=sorted(set(background.values())),
            chain=[],
            details=details,
        )
        store.commit(folder, output, record)
