"""One short conversation, as each tool would write it."""

import json

import docx

TURNS = [("Anna", 0, 2, "We left early"), ("Tom", 2, 4, "Où ça"), ("Anna", 4, 5, "At 10")]


def timed_words(turn):
    _, start, end, text = turn
    step = (end - start) / max(4, len(text.split()))
    return [(word, start + at * step, start + (at + 1) * step) for at, word in enumerate(text.split())]


def clock(seconds, mark="."):
    return f"{int(seconds) // 3600:02}:{int(seconds) // 60 % 60:02}:{seconds % 60:06.3f}".replace(".", mark)


def textgrid(tiers):
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        "xmin = 0",
        "xmax = 5",
        "tiers? <exists>",
    ]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0", "xmax = 5"]
        lines.append(f"intervals: size = {len(intervals)}")
        for at, (text, start, end) in enumerate(intervals, 1):
            lines += [f"intervals [{at}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    return "\n".join(lines) + "\n"


def _speakers(turns):
    return list(dict.fromkeys(turn[0] for turn in turns))


def _aligned_textgrid(turns):
    tiers = {}
    for who in _speakers(turns):
        tiers[f"{who} - words"] = [word for turn in turns if turn[0] == who for word in timed_words(turn)]
        tiers[f"{who} - phones"] = [("W", 0, 0.1)]
    return textgrid(tiers)


def _whisperx(turns):
    segments = [
        {
            "start": turn[1],
            "end": turn[2],
            "text": f" {turn[3]}",
            "speaker": turn[0],
            "words": [{"word": word, "start": start, "end": end} for word, start, end in timed_words(turn)],
        }
        for turn in turns
    ]
    return json.dumps({"segments": segments}, indent=1)


def _elan(turns):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{edge}{at}" TIME_VALUE="{int(time * 1000)}"/>\n'
        for at, turn in enumerate(turns)
        for edge, time in zip("se", turn[1:3], strict=True)
    )
    tiers = ""
    for who in _speakers(turns):
        own = [(at, turn[3]) for at, turn in enumerate(turns) if turn[0] == who]
        tiers += f'<TIER TIER_ID="{who[0]}" PARTICIPANT="{who}" LINGUISTIC_TYPE_REF="t">\n'
        for at, text in own:
            tiers += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{at}" '
                f'TIME_SLOT_REF1="s{at}" TIME_SLOT_REF2="e{at}">'
                f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>\n"
            )
        tiers += (
            f'</TIER><TIER TIER_ID="German {who}" PARENT_REF="{who[0]}" LINGUISTIC_TYPE_REF="t"><ANNOTATION>'
            f'<REF_ANNOTATION ANNOTATION_ID="r{who}" ANNOTATION_REF="a{own[0][0]}">'
            "<ANNOTATION_VALUE>nicht gesagt</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>\n"
        )
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0">'
    return f"{head}<TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>\n"


def _chat(turns):
    people = ", ".join(f"{who[:3].upper()} {who} Adult" for who in _speakers(turns))
    lines = ["@UTF8", "@Begin", f"@Participants:\t{people}"]
    for who, start, end, text in turns:
        lines += [
            f"*{who[:3].upper()}:\t{text} (.) . \x15{int(start * 1000)}_{int(end * 1000)}\x15",
            "%com:\tquietly",
        ]
    return "\n".join([*lines, "@End", ""])


def _transcriber(turns):
    people = "".join(f'<Speaker id="spk-{who}" name="{who}"/>' for who in _speakers(turns))
    body = "".join(
        f'<Turn speaker="spk-{who}" startTime="{start}" endTime="{end}">\n<Sync time="{start}"/>{text}'
        '<Comment desc="quietly"/></Turn>\n'
        for who, start, end, text in turns
    )
    head = '<?xml version="1.0"?>\n<!DOCTYPE Trans SYSTEM "trans-14.dtd">\n'
    return f"{head}<Trans><Speakers>{people}</Speakers><Episode><Section>{body}</Section></Episode></Trans>\n"


def rttm(turns, name="talk"):
    return "".join(
        f"SPEAKER {name} 1 {start} {end - start} <NA> <NA> {who} <NA> <NA>\n" for who, start, end, _ in turns
    )


WRITERS = {
    ".txt": lambda turns: "".join(
        f"[{clock(a)} --> {clock(b)}] {who}: {text}\n" for who, a, b, text in turns
    ),
    ".srt": lambda turns: "".join(
        f"{at}\n{clock(a, ',')} --> {clock(b, ',')}\n[{who}]: <i>{text}</i>\n\n"
        for at, (who, a, b, text) in enumerate(turns, 1)
    ),
    ".vtt": lambda turns: (
        "WEBVTT\n\nNOTE by a machine\n\n"
        + "".join(
            f"cue-{a}\n{clock(a)} --> {clock(b)} align:start\n<v {who}>{text}</v>\n\n"
            for who, a, b, text in turns
        )
    ),
    ".tsv": lambda turns: (
        "start\tend\ttext\n"
        + "".join(f"{int(a * 1000)}\t{int(b * 1000)}\t{who}: {text}\n" for who, a, b, text in turns)
    ),
    ".stm": lambda turns: (
        ";; a comment\n" + "".join(f"talk 1 {who} {a} {b} <o,f0,male> {text}\n" for who, a, b, text in turns)
    ),
    ".json": _whisperx,
    ".TextGrid": _aligned_textgrid,
    ".eaf": _elan,
    ".cha": _chat,
    ".trs": _transcriber,
}
SUFFIXES = [*WRITERS, ".docx"]


def write_transcript(path, turns=TURNS):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".docx":
        document = docx.Document()
        document.add_heading("Interview of 3 May", 0)
        for who, start, end, text in turns:
            paragraph = document.add_paragraph(f"{clock(start)} - {clock(end)} ")
            paragraph.add_run(f"{who}:").bold = True
            paragraph.add_run(f"\t{text}")
        document.save(path)
    else:
        path.write_text(
            rttm(turns) if path.suffix == ".rttm" else WRITERS[path.suffix](turns), encoding="utf-8"
        )
    return path
