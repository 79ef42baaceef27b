"""The rows of Lhotse's, NeMo's and SpeechBrain's JSON manifests.

Their libraries need PyTorch, and the files are plain records, so they are read as JSON.
"""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sv_tools.corpora.manifest_tables import Row, column_of
from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.channels import channel_letter

log = logging.getLogger(__name__)

_NEMO_BLANKS = ("infer", "-")
type Item = dict[str, Any]


def _items(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """From JSON lines, a list of records, or a table of records by id."""
    lines = text.split("\n")
    opening = next((line.strip() for line in lines if line.strip()), "")
    is_lines = (
        opening.startswith("{") and opening.endswith("}") and not re.match(r'\{\s*"[^"]*"\s*:\s*\{', opening)
    )
    if is_lines or (opening.startswith("{") and ".jsonl" in path.suffixes):
        for number, line in enumerate(lines, 1):
            if len(line) > texts.LONGEST_LINE:
                raise texts.line_too_long(path, number)
            if line.strip():
                yield f"line {number}", texts.parse_json(path, line, number)
        return
    if len(text) > texts.MOST_STRUCTURED_BYTES:
        raise texts.too_large(path, texts.MOST_STRUCTURED_BYTES)
    document = texts.parse_json(path, text)
    if isinstance(document, dict):
        for name, item in document.items():
            yield f"record '{texts.shortened(name)}'", {"id": name} | item if isinstance(item, dict) else item
    else:
        yield from ((f"record {number}", item) for number, item in enumerate(document, 1))


def _cells(item: Item) -> dict[str, str]:
    named = [(found, value) for name, value in item.items() if (found := column_of(name))]
    return {
        column: str(value).strip()
        for (column, _), value in sorted(named, key=lambda pair: -pair[0][1])
        if isinstance(value, str | int | float) and str(value).strip()
    }


def _recordings_beside(path: Path) -> dict[str, Item]:
    """Lhotse keeps `recordings` and `supervisions` in two files of like names."""
    other = path.with_name(re.sub("supervisions?", "recordings", path.name))
    if other == path or not other.exists():
        log.warning(
            "%s has no file of recordings beside it, such as recordings.jsonl.gz: there will be no audio.",
            path,
        )
        return {}
    return {item["id"]: item for _, item in _items(other, texts.read_text(other))}


def _supervision(place: str, item: Item, recording: Item | None, offset: float) -> Row:
    name, start = str(item["recording_id"]), offset + float(item["start"])
    cells = _cells(item.get("custom") or {}) | _cells(
        {key: item.get(key) for key in ("id", "speaker", "gender", "text", "duration")}
    )
    row = Row(place, cells | {"start": str(start)}, recording=name)
    if item.get("text") == "":
        row.cells["text"] = ""
    if aligned := (item.get("alignment") or {}).get("word"):
        words = [
            [word[key] for key in ("symbol", "start", "duration")] if isinstance(word, dict) else word
            for word in aligned
        ]
        row.words = [(float(word[1]), float(word[2]), word[0]) for word in words if len(word[0].split()) == 1]
    channels = item.get("channel", 0)
    channel = channels[0] if isinstance(channels, list) else channels
    if recording is not None:
        source = next(source for source in recording["sources"] if channel in source["channels"])
        if source["type"] != "file" or recording.get("transforms"):
            raise InputError(
                f"the recording '{texts.shortened(name)}' is not a plain file. Commands, "
                f"addresses and transforms in a "
                "manifest are never followed: save the audio as files, or use `lhotse kaldi export`."
            )
        row.cells["audio"] = source["source"]
        if len(source["channels"]) > 1:
            row.cells["track"] = channel_letter(source["channels"].index(channel))
        elif len(recording["sources"]) > 1:
            row.recording = f"{name}-{channel}"
    return row


def _lhotse_rows(place: str, item: Item, recordings: dict[str, Item]) -> list[Row]:
    if "supervisions" not in item:
        if recordings and item["recording_id"] not in recordings:
            raise InputError(
                f"the recording '{texts.shortened(item['recording_id'])}' is not in the file of "
                f"recordings. Add it there."
            )
        return [_supervision(place, item, recordings.get(item["recording_id"]), 0.0)]
    if not item["supervisions"]:
        raise InputError("the cut has no supervision to name its speaker. Add one, or remove the cut.")
    return [
        _supervision(place, supervision, item.get("recording"), float(item["start"]))
        for supervision in item["supervisions"]
    ]


def _plain_row(place: str, item: Item) -> Row:
    """NeMo's or SpeechBrain's."""
    if "audio_filepath" in item:
        item = {"spk": item.get("label")} | item
        item = {name: value for name, value in item.items() if value not in _NEMO_BLANKS}
    if isinstance(part := item.get("wav"), dict):
        return Row(
            place,
            _cells(item | {"wav": part["file"], "start": part.get("start"), "end": part.get("stop")}),
            "samples",
        )
    counts_samples = isinstance(item.get("stop"), int) and item["stop"] > 999
    return Row(place, _cells(item), "samples" if counts_samples else "s")


def read_rows(path: Path, text: str) -> list[Row]:
    rows: list[Row] = []
    recordings = None
    for place, item in _items(path, text):
        try:
            if item.keys() & {"sources", "tracks"}:
                raise InputError(
                    "this is a Lhotse recording or mixed cut. Give the supervisions, or plain cuts."
                )
            if "supervisions" in item or {"recording_id", "start", "duration"} <= item.keys():
                if recordings is None:
                    recordings = {} if "supervisions" in item else _recordings_beside(path)
                rows += _lhotse_rows(place, item, recordings)
            else:
                rows.append(_plain_row(place, item))
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}") from error
        except (AttributeError, LookupError, OverflowError, StopIteration, TypeError, ValueError) as error:
            raise InputError(
                f"{path}, {place}: this is not a record as Lhotse, NeMo or SpeechBrain writes it "
                f"({texts.shortened(repr(error))}). If the file is a transcript, give its folder instead."
            ) from error
    has_offsets = any("start" in row.cells for row in rows)
    for row in rows:
        row.folders, row.is_published = (".", str(Path.cwd())), True
        if has_offsets and "duration" in row.cells:
            row.cells.setdefault("start", "0")
    return rows
