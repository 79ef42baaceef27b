import pytest
from helpers import refused, write

from sv_tools.formats.markup import typed_turns
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.tokens import one_side, to_tokens

SAID = [
    "[laughter] well we left at 5:30",
    "20 minutes late",
    "the thing is: i- i forgot",
    "Okay",
    "yes it was",
]
LAYOUTS = {
    "whisperx": "[SPEAKER_00]: {line}",
    "name": "Anna: {line}",
    "lower case": "anna: {line}",
    "title": "MR. VAN DYKE:  {line}",
    "bold": "**Anna Lee:** {line}",
    "colours": "\x1b[32mAnna:\u00a0{line}\x1b[0m",
    "own line": "Anna Lee\n{line}",
    "name before clock": "Anna 00:01:0{n} {line}",
    "chat log": "[03/05/2024, 10:00:0{n}] Anna: {line}",
    "youtube": "0:00:0{n}.000,0:00:0{n}.500\n{line}",
    "counters": "utt-00{n} start={n}.0s {line}",
    "no space": "ANNA:{line}",
    "angles": "<Anna> {line} [{n}]",
    "xml": '<seg id="{n}">{line}</seg>',
    "brackets": "[Anna] {line}",
    "dash": "Anna - {line}",
    "tab": "Anna\t{line}",
    "chinese": "张三：{line}",
    "voice": "<v Anna Lee><i>{line}</i></v>",
    "whisper": "[00:0{n}.000 --> 00:0{n}.500]  {line}",
    "seconds": "[{n}.00s -> {n}.50s] {line}",
    "control tokens": "<|{n}.00|>{line}<|{n}.50|>",
    "clock": "00:01:0{n} {line}",
    "short clock": "1:0{n}\n{line}",
    "clock and name": "(01:0{n}) Speaker 1: {line}",
    "name and clock": "Anna (01:0{n}): {line}",
    "heading": "Anna Lee  1:0{n}\n{line}\n",
    "trailing": "I: {line} #00:00:0{n}-4#",
    "audacity": "{n}.000000\t{n}.500000\t{line}",
    "numbered": "{n}. {line}",
    "court": "  {n}   THE WITNESS: {line}",
    "cues": "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{{\\an8}}{line}\n",
}


def words(tokens):
    return [tokens.vocabulary[at] for at in tokens.ids], tokens.opens.tolist()


def read_file(folder, lines):
    rows = one_side(write(folder, a__txt=lines) / "a.txt")
    return words(to_tokens(rows.rename({"file": "side"}), ["a"], words=True))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mark_up_is_never_words(tmp_path, layout):
    plain = read_file(tmp_path, SAID)
    assert " ".join(plain[0]).startswith("[laughter] well we left at 5 30 20 minutes late the thing is i- i")
    typed = "\n".join(LAYOUTS[layout].format(n=n, line=line) for n, line in enumerate(SAID, 1)).split("\n")
    assert read_file(tmp_path, typed) == plain
    write(tmp_path, utt2spk=["a s"], text=["a " + " </s> ".join(typed)])
    assert words(token_source(tmp_path).whole()) == plain


def test_turns_run_together_and_utterances_of_one_side(tmp_path):
    plain = read_file(tmp_path, SAID)
    for layout in ("whisperx", "name", "whisper"):
        typed = [LAYOUTS[layout].format(n=n, line=line) for n, line in enumerate(SAID)]
        assert read_file(tmp_path, [" ".join(typed)]) == plain
    write(
        tmp_path,
        utt2spk=[f"u{n} s" for n in range(5)],
        segments=[f"u{n} a {n} {n + 1}" for n in range(5)],
        text=[f"u{n} {n + 7} Anna: {line}" for n, line in enumerate(SAID)],
    )
    assert words(token_source(tmp_path).whole()) == plain


@pytest.mark.parametrize(
    "lines",
    [
        ["Let me be clear: no.", "Two things, Your Honor: first, this.", "It is."],
        ["may it please the", "Court: the issue is", "this: whether", "it is", "this: or not"],
        ["1961 is the definition.", "1962 is the offence.", "10:30 was the hour.", "Yes."],
        ["1 2 3", "2 4 6", "3 1 1", "4 0 9"],
        ["[Laughter] Yes.", "[Laughter] No."],
    ],
)
def test_speech_that_resembles_mark_up_stays(lines):
    assert [(turn.text, turn.speaker) for turn in typed_turns(lines)] == [(line, None) for line in lines]


def test_labels_and_stamps_give_speakers_and_spans():
    lines = ["Date: 3 May", "[0:02] Anna: We left", "early [inaudible 00:00:03] on.", "[0:07] Tom: Why?"]
    assert [(turn.speaker, turn.text.split(), turn.span) for turn in typed_turns(lines)] == [
        ("Anna", ["We", "left"], (2, 7)),
        ("Anna", ["early", "[inaudible]", "on."], (2, 7)),
        ("Tom", ["Why?"], (7, float("inf"))),
    ]


def test_an_utterance_of_two_speakers_is_refused(tmp_path):
    write(tmp_path, utt2spk=["a s"], text=["a Anna: We left. Tom: Why?"])
    assert "several speakers: Anna, Tom" in refused("list-terms", tmp_path)
