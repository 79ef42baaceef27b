"""Commands whose options come from a dataclass, and so can also be given in a Kaldi-style config file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sv_tools import options
from sv_tools.errors import InputError

PATH = click.Path(path_type=Path)
_METAVARS = {bool: "[=true|false]", int: "N", float: "X", str: "TEXT", Path: "PATH"}


@dataclass(frozen=True)
class NoOptions:
    pass


class _Command(click.Command):
    switches: frozenset[str] = frozenset()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(
                ctx, [f"{word}=true" if word in self.switches else word for word in args]
            )
        except click.MissingParameter:
            raise
        except click.BadParameter as error:  # bad input, like a bad value in a config file
            raise InputError(error.format_message()) from error


def _option(name: str, field: Any) -> click.Option:
    among, kind, shown = field.metadata["among"], options.type_of(field), options.as_text(field.default)
    text = field.metadata["help"] + (f"  [default: {shown}]" if shown not in ("", "false") else "")
    return click.Option(
        [f"--{name}", field.name],
        type=options.click_type(field),
        metavar="|".join(among) or _METAVARS.get(kind, "A,B..."),
        help=text,
    )


def command(
    settings: type, *arguments: str, extra: Sequence[click.Parameter] = ()
) -> Callable[[Callable[..., None]], click.Command]:
    """The function gets the settings, then the arguments as paths. NAME... takes several; a lower-case
    name is text."""

    def build(function: Callable[..., None]) -> click.Command:
        fields = options.fields_of(settings)
        names = [name.strip("[].").lower().replace("-", "_") for name in arguments]

        def run(config: Path | None, **given: Any) -> None:
            chosen = options.read_config(settings, config) if config else {}
            for field in fields.values():
                value = given.pop(field.name)
                if (
                    click.get_current_context().get_parameter_source(field.name)
                    is ParameterSource.COMMANDLINE
                ):
                    chosen[field.name] = value
            function(settings(**chosen), *[given.pop(f"_{name}") for name in names], **given)

        parameters: list[click.Parameter] = [
            click.Argument(
                [f"_{name}"],
                metavar=shown.upper(),
                type=PATH if shown.isupper() else str,
                nargs=-1 if "..." in shown else 1,
                required=not shown.startswith("["),
            )
            for name, shown in zip(names, arguments, strict=True)
        ]
        parameters += [_option(name, field) for name, field in fields.items()]
        parameters += [
            *extra,
            click.Option(["--config"], type=PATH, metavar="FILE", help="Options, one --name=value a line."),
        ]
        built = _Command(function.__name__, callback=run, params=parameters, help=function.__doc__)
        built.switches = frozenset(
            f"--{name}" for name, field in fields.items() if options.type_of(field) is bool
        )
        return built

    return build
