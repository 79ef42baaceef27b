"""Making a system folder: one split's fitted state, with what the jackknife validated."""

import logging
import shlex
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import escape

from sv_tools import __version__
from sv_tools.casework.calibrations import Validation
from sv_tools.casework.deployed import input_needed
from sv_tools.casework.population import Input, Population, inputs_of
from sv_tools.casework.roster import Roster
from sv_tools.casework.trimming import keep_only
from sv_tools.errors import InputError, some
from sv_tools.experiment.manifest import SystemEntry, read_manifest
from sv_tools.formats import store
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.splits import Conditions, Split
from sv_tools.stages.common.sample import model_name
from sv_tools.stages.extract_embeddings import ExtractEmbeddings
from sv_tools.stages.make_protocol import DEPLOYED

log = logging.getLogger(__name__)

_RECORD_ONLY = ("features", "tokens")


def _without_folders(model: str) -> str:
    """A path may name a user or a case. The record's hash is what identifies the model."""
    return model if model == ExtractEmbeddings.model else Path(model).name


def _validation_page(exp: Path) -> str:
    """The experiment's report, whose settings show each neural model as it was typed."""
    page = (exp / "report/report.html").read_text(encoding="utf-8")
    streams = [stream for entry in read_manifest(exp).values() for stream in entry["streams"].values()]
    commands = [shlex.split(line) for stream in streams for line in stream["method"]]
    for words in (words for words in commands if words[0] == ExtractEmbeddings.name):
        shown = [
            f"--model={_without_folders(word.removeprefix('--model='))}"
            if word.startswith("--model=")
            else word
            for word in words
        ]
        page = page.replace(escape(shlex.join(words)), escape(shlex.join(shown)))
    return page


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
        target.chmod(0o700)  # a shipped model may lie in a folder that is read-only
        if record.stage == ExtractEmbeddings.name:
            record.settings["model"] = _without_folders(record.settings["model"])
        store.record_folder(target, record)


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
        needs.add(input_needed(store.read_record(outputs[0])))
        streams[name] = {
            "stages": [path.name for path in outputs],
            "scoring": stream["scoring"],
            "checks": [inputs.setdefault(source, f"check{len(inputs)}") for source in inputs_of(outputs)],
        }
    return {
        "streams": streams,
        "weights": entry["weights"],
        "size_powers": entry["size_powers"],
        "needs": sorted(needs),
    }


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


def _description(exp: Path, protocol: store.Record, background: Mapping[str, str]) -> dict[str, Any]:
    """What a case report says of the population."""
    genders = Conditions(exp / "protocol").labels("gender")
    gender_of = {speaker: genders[side] for side, speaker in background.items() if side in genders}
    return {
        "name": protocol.details["data"],
        "genders": dict(sorted(Counter(gender_of.values()).items())),
        "folds": protocol.details["counts"]["folds"],
    }


def _refuse_fitted_on(stages: Path, left_out: Sequence[str]) -> None:
    for path in stages.iterdir():
        if seen := sorted(set(left_out).intersection(store.read_record(path).fitted_on)):
            raise InputError(
                f"The model {path.name} was trained on {some(seen)}, whom --leave-out names. "
                "Train it without them."
            )


def _is_up_to_date(output: Path, fingerprint: str) -> bool:
    """Whether it is this very system, undamaged. Any other must hold no speakers, since it is replaced."""
    existing = store.find_record(output)
    if existing and existing.fingerprint == fingerprint and not store.changed_files(output, existing):
        return True
    roster = Roster(output)
    if roster.paths():
        raise InputError(
            f"{output} holds speakers enrolled with an earlier or a damaged system. Choose another folder. "
            "Enrol them there or, if the data and options are the same, move speakers/ there."
        )
    if existing and existing.kind == "system":
        roster.remove_leftovers()
    return False


def pack_system(data: Path, exp: Path, output: Path) -> None:
    report = store.read_record(exp / "report", "report")
    protocol = store.read_record(exp / "protocol", "protocol")
    if DEPLOYED not in protocol.details["splits"]:
        raise InputError(
            f"{exp} has no split for deployment. Run the jackknife with --deploy, as recipes/case/train.sh "
            "does."
        )
    entries = read_manifest(exp, reported_only=True)
    fingerprint = store.fingerprint([store.FORMAT, __version__, report.fingerprint, entries])
    if _is_up_to_date(output, fingerprint):
        log.info("%s is up to date.", output)
        return
    store.check_writable(output, [data, exp], folder=True)
    store.check_replaceable(output, "system", "pack-system")
    background = Split(exp / "protocol/splits" / DEPLOYED).background
    with store.scratch_beside(output) as scratch:
        folder, inputs = scratch / "system", dict[Input, str]()
        systems = {
            name: _copy_system(entry, exp / "work", folder / "stages", inputs)
            for name, entry in entries.items()
        }
        _refuse_fitted_on(folder / "stages", protocol.settings["leave_out"])
        keep_only(folder / "stages", background)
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
        (folder / "validation.html").write_text(_validation_page(exp), encoding="utf-8")
        details = {
            "systems": {name: system | validation.amounts(name) for name, system in systems.items()},
            "calibrations": calibrations,
            "conditions": population.condition_names,
            "checks": checks,
            "background": background,
            "population": _description(exp, protocol, background),
            "version": __version__,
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
        store.commit(folder, output, record, sealed=True)
