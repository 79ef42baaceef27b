"""People's names, and other text of users', as they are stored and printed."""

import unicodedata

from sv_tools.errors import InputError

_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian and Indic names


def printable(text: str) -> str:
    """With escapes for line breaks, controls and invalid bytes, so that it cannot pass for other output."""
    return "".join(
        letter if letter.isprintable() or letter in _JOINERS else letter.encode("unicode_escape").decode()
        for letter in text
    )


def normal_name(name: str) -> str:
    """One spelling for names that look alike: composed letters, and single plain spaces between words."""
    spaced = "".join(" " if unicodedata.category(letter) == "Zs" else letter for letter in name)
    return unicodedata.normalize("NFC", " ".join(word for word in spaced.split(" ") if word))


def checked_name(name: str) -> str:
    name = normal_name(name)
    if not name.strip(f" {_JOINERS}"):
        raise InputError("The speaker's name is empty. Give one.")
    if printable(name) != name:
        raise InputError(
            f"The name '{printable(name)}' holds a line break, a control character or bytes that are not "
            "UTF-8. Give it as plain text."
        )
    return name
