"""Stage options: declared once, then read alike from command lines, config files and system files."""

import dataclasses
import math
import shlex
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from sv_tools.errors import InputError

T = TypeVar("T")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def option(
    default: T, text: str, *, low: float = -math.inf, high: float = math.inf, among: Sequence[str] = ()
) -> T:
    return dataclasses.field(
        default=default, metadata={"help": text, "low": low, "high": high, "among": among}
    )


def fields_of(settings: Any) -> dict[str, "dataclasses.Field[Any]"]:
    """Option name -> its field."""
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(settings)}


def type_of(field: "dataclasses.Field[Any]") -> Any:
    return typing.get_args(field.type)[0] if isinstance(field.type, types.UnionType) else field.type


def _value(field: "dataclasses.Field[Any]", kind: Any, text: str, base: Path) -> Any:
    if typing.get_origin(kind) is tuple:
        return tuple(
            _value(field, typing.get_args(kind)[0], item, base) for item in text.replace(",", " ").split()
        )
    if kind is Path:
        return base / text
    if kind is bool:
        if text.lower() not in _TRUTH:
            raise ValueError("true or false")
        return _TRUTH[text.lower()]
    if kind is str:
        if (among := field.metadata["among"]) and text.lower() not in among:
            raise ValueError("one of " + ", ".join(among))
        return text.lower() if among else text
    low, high = field.metadata["low"], field.metadata["high"]
    try:
        number = kind(text)
    except ValueError:
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high):
        limits = (f" from {low:g}" if low > -math.inf else "") + (f" to {high:g}" if high < math.inf else "")
        raise ValueError(("a whole number" if kind is int else "a number") + limits)
    return number


def parse_values(settings: type, arguments: Iterable[str], place: str, base: Path = Path()) -> dict[str, Any]:
    """Field values from `--name=value` arguments. Later ones win, and paths are relative to `base`."""
    fields, values = fields_of(settings), {}
    for argument in arguments:
        name, given, text = argument.removeprefix("--").partition("=")
        name = name.lower().replace("_", "-")
        if name == "config":
            values.update(_read_config(settings, base / text))
        elif name not in fields:
            known = ", ".join(f"--{known}" for known in fields) or "none"
            raise InputError(
                f"{place}: '{argument}' is not an option of the form --name=value. The options: {known}."
            )
        else:
            field = fields[name]
            try:
                if not given and type_of(field) is not bool:
                    raise ValueError(f"a value, as in --{name}=VALUE")
                automatic = field.default is None and text == "auto"
                values[field.name] = (
                    None if automatic else _value(field, type_of(field), text if given else "true", base)
                )
            except ValueError as error:
                raise InputError(f"{place}: --{name} is '{text}', but it needs {error}.") from error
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


def _read_config(settings: type, path: Path) -> dict[str, Any]:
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
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def as_json(settings: Any) -> dict[str, Any]:
    return {
        name: str(value.absolute())
        if isinstance(value, Path)
        else list(value)
        if isinstance(value, tuple)
        else value
        for name, value in vars(settings).items()
    }


def from_json(settings: type[T], stored: Mapping[str, Any]) -> T:
    values = {}
    for field in fields_of(settings).values():
        value = stored.get(field.name, field.default)
        is_path = value is not None and type_of(field) is Path
        values[field.name] = Path(value) if is_path else tuple(value) if isinstance(value, list) else value
    return settings(**values)
