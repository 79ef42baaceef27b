"""Transcriber's .trs files."""

import re
from pathlib import Path
from xml.etree import ElementTree

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.turns import Turn


def _turns(element: ElementTree.Element, names: dict[str, str]) -> list[Turn]:
    """A turn is divided at each `Sync`, and at each `Who` where several people speak at once."""
    codes = element.get("speaker", "").split() or [""]
    syncs = [float(sync.attrib["time"]) for sync in element.findall("Sync")]
    edges = [float(element.attrib["startTime"]), *syncs, float(element.attrib["endTime"])]
    code, place = codes[0], 0
    said = {(place, code): [element.text or ""]}
    for child in element:
        if child.tag == "Sync":
            place += 1
        elif child.tag == "Who":
            code = codes[int(child.attrib["nb"]) - 1]
        pieces = said.setdefault((place, code), [])
        if child.tag == "Event" and child.get("type", "noise") == "noise" and child.get("extent") != "end":
            pieces.append("[" + re.sub(r"\W+", "-", child.get("desc", "noise")) + "]")
        pieces.append(child.tail or "")
    turns = [
        Turn(
            " ".join(" ".join(pieces).split()),
            names.get(code, code) or None,
            (edges[place], edges[place + 1]),
            alias=code,
        )
        for (place, code), pieces in said.items()
    ]
    # Music and silence are turns of no one.
    return [turn for turn in turns if turn.text and (turn.speaker or re.sub(r"\[.*?\]|\s", "", turn.text))]


def read_turns(path: Path) -> list[Turn]:
    content = texts.read_bytes(path, texts.MOST_STRUCTURED_BYTES)
    texts.check_xml(path, content)
    try:
        root = ElementTree.fromstring(content)
        if root.tag != "Trans":
            raise ValueError("it has no Trans element")
        names = {
            speaker.attrib["id"]: speaker.get("name", "") or speaker.attrib["id"]
            for speaker in root.iter("Speaker")
        }
        return [turn for element in root.iter("Turn") for turn in _turns(element, names)]
    except (ElementTree.ParseError, IndexError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not a Transcriber file ({texts.shortened(repr(error))}). "
            f"Save it again from Transcriber."
        ) from error
