"""A step: one stage with its inputs and output, and the fingerprint that says when it is stale."""

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sv_tools import options
from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.formats.named_files import file_stamps, files_in_entry
from sv_tools.resources import MODELS
from sv_tools.stages.contract import Stage


@dataclass(frozen=True)
class Step:
    stage: Stage
    inputs: Mapping[str, Path]  # by role; repeated inputs are ROLE:1, ROLE:2...
    output: Path
    input_prints: Mapping[str, str]

    @cached_property
    def fingerprint(self) -> str:
        # An output that is no score file calls the score files by name.
        names = [] if self.stage.makes_file else [path.stem for path in self.listed("scores")]
        return store.fingerprint(
            [*self.stage.changed_in, self.stage.name, self.stage.content(), dict(self.input_prints), names]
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
        words = [self.stage.name]
        for name, field in options.fields_of(self.stage).items():
            if (value := getattr(self.stage, field.name)) != field.default:
                words.append(f"--{name}={options.as_text(value)}")
        return shlex.join(words)

    def command(self, *more_options: str) -> str:
        """The command line that does it."""
        named = [
            f"--{role}={self.inputs[role]}" for role in self.stage.optional_inputs if role in self.inputs
        ]
        paths = [*(path for role in self.stage.inputs for path in self.listed(role)), self.output]
        arguments = [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
        return f"sv-tools {self.summary} {shlex.join([*more_options, *named, *arguments])}"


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
    from sv_tools.formats.tables import read_keyed_lines

    entries = set(read_keyed_lines(script, "key", "value")["value"])
    return store.fingerprint(
        file_stamps(sorted({name for entry in entries for name in files_in_entry(entry)}))
    )


# Which utterances make each side, by the content of the files that say so. Parsing those is slow.
_STRUCTURES: dict[str, str] = {}


class Steps:
    """Makes steps. The fingerprint of an output that is only planned follows from its step."""

    def __init__(self, structures: Mapping[str, str] | None = None) -> None:
        self._known: dict[Path, str] = {}
        _STRUCTURES.update(structures or {})

    def _file(self, path: Path) -> str:
        if path not in self._known:
            named = _named_files(path) if path.suffix == ".scp" else ""
            self._known[path] = store.remembered_hash(path) + named
        return self._known[path]

    def _folder(self, folder: Path, names: Iterable[str]) -> str:
        parts, names = {}, list(names)
        if (folder / "utt2spk").exists():
            (parts["sides"],) = self.side_structure(folder).values()
            if any("background" in name.split("|") for name in names):  # the data directory serves as a split
                names += ["utt2spk", "spk2gender"]
        for choices in names:
            found = next((paths for name in choices.split("|") if (paths := _matches(folder, name))), [])
            parts |= {os.path.relpath(path, folder): self._file(path) for path in found}
        return store.fingerprint(parts)

    def side_structure(self, folder: Path) -> dict[str, str]:
        """One entry: the hash of a data directory's lists of utterances, and that of the sides they make."""
        files = [self._file(path) for name in ("utt2spk", "segments") for path in _matches(folder, name)]
        if (content := store.fingerprint(files)) not in _STRUCTURES:
            from sv_tools.formats.datadir import read_data_dir

            _STRUCTURES[content] = store.fingerprint(
                read_data_dir(folder).utterances.drop("speaker").write_csv()
            )
        return {content: _STRUCTURES[content]}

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
        self, stage: Stage, inputs: Mapping[str, Path], output: Path | None, work: Path = Path()
    ) -> Step:
        """With no output given, it is named in `work` after its fingerprint, so that like steps coincide."""
        names = stage.files_read()
        prints = {role: self._input(role, path, names) for role, path in inputs.items()}
        step = Step(stage, inputs, output or work, prints)
        if output is None:
            suffix = ".txt" if stage.makes_file else ""
            step = replace(step, output=work / f"{stage.name}-{step.fingerprint[:16]}{suffix}")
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
