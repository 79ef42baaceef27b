"""Speaker verification from words, timing and voice."""

from typing import TYPE_CHECKING

__version__ = "0.3.0.dev0"
__all__ = ["InputError", "Verifier"]

from sv_tools.errors import InputError

if TYPE_CHECKING:
    from sv_tools.casework.verifier import Verifier


def __getattr__(name: str) -> object:
    # Imported on first use, so that commands that do not need numpy do not pay for it.
    if name == "Verifier":
        from sv_tools.casework.verifier import Verifier

        return Verifier
    raise AttributeError(name)
