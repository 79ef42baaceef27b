"""Stage options: declared once, then read alike from command lines, config files and system files."""

import dataclasses
import math
import shlex
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sv_tools.errors import InputError

ParamType = click.ParamType[Any]


def option[T](
    default: T, text: str, *, low: float | None = None, high: float | None = None, among: Sequence[str] = ()
) -> T:
    return dataclasses.field(
        default=default, metadata={"help": text, "low": low, "high": high, "among": among}
    )


def fields_of(settings: Any) -> dict[str, dataclasses.Field[Any]]:
    """Option name -> its field."""
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(settings)}


def type_of(field: dataclasses.Field[Any]) -> Any:
    return typing.get_args(field.type)[0] if isinstance(field.type, types.UnionType) else field.type


class _Finite(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class _Several(ParamType):
    """Values separated by commas or spaces."""

    name = "A,B..."

    def __init__(self, item: ParamType) -> None:
        self._item = item

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return tuple(self._item.convert(item, param, ctx) for item in value.replace(",", " ").split())


class _OrAuto(ParamType):
    """A value, or `auto` for None."""

    def __init__(self, given: ParamType) -> None:
        self._given, self.name = given, given.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return None if value == "auto" else self._given.convert(value, param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return self._given.shell_complete(ctx, param, incomplete)


def _plain_type(kind: Any, limits: Mapping[str, Any]) -> ParamType:
    if typing.get_origin(kind) is tuple:
        return _Several(_plain_type(typing.get_args(kind)[0], limits))
    if limits["among"]:
        return click.Choice(limits["among"], case_sensitive=False)
    by_kind: dict[type, ParamType] = {
        bool: click.BOOL,
        int: click.IntRange(limits["low"], limits["high"]),
        float: _Finite(limits["low"], limits["high"]),
        str: click.STRING,
        Path: click.Path(path_type=Path, readable=False),
    }
    return by_kind[kind]


def click_type(field: dataclasses.Field[Any]) -> ParamType:
    plain = _plain_type(type_of(field), field.metadata)
    return _OrAuto(plain) if field.default is None else plain


def parse_values(settings: type, arguments: Iterable[str], place: str, base: Path = Path()) -> dict[str, Any]:
    """Field values from a file's `--name=value` words. Later ones win, and paths are relative to `base`."""
    fields, values = fields_of(settings), {}
    for argument in arguments:
        name, given, text = argument.removeprefix("--").partition("=")
        name = name.lower().replace("_", "-")
        if name == "config":
            values.update(read_config(settings, base / text))
            continue
        if name not in fields:
            known = ", ".join(f"--{known}" for known in fields) or "none"
            raise InputError(
                f"{place}: '{argument}' is not an option of the form --name=value. The options: {known}."
            )
        field = fields[name]
        if not given and type_of(field) is not bool:
            raise InputError(f"{place}: --{name} needs a value, as in --{name}=VALUE.")
        try:
            value = click_type(field).convert(text if given else "true", None, None)
        except click.BadParameter as error:
            raise InputError(f"{place}: --{name}: {error.message}") from error
        values[field.name] = base / value if isinstance(value, Path) else value
    return values


def read_lines(path: Path) -> list[tuple[str, list[str]]]:
    """(place, words) for each line of a config or system file that is not empty or a comment."""
    lines, place = [], str(path)
    try:
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            place = f"{path}, line {number}"
            if words := shlex.split(line, comments=True):
                lines.append((place, words))
    except ValueError as error:
        raise InputError(f"{place}: {error}. The file must be UTF-8 text, with its quotes closed.") from error
    return lines


def read_config(settings: type, path: Path) -> dict[str, Any]:
    values = {}
    for place, words in read_lines(path):
        # As in Kaldi, a line's value may hold spaces without quotes.
        line = " ".join(words).replace(" =", "=").replace("= ", "=")
        if line.startswith("--config"):
            raise InputError(f"{place}: a config file cannot name another. Copy that one's lines here.")
        values.update(parse_values(settings, [line], place, path.parent))
    return values


def as_text(value: object) -> str:
    """An option's value as a user would type it."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def as_json(settings: Any) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    for name, value in values.items():
        if isinstance(value, Path):
            values[name] = str(value.absolute())
        elif isinstance(value, tuple):
            values[name] = list(value)
    return values


def taken_from[T](settings: object, parameters: type[T]) -> T:
    """A numeric package's dataclass, filled from the options of the same names."""
    return parameters(
        **{field.name: getattr(settings, field.name) for field in fields_of(parameters).values()}
    )


def from_json[T](settings: type[T], stored: Mapping[str, Any]) -> T:
    values = {}
    for field in fields_of(settings).values():
        value = stored.get(field.name, field.default)
        if isinstance(value, list):
            value = tuple(value)
        elif value is not None and type_of(field) is Path:
            value = Path(value)
        values[field.name] = value
    return settings(**values)
