"""System files: the one reader, for the recipe and for deployed systems alike.

    stream NAME                        starts a stream; the stages follow, one a line
      STAGE [--option=value] [ROLE=PATH]
    stream NAME like OTHER [CHANGE]... copies an earlier stream, or a one-stream system
    fuse [--weights=...]               combines the streams; by default with equal weights

A change is `STAGE.OPTION=VALUE`, or `STAGE.ROLE=PATH`.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sv_tools import options
from sv_tools.errors import InputError
from sv_tools.resources import SHARE
from sv_tools.stages.contract import Stage
from sv_tools.stages.fuse import Fuse
from sv_tools.stages.registry import STAGES
from sv_tools.stages.step import phone_model
from sv_tools.stages.word_decode import WordDecode

_NAME = r"\w[\w.+-]*"


@dataclass(frozen=True)
class Line:
    stage: Stage
    bound: Mapping[str, Path] = field(default_factory=dict)  # inputs that do not come from earlier lines

    def changed(self, arguments: Sequence[str], place: str, base: Path) -> Line:
        bound, rest = dict(self.bound), []
        for argument in arguments:
            role, _, value = argument.partition("=")
            if role in (*self.stage.inputs, *self.stage.optional_inputs):
                bound[role] = phone_model(value, base) if role == "phones" else base / value
            else:
                rest.append(argument)
        return Line(replace(self.stage, **options.parse_values(type(self.stage), rest, place, base)), bound)


type Stream = list[Line]


@dataclass(frozen=True)
class System:
    name: str
    streams: Mapping[str, Stream]
    fusion: Fuse
    # For data with no transcripts.
    recogniser: Line = field(default_factory=lambda: Line(WordDecode()))

    def has(self, stage: str) -> bool:
        if stage == Fuse.name:
            return len(self.streams) > 1
        return any(line.stage.name == stage for stream in self.streams.values() for line in stream)

    def require_a_weight_each(self, place: str) -> None:
        for values in (self.fusion.weights, self.fusion.size_powers):
            if len(values) not in (0, len(self.streams)):
                raise InputError(
                    f"{place}: fuse has {len(values)} weights or powers for the {len(self.streams)} streams "
                    f"of {self.name}. Give one for each."
                )

    def changed(self, changes: Sequence[str], place: str) -> System:
        streams = {name: _changed(stream, changes, place, Path()) for name, stream in self.streams.items()}
        of_fusion = [
            change.partition(".")[2]
            for change in changes
            if _stage_of(change, place) == Fuse.name and self.has(Fuse.name)
        ]
        fusion = replace(self.fusion, **options.parse_values(Fuse, of_fusion, place))
        system = replace(self, streams=streams, fusion=fusion)
        system.require_a_weight_each(place)
        return system


def _stage_of(change: str, place: str) -> str:
    stage = change.partition(".")[0]
    if stage not in STAGES or "=" not in change:
        raise InputError(
            f"{place}: '{change}' is not of the form STAGE.OPTION=VALUE, as in train-nap.corank=32."
        )
    return stage


def _changed(stream: Stream, changes: Sequence[str], place: str, base: Path) -> Stream:
    for change in changes:
        stage = _stage_of(change, place)
        stream = [
            line.changed([change.partition(".")[2]], place, base) if line.stage.name == stage else line
            for line in stream
        ]
    return stream


def _require_used(changes: Sequence[str], systems: Sequence[System], place: str) -> None:
    for change in changes:
        stage = _stage_of(change, place)
        if not any(system.has(stage) for system in systems):
            needed = "several streams" if stage == Fuse.name else f"a {stage} stage"
            raise InputError(
                f"{place}: '{change}' changes nothing, since no system here has {needed}. Remove it."
            )


def _find(name: str, folders: Sequence[Path]) -> Path:
    if name.endswith(".conf"):
        return Path(name)
    folders = [*folders, SHARE / "conf/systems"]
    if found := next((path for folder in folders if (path := folder / f"{name}.conf").is_file()), None):
        return found
    known = sorted({path.stem for folder in folders for path in folder.glob("*.conf")})
    raise InputError(
        f"There is no system '{name}'. Give a path ending in .conf, or one of: {', '.join(known)}."
    )


def _like(
    words: Sequence[str], streams: Mapping[str, Stream], path: Path, place: str, within: tuple[Path, ...]
) -> Stream:
    other, *changes = words
    if other not in streams:
        streams = _read(_find(other, [path.parent]), (*within, path)).streams
        if len(streams) > 1:
            raise InputError(
                f"{place}: the system '{other}' has several streams. Write the wanted one out here."
            )
        other = next(iter(streams))
    _require_used(changes, [System(other, {other: streams[other]}, Fuse())], place)
    return _changed(streams[other], changes, place, path.parent)


def _read(path: Path, within: tuple[Path, ...] = ()) -> System:
    if path in within:
        raise InputError(f"{path} is defined by way of itself. Write one of the streams out.")
    streams: dict[str, Stream] = {}
    fusion = Fuse()
    for place, (first, *words) in options.read_lines(path):
        if first == "stream":
            if (
                not words
                or not re.fullmatch(_NAME, words[0])
                or words[0] in streams
                or (words[1:] and (words[1] != "like" or not words[2:]))
            ):
                raise InputError(
                    f"{place}: expected 'stream NAME' or 'stream NAME like OTHER', with a new name."
                )
            streams[words[0]] = _like(words[2:], streams, path, place, within) if words[1:] else []
        elif first == "fuse":
            fusion = Fuse(**options.parse_values(Fuse, words, place, path.parent))
        elif first not in STAGES or not STAGES[first].in_streams or not streams:
            raise InputError(
                f"{place}: expected 'stream NAME', or a stage of a stream after it, and found '{first}'."
            )
        else:
            name = list(streams)[-1]
            streams[name] = [
                *streams[name],
                Line(STAGES[first]()).changed(words, place, path.parent),
            ]
    if not streams or any(not stream or stream[-1].stage.name != "score" for stream in streams.values()):
        raise InputError(f"{path} needs at least one stream, and each must end with 'score'.")
    system = System(path.stem, streams, fusion)
    system.require_a_weight_each(str(path))
    return system


def read_systems(listed: str, changes: str = "", folders: Sequence[Path] = ()) -> list[System]:
    """From a recipe's --systems, whose words are `[ALIAS=]NAME[:CHANGE]...`, and its --set."""
    try:
        entries, common = shlex.split(listed), shlex.split(changes)
    except ValueError as error:
        raise InputError(f"--systems or --set: {error}.") from error
    systems = {}
    for entry in entries:
        head, *changes_of_entry = re.split(r":(?=[a-z-]+\.[a-z_-]+=)", entry)
        alias, _, name = head.rpartition("=")
        system = _read(_find(name, folders)).changed(common, "--set").changed(changes_of_entry, "--systems")
        _require_used(changes_of_entry, [system], "--systems")
        alias = alias or system.name
        if alias in systems or alias == "fusion" or not re.fullmatch(_NAME, alias):
            raise InputError(
                f"--systems: the name '{alias}' is taken or is not a plain word. Write OTHER={name}."
            )
        systems[alias] = replace(system, name=alias)
    if not systems:
        raise InputError("--systems is empty. Name at least one, such as word or acoustic.")
    _require_used(
        [change for change in common if not change.startswith("word-decode.")],
        list(systems.values()),
        "--set",
    )
    recogniser = _changed([Line(WordDecode())], common, "--set", Path())[0]
    return [replace(system, recogniser=recogniser) for system in systems.values()]
