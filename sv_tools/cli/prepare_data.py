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


@command(Options, "SOURCE", "DATA")
def main(settings: Options, source: Path, data: Path) -> None:
    """SOURCE is a folder of SPEAKER/SESSION/FILE, or a CSV or TSV file with a header; see
    docs/your-data.md."""
    from sv_tools.corpora import own, published
    from sv_tools.corpora.entries import new_data_dir, write_entries, write_texts

    if (settings.table is None) != (settings.corpus in (None, "librispeech")):
        raise InputError("--table goes with --corpus switchboard, voxceleb or asterisk, which need it.")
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
            entries = own.from_tree(source) if source.is_dir() else own.from_manifest(source)
    with new_data_dir(data, "prepare-data", [source, table]) as folder:
        write_entries(folder, entries)
        write_texts(folder, texts)
