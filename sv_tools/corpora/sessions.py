"""Which sides share a session. Pieces of one recording that are tried against each other flatter a system."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from sv_tools.corpora.entries import Entry
from sv_tools.errors import InputError, some
from sv_tools.formats.datadir import SESSIONS_UNKNOWN

log = logging.getLogger(__name__)


def _join_by_file(entries: Sequence[Entry]) -> None:
    """Session names count within a speaker, so that everyone's "day 1" is not one event. A shared file
    joins sessions."""
    first_in_file: dict[str, str] = {}
    links = set()
    for entry in entries:
        session = entry.labels["session"]
        links.add((session, first_in_file.setdefault(entry.audio or entry.file or entry.recording, session)))
    names = joined_names(link for link in links if link[0] != link[1])
    for entry in entries:
        entry.labels["session"] = names.get(entry.labels["session"], entry.labels["session"])


def joined_names(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each linked session, the first name of all those that it is linked to, at any remove."""
    if not (links := list(links)):
        return {}
    from scipy.cluster.hierarchy import DisjointSet

    sessions = DisjointSet(session for link in links for session in link)
    for first, second in links:
        sessions.merge(first, second)
    return {session: name for group in sessions.subsets() for name in [min(group)] for session in group}


def settle_sessions(entries: Sequence[Entry], file_sessions: bool) -> dict[str, str]:
    """Label every entry's session, or none. Returns any further file for the data directory."""
    unlabelled = [entry for entry in entries if "session" not in entry.labels]
    if file_sessions:
        for entry in unlabelled:
            entry.labels = entry.labels | {"session": entry.file or entry.recording}
    elif len(unlabelled) == len(entries):
        log.warning(
            "The source does not say which recordings share a session, so no side2session is written. Use "
            "SPEAKER/SESSION/FILE or a 'session' column. If no two files come from one call or sitting, give "
            "--file-sessions."
        )
        # `segments` and `reco2file_and_channel` would be taken to say that each recording is a session. That
        # holds for calls and for recordings that were cut here, but a lone utterance may be a piece.
        parts = Counter(entry.file or entry.recording for entry in entries)
        if any(entry.segment or entry.call for entry in entries) and 1 in parts.values():
            return {SESSIONS_UNKNOWN: "Some recordings may be pieces of one session. Add side2session.\n"}
        return {}
    elif unlabelled:
        places = dict.fromkeys(entry.origin or entry.utterance for entry in unlabelled)
        raise InputError(
            f"Some recordings have a session, and these have none: {some(places)}. Give each one, "
            "or give --file-sessions if each of these files is a session of its own."
        )
    _join_by_file(entries)
    return {}
