from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.errors import InputError
from sv_tools.options import option


@dataclass(frozen=True)
class Options:
    corpus: str | None = option(
        None,
        "SOURCE is this corpus, as published.",
        among=("librispeech", "switchboard", "voxceleb", "asterisk"),
    )
    table: Path | None = option(
        None,
        "switchboard: the folder of LDC's tables. voxceleb: the trial list. asterisk: the list of prompts.",
    )
    file_sessions: bool = option(
        False,
        "Each file with no stated session is a session of its own: no two come from one call or sitting.",
    )
    who: str | None = option(
        None, "In transcripts of several speakers, the label of the one whom the folder or the row names."
    )
    only: str | None = option(None, "Use just the audio, or just the text.", among=("audio", "text"))


@command(Options, "SOURCE", "DATA")
def main(settings: Options, source: Path, data: Path) -> None:
    """SOURCE is a folder of SPEAKER/SESSION/FILE, a folder of labelled conversations, or a manifest: CSV or
    TSV with a header, or Common Voice's, Lhotse's, NeMo's or SpeechBrain's. See docs/your-data.md."""
    from sv_tools.corpora import own, published
    from sv_tools.corpora.entries import new_data_dir, write_entries, write_texts
    from sv_tools.corpora.sessions import settle_sessions

    if (settings.table is None) != (settings.corpus in (None, "librispeech")):
        raise InputError("--table goes with --corpus switchboard, voxceleb or asterisk, which need it.")
    if settings.corpus and (settings.who or settings.only):
        raise InputError("--who and --only do not go with --corpus. Drop them.")
    table = settings.table or source
    texts: dict[str, str] = {}
    match settings.corpus:
        case "librispeech":
            entries = published.librispeech(source)
        case "switchboard":
            entries = published.switchboard(source, table)
        case "voxceleb":
            entries, texts = published.voxceleb(source, table)
        case "asterisk":
            entries = published.asterisk(source, table)
        case _:
            entries = own.read_corpus(source, settings.only, settings.who)
    if entries:
        texts |= settle_sessions(entries, settings.file_sessions)
    with new_data_dir(data, "prepare-data", [source, table]) as folder:
        write_entries(folder, entries)
        write_texts(folder, texts)
