"""A step: one stage with its options, inputs and output, and the fingerprint that says when it is stale."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sv_tools import options
from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.resources import MODELS
from sv_tools.stages.catalogue import STAGES, Stage


@dataclass(frozen=True)
class Step:
    name: str
    options: Any
    inputs: Mapping[str, Path]  # by role; repeated inputs are ROLE:1, ROLE:2...
    output: Path
    input_prints: Mapping[str, str]
    after: Sequence[str] = ()  # the keys of steps still to do that it needs, also by way of finished ones

    @cached_property
    def key(self) -> str:
        """Its name among the jobs. Two steps may have one fingerprint, but not one output."""
        return store.fingerprint(str(self.output))

    @property
    def stage(self) -> Stage:
        return STAGES[self.name]

    @cached_property
    def content(self) -> dict[str, Any]:
        """The options, with files standing for their content."""
        files = {
            name: store.file_hash(value)
            for name, value in vars(self.options).items()
            if isinstance(value, Path)
        }
        return options.as_json(self.options) | files

    @cached_property
    def fingerprint(self) -> str:
        # A report and a saved fusion call their inputs by name.
        names = (
            [path.stem for path in self.listed("scores")] if self.name in ("report", "train-fusion") else []
        )
        return store.fingerprint(
            [*self.stage.changed_in, self.name, self.content, dict(self.input_prints), names]
        )

    def listed(self, role: str) -> list[Path]:
        return [path for name, path in self.inputs.items() if name.partition(":")[0] == role]

    @property
    def is_done(self) -> bool:
        record = store.find_record(self.output)
        return record is not None and record.fingerprint == self.fingerprint

    @property
    def summary(self) -> str:
        """The stage with the options that differ from their defaults."""
        words = [self.name]
        for name, field in options.fields_of(self.options).items():
            if (value := getattr(self.options, field.name)) != field.default:
                words.append(f"--{name}={options.as_text(value)}")
        return shlex.join(words)

    @property
    def command(self) -> str:
        """The command line that does the same."""
        words = [f"--{role}={self.inputs[role]}" for role in self.stage.optional if role in self.inputs]
        words += [str(path) for role in self.stage.inputs for path in self.listed(role)]
        return f"sv-tools {self.summary} {shlex.join([*words, str(self.output)])}"

    def as_json(self) -> dict[str, Any]:
        inputs = {role: [str(path), self.input_prints[role]] for role, path in self.inputs.items()}
        return {
            "stage": self.name,
            "options": options.as_json(self.options),
            "inputs": inputs,
            "output": str(self.output),
            "after": self.after,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Step":
        return cls(
            stored["stage"],
            options.from_json(STAGES[stored["stage"]].options, stored["options"]),
            {role: Path(path) for role, (path, _) in stored["inputs"].items()},
            Path(stored["output"]),
            {role: fingerprint for role, (_, fingerprint) in stored["inputs"].items()},
            stored["after"],
        )


Task = list[Step]  # steps that one job runs in order, keeping what it has read


def done_mark(step: Step) -> str:
    """The name of the file by which one job tells the others that a step is finished."""
    return f"{step.key}.done"


def numbered(role: str, paths: Iterable[Path]) -> dict[str, Path]:
    return {f"{role}:{number}": path for number, path in enumerate(paths, 1)}


def phone_model(name: str, base: Path = Path()) -> Path:
    """A recogniser's folder, or the name of one that ships."""
    if not (base / name / store.RECORD).exists() and (MODELS / name / store.RECORD).exists():
        return MODELS / name
    if not (base / name).exists():
        shipped = ", ".join(sorted(path.parent.name for path in MODELS.glob(f"*/{store.RECORD}")))
        raise InputError(
            f"There is no phone recogniser '{name}'. Give a folder from train-phones, or one of: {shipped}."
        )
    return base / name


def _named_files(script: Path) -> str:
    """The size and time of each file that a script file names. Reading them all would cost as much as the
    stage."""
    from sv_tools.formats.tables import read_keyed_lines

    names: set[str] = set()
    for entry in read_keyed_lines(script, "key", "value")["value"]:
        names.update(
            [entry.strip("\"'"), entry.rpartition(":")[0]]
            if entry[-1:] != "|"
            else (w.strip("\"'") for w in entry.split())
        )
    found = [
        (name, path.stat()) for name in sorted(names) if len(name) < 1024 and (path := Path(name)).is_file()
    ]
    return store.fingerprint([(name, status.st_size, status.st_mtime_ns) for name, status in found])


class Steps:
    """Makes steps. The fingerprint of an output that is only planned follows from its step."""

    def __init__(self, structures: Mapping[str, str] | None = None) -> None:
        self._known: dict[Path, str] = {}
        # Which utterances make each side, by the content of the files that say so. Parsing those is slow.
        self.structures = dict(structures or {})

    def _file(self, path: Path) -> str:
        if path not in self._known:
            self._known[path] = store.file_hash(path) + (_named_files(path) if path.suffix == ".scp" else "")
        return self._known[path]

    def _folder(self, folder: Path, names: Iterable[str]) -> str:
        parts = {}
        if (folder / "utt2spk").exists():
            parts["sides"] = self.side_structure(folder)
            names = [*names, *(["utt2spk", "spk2gender"] if "background" in names else [])]
        for choices in names:
            found = next((paths for name in choices.split("|") if (paths := _matches(folder, name))), [])
            parts |= {os.path.relpath(path, folder): self._file(path) for path in found}
        return store.fingerprint(parts)

    def side_structure(self, folder: Path) -> str:
        files = [self._file(path) for name in ("utt2spk", "segments") for path in _matches(folder, name)]
        if (content := store.fingerprint(files)) not in self.structures:
            from sv_tools.formats.datadir import read_data_dir

            table = read_data_dir(folder).utterances.drop("speaker")
            self.structures[content] = store.fingerprint(table.write_csv())
        return self.structures[content]

    def _input(self, role: str, path: Path, names: Iterable[str]) -> str:
        if path in self._known:
            return self._known[path]
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Check the path given as {role.partition(':')[0].upper()}."
            )
        record = store.find_record(path)
        if record is not None and record.kind not in ("protocol", "data"):
            return record.fingerprint
        return self._folder(path, names) if path.is_dir() else self._file(path)

    def make(
        self, name: str, settings: Any, inputs: Mapping[str, Path], output: Path | None, work: Path = Path()
    ) -> Step:
        """With no output given, it is named in `work` after its fingerprint, so that like steps coincide."""
        names = STAGES[name].reads(settings)
        step = Step(
            name,
            settings,
            inputs,
            output or work,
            {role: self._input(role, path, names) for role, path in inputs.items()},
        )
        if output is None:
            step = replace(
                step, output=work / f"{name}-{step.fingerprint[:16]}{'.txt' * step.stage.makes_file}"
            )
        self._known[step.output] = step.fingerprint
        return step


def _matches(folder: Path, name: str) -> list[Path]:
    paths = sorted(folder.glob(name)) if "*" in name else [folder / name]
    return [
        file
        for path in paths
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file()
    ]
