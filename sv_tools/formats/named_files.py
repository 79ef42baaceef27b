"""The files that a script file's entry or a shell command names, so that a change to one can be noticed."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Iterable

_SEPARATORS = re.compile(r"""[\s|<>&;()`"']+""")


def _words(command: str) -> set[str]:
    """As the shell splits it, and split again, for commands within quotes."""
    words = set(_SEPARATORS.split(command))
    if set(command) & set("\"'\\"):
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        with contextlib.suppress(ValueError):  # the shell reports an open quotation
            words.update(lexer)
    return words


def files_in_command(command: str) -> list[str]:
    names = set()
    for word in _words(command):
        # As in --input=FILE, ark:FILE and FILE:OFFSET.
        for name in {word, word.partition("=")[2], word.partition(":")[2], word.rpartition(":")[0]}:
            expanded = os.path.expandvars(os.path.expanduser(name))  # noqa: PTH111, since Path raises
            names.update([expanded, *(glob.glob(expanded) if set(name) & set("*?[") else [])])  # noqa: PTH207
    return sorted(filter(os.path.isfile, names))


def files_in_entry(entry: str) -> list[str]:
    """An entry is a path, an archive with an offset, or a command that ends with a bar."""
    if entry.endswith("|"):
        return files_in_command(entry)
    return sorted(filter(os.path.isfile, {entry.strip("\"'"), entry.rpartition(":")[0]}))


def file_stamps(names: Iterable[str]) -> list[tuple[str, int, int]]:
    """Each file's size and time. Reading a corpus to hash it would cost as much as a stage."""
    statuses = ((name, os.stat(name)) for name in names)  # noqa: PTH116, which is slower
    return [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
