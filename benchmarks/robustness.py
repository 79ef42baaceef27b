"""Checks that results are no accident of one corpus.

usage: python -m benchmarks.robustness CHECK DATA EXP SYSTEMS

Each check alters the data directory DATA, runs the jackknife on it in EXP, and prints the error rates.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.generate import write
from benchmarks.peers import rows
from benchmarks.timing import JACKKNIFE, run

type Tables = dict[str, list[list[str]]]
_NAMES = "utt2spk segments spk2gender wav.scp text words.ctm embeddings.scp side2session side2channel"
_PROTOCOL = ("protocol/spk2fold", "protocol/enroll", "protocol/trials")
_FEW_SPEAKERS, _SHORT_SECONDS = 36, 20
rng = np.random.default_rng(0)


def without_protocol(tables: Tables) -> Tables:
    return {name: table for name, table in tables.items() if name not in _PROTOCOL}


def sides_of(tables: Tables) -> dict[str, str]:
    """Utterance -> side. The benchmarks have one speaker a recording."""
    return {row[0]: row[1] for row in tables.get("segments", [])} or {n: n for n, _ in tables["utt2spk"]}


def shuffled(tables: Tables, data: Path) -> Tables:
    """Sides are dealt afresh to the speakers, whatever their gender."""
    sides = sides_of(tables)
    owners = {sides[name]: speaker for name, speaker in tables["utt2spk"]}
    dealt = dict(zip(owners, rng.permutation(list(owners.values())), strict=True))
    return without_protocol(tables) | {"utt2spk": [[name, dealt[side]] for name, side in sides.items()]}


def new_ids(tables: Tables) -> dict[str, str]:
    names = {name for row in tables["utt2spk"] for name in row} | set(sides_of(tables).values())
    names |= {row[0] for row in tables["protocol/enroll"]}
    numbers = np.random.default_rng(0).permutation(len(names))
    return {name: f"x{number}" for name, number in zip(sorted(names), numbers, strict=True)}


def renamed(tables: Tables, data: Path) -> Tables:
    """Every side, speaker and model gets a random name, and lines a random order."""
    new = new_ids(tables)
    widths = {"utt2spk": 2, "segments": 2, "protocol/enroll": None, "protocol/trials": 2}
    altered = {}
    for name, table in tables.items():
        width = widths.get(name, 1)
        lines = [[*map(new.get, row[:width]), *(row[width:] if width else [])] for row in table]
        # Words that begin together have only the file's order, so a side's lines stay in theirs.
        place = {name: rng.random() for name in new.values()}
        altered[name] = sorted(lines, key=lambda row: place[row[0]])
    return altered


def few(tables: Tables, data: Path) -> Tables:
    """Three dozen speakers."""
    kept = set(rng.choice(sorted({speaker for _, speaker in tables["utt2spk"]}), _FEW_SPEAKERS, False))
    kept |= {name for name, speaker in tables["utt2spk"] if speaker in kept}
    kept |= {side for name, side in sides_of(tables).items() if name in kept}
    return {name: [row for row in own if row[0] in kept] for name, own in without_protocol(tables).items()}


def short(tables: Tables, data: Path) -> Tables:
    """The first 20 seconds of each side: of its audio, or of its words' time."""
    tables = {name: table for name, table in tables.items() if name not in ("text", "embeddings.scp")}
    if "wav.scp" in tables:
        ends = {side: min(soundfile.info(path).duration, _SHORT_SECONDS) for side, path in tables["wav.scp"]}
        return tables | {"segments": [[side, side, "0", f"{end:.2f}"] for side, end in ends.items()]}
    spoken, words = defaultdict(float), []
    for row in tables["words.ctm"]:
        spoken[row[0]] += float(row[3])
        words += [row] * (spoken[row[0]] <= _SHORT_SECONDS)
    return tables | {"words.ctm": words}


def meetings(tables: Tables, data: Path) -> Tables:
    """SIMULATED meetings of four: turns of five seconds in one recording, over the others' distant speech."""
    owners, paths = dict(tables["utt2spk"]), dict(tables["wav.scp"])
    sessions, rooms = dict(tables["side2session"]), []
    for side in rng.permutation(sorted(owners)).tolist():
        room = next((r for r in rooms if len(r) < 4 and owners[side] not in map(owners.get, r)), None)
        rooms.append([side]) if room is None else room.append(side)
    made = defaultdict(list, spk2gender=tables["spk2gender"])
    (data / "audio").mkdir(parents=True, exist_ok=True)
    for number, room in enumerate(rooms):
        voices, rates = zip(*(soundfile.read(paths[side], dtype="float32") for side in room), strict=True)
        turn, pieces, name = 5 * rates[0], [], f"meeting{number}"
        for start in range(0, max(map(len, voices)), turn):
            for side, voice in zip(room, voices, strict=True):
                if len(piece := voice[start : start + turn]) == turn:
                    utterance, at = f"{name}-{len(pieces)}", 5 * len(pieces)
                    made["segments"].append([utterance, name, str(at), str(at + 5)])
                    made["utt2spk"].append([utterance, owners[side]])
                    pieces.append(piece)
        speech = np.concatenate(pieces)
        soundfile.write(path := data / f"audio/{name}.wav", speech + 0.1 * np.roll(speech, turn), rates[0])
        made["wav.scp"].append([name, str(path.resolve())])
        made["side2session"] += [[f"{owners[side]}-{name}", sessions[side]] for side in room]
    return made


CHECKS = {check.__name__: check for check in (shuffled, renamed, few, short, meetings)}


def scores_of(exp: Path, system: str) -> dict[tuple[str, str], float]:
    return {(model, side): float(score) for model, side, score in rows(exp / f"scores/{system}.txt")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("exp", type=Path)
    parser.add_argument("systems")
    parser.add_argument("--original", type=Path, help="for renamed: an experiment on DATA as it is")
    given, more = parser.parse_known_args()
    names = [name for name in (*_NAMES.split(), *_PROTOCOL) if (given.data / name).exists()]
    tables, data = {name: rows(given.data / name) for name in names}, given.exp / "data"
    if "words.ctm" in tables:  # filed by side, not by call and channel
        side_on = {
            (call, channel): side for side, call, channel in rows(given.data / "reco2file_and_channel")
        }
        tables["words.ctm"] = [[side_on[call, on], "1", *rest] for call, on, *rest in tables["words.ctm"]]
    for name, table in CHECKS[given.check](tables, data).items():
        write(data / name, map(" ".join, table))
    run(JACKKNIFE, "--data", data, "--exp", given.exp, "--systems", given.systems, *more)
    for system, result in json.loads((given.exp / "results.json").read_text()).items():
        sizes = (f"{size}: {own['eer']:.2f}" for size, own in result["by"]["size"].items() if "eer" in own)
        print(f"{system}: EER {result['eer']:.2f}; by size {', '.join(sizes)}")
        if given.original:
            new, found = new_ids(tables), scores_of(given.exp, system)
            before = scores_of(given.original, system)
            change = max(abs(found[new[model], new[side]] - score) for (model, side), score in before.items())
            print(f"  the largest change of a score: {change:.1e}")


main()
