"""Making a system folder: one split's fitted state, with a calibration validated by the jackknife."""

import itertools
import json
import logging
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Arrays, serial
from sv_tools.backend.calibration import fit_calibrator
from sv_tools.errors import InputError
from sv_tools.evaluation.bounds import ratio_bounds
from sv_tools.evaluation.metrics import Detection
from sv_tools.formats import store
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.splits import Conditions, Split
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.transcripts import transcript_name
from sv_tools.formats.trials import lookup, read_scores, read_trials
from sv_tools.settings import Fusion
from sv_tools.stages.catalogue import DEPLOYED
from sv_tools.stages.fusion import cross_calibrated, evidence_of
from sv_tools.stages.recordings import frame_energies, recordings_of
from sv_tools.systems.copies import Sketches, loudness_sketch, phrase_sketches
from sv_tools.systems.frontends import model_name, settings_of
from sv_tools.tokens.patterns import needs_times

log = logging.getLogger(__name__)

_RECORD_ONLY = ("features", "tokens")
_LEAST_SHARE = 0.5  # of the amount of speech that 99% of the validation's sides exceed


def _copy(source: Path, target: Path) -> None:
    """Copy a stage's output, less the files that only training needs."""
    if not target.exists():
        record = store.read_record(source)
        unused = [
            name
            for name in record.files
            if record.kind in _RECORD_ONLY or name.startswith("squares.") or name.endswith(".scp")
        ]
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*unused))
        record.files = {name: size for name, size in record.files.items() if name not in unused}
        (target / store.RECORD).write_text(json.dumps(asdict(record)), encoding="utf-8")


def _copy_stream(work: Path, names: list[str], folder: Path) -> tuple[list[str], list[str]]:
    """Copy what a stream needs. Returns its stages' names, and the kinds of input that it works from."""
    kept, needs = [], set()
    for name in names:
        if (record := store.read_record(work / name)).kind in ("channels", "labels"):
            continue
        kept.append(name)
        if record.stage == "count-ngrams" and len(kept) == 1:
            needs.add("times" if needs_times(settings_of(record)) else "text")
        elif len(kept) == 1:
            needs.add({"read-vectors": "embedding", "read-tokens": "times"}.get(record.stage, "audio"))
        _copy(work / name, folder / name)
        for role in {"phones", "gmm"} & record.inputs.keys():
            _copy(store.referenced(work / name, record, role), folder / model_name(record, role))
    return kept, sorted(needs)


def _subsets(systems: dict[str, dict[str, Any]]) -> Iterator[list[str]]:
    """The sets of systems that some choice of inputs can serve. Each is calibrated by itself."""
    kinds = sorted({kind for system in systems.values() for kind in system["needs"]})
    given = (set(chosen) for size in range(len(kinds)) for chosen in itertools.combinations(kinds, size + 1))
    served = {tuple(name for name, system in systems.items() if own >= set(system["needs"])) for own in given}
    return (list(names) for names in sorted(served | {(name,) for name in systems}) if names)


def _calibrations(exp: Path, systems: dict[str, dict[str, Any]]) -> tuple[list[dict[str, Any]], Arrays]:
    trials, conditions = read_trials(exp / "protocol/trials"), Conditions(exp / "protocol")
    is_target, folds = trials["target"].to_numpy(), lookup(trials["model"], conditions.model_folds(), -1)
    speakers, enrolments = conditions.labels("spk"), conditions.enrolments
    pairs = {
        frozenset((speakers[enrolments[model][0]], speakers[side]))
        for model, side in trials.select("model", "side").iter_rows()
    }
    counts = {
        "target speakers": sum(len(pair) == 1 for pair in pairs),
        "impostor pairs": sum(len(pair) == 2 for pair in pairs),
    }
    whole = evidence_of([read_scores(exp / "scores" / f"{name}.txt") for name in systems], trials)
    for system, enrolment, test in zip(systems.values(), whole.enrolment.T, whole.test.T, strict=True):
        system["least"] = {
            role: _LEAST_SHARE * float(np.quantile(own[own > 0], 0.01))
            for role, own in [("enrolment", enrolment), ("test", test)]
        }
    calibrations = []
    arrays: Arrays = {}
    for number, names in enumerate(_subsets(systems)):
        columns = [list(systems).index(name) for name in names]
        evidence = whole[:, columns]
        validated = Detection.of(
            cross_calibrated(evidence, is_target, folds, Fusion.prior, serial), is_target
        )
        validation = {"eer": validated.eer, "cllr": validated.cllr, "trials": len(is_target), **counts}
        calibrations.append(
            {"systems": names, "bounds": ratio_bounds(validated, *counts.values()), "validation": validation}
        )
        arrays |= {
            f"calibration{number}_{name}": array
            for name, array in vars(fit_calibrator(evidence, is_target, Fusion.prior)).items()
        }
    return calibrations, arrays


def _sketches(data: DataDir, sides: list[str], channel: str | None) -> Sketches:
    sketches: dict[str, Arrays] = {side: {} for side in data.speakers}
    if transcript_name(data.path, timed=False):
        tokens = token_source(data.path).whole()
        sketches = {
            side: {"phrases": own} for side, own in zip(tokens.sides, phrase_sketches(tokens), strict=True)
        }
    for recording in recordings_of(data, channel) if data.has("wav.scp") else []:
        loudness = loudness_sketch(frame_energies(recording.source, 8000))
        for segment in recording.segments:
            sketches[segment.side]["loudness"] = loudness
    return Sketches.of([sketches[side] for side in sides])


def pack_system(data: Path, exp: Path, output: Path) -> None:
    report = store.read_record(exp / "report", "report")
    if DEPLOYED not in store.read_record(exp / "protocol", "protocol").details["splits"]:
        raise InputError(
            f"{exp} has no split for deployment. "
            "Run the jackknife with --deploy, as recipes/case/train.sh does."
        )
    planned = store.read_json(exp / "plan/outputs.json")
    entries = {name: planned[name] for name in store.read_json(exp / "plan/methods.json")}
    fingerprint = store.fingerprint([report.fingerprint, entries])
    if (existing := store.find_record(output)) and existing.fingerprint == fingerprint:
        log.info("%s is up to date.", output)
        return
    if (output / "speakers").is_dir() and any((output / "speakers").glob("[!.]*")):
        raise InputError(
            f"{output} holds speakers enrolled with an earlier system. "
            "Choose another folder, and enrol them there."
        )
    store.check_writable(output, [data, exp], folder=True)
    background = Split(exp / "protocol/splits" / DEPLOYED).background
    with store.scratch_beside(output) as scratch:
        folder, systems, channel = scratch / "system", {}, None
        for name, entry in entries.items():
            copied = {
                stream: _copy_stream(exp / "work", own["outputs"][DEPLOYED], folder / "stages")
                for stream, own in entry["streams"].items()
            }
            streams = {
                stream: {"stages": copied[stream][0], "scoring": own["scoring"]}
                for stream, own in entry["streams"].items()
            }
            systems[name] = {
                "streams": streams,
                "weights": entry["weights"],
                "needs": sorted({kind for _, needs in copied.values() for kind in needs}),
            }
            for stages, _ in copied.values():
                channel = channel or store.read_record(folder / "stages" / stages[0]).settings.get("channel")
        calibrations, arrays = _calibrations(exp, systems)
        sketches = {
            f"sketch_{name}": array
            for name, array in _sketches(read_data_dir(data), list(background), channel).arrays.items()
        }
        store.save_arrays(folder, arrays | sketches)
        shutil.copyfile(exp / "report/report.html", folder / "validation.html")
        details = {
            "systems": systems,
            "calibrations": calibrations,
            "background": background,
            "note": report.details["note"],
        }
        inputs = {"report": {"path": "", "fingerprint": report.fingerprint}}
        store.commit(
            folder,
            output,
            store.Record(
                "system",
                "pack-system",
                {},
                fingerprint,
                inputs,
                sorted(set(background.values())),
                [],
                details,
            ),
        )
