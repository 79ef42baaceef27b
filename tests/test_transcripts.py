import json
import math
import sys
from pathlib import Path

import docx
import pytest
import soundfile
from helpers import SHARED, bursts, needs_shared, shell
from transcripts import SUFFIXES, TURNS, rttm, textgrid, write_transcript

from sv_tools.errors import InputError
from sv_tools.formats.case_files import CaseFiles, group_case_files, parse_spans
from sv_tools.formats.transcript_files import read_transcript


@pytest.fixture
def talk(tmp_path):
    soundfile.write(tmp_path / "talk.wav", bursts(5), 8000)
    return tmp_path / "talk.wav"


def saved(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def said(*paths, **choice):
    return " ".join(CaseFiles.of(paths, **choice).rows["token"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_speaker_is_picked_out_of_every_format(talk, suffix):
    files = [talk, write_transcript(talk.with_suffix(suffix))]
    with pytest.raises(
        InputError, match=r"several speakers: Anna \(5 words\), Tom \(2 words\). Choose one with --who"
    ):
        CaseFiles.of(files)
    with pytest.raises(InputError, match="no speaker 'Rita', only Anna"):
        CaseFiles.of(files, who="Rita")
    anna = CaseFiles.of(files, who="anna")
    assert anna.rows["token"].to_list() == ["We", "left", "early", "At", "10"]
    assert said(*files, who="Tom") == "Où ça"
    if suffix in (".json", ".TextGrid"):
        assert anna.timed_rows["start"].to_list() == [0, 0.5, 1, 4, 4.25]
    else:
        assert anna.timed_rows is None and anna.rows["start"].null_count() == 5
    assert anna.turns == ([(0, 1.5), (4, 4.5)] if suffix == ".TextGrid" else [(0, 2), (4, 5)])


@pytest.mark.parametrize("suffix", [".json", ".TextGrid", ".eaf", ".cha", ".trs", ".docx"])
def test_a_truncated_transcript_is_refused(tmp_path, suffix):
    path = write_transcript(tmp_path / f"talk{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(InputError, match=r"truncated|not whole|not a whole"):
        read_transcript(path)


def test_marks_cut_audio_and_unlabelled_words(talk):
    marks = saved(talk.parent, "talk.rttm", rttm([*TURNS, ("Tom", 4.75, 6, "")]) + rttm(TURNS[:1], "other"))
    assert CaseFiles.of([talk, marks], who="Anna").turns == [(0, 2), (4, 4.75)]
    assert CaseFiles.of([talk, marks], who="Tom").turns == [(2, 4)]
    ctm = saved(talk.parent, "talk.ctm", "talk 1 1 0.2 we\ntalk 1 2.5 0.2 why\ntalk 1 4.1 0.2 ten\n")
    assert said(talk, marks, ctm, who="Anna") == "we ten"
    cues = saved(talk.parent, "talk.txt", "[0:00 --> 0:02] we\n[0:01 --> 0:03] mixed\n[0:02 --> 0:04] why\n")
    assert said(talk, marks, cues, who="Tom") == "why"
    with pytest.raises(InputError, match="has no times, so its words cannot be matched"):
        said(talk, marks, saved(talk.parent, "talk.txt", "we why ten"), who="Tom")
    with pytest.raises(InputError, match=r"lasts 5\.00 s, but .* has speech from 90"):
        _ = CaseFiles.of([talk, saved(talk.parent, "talk.rttm", rttm([("Tom", 90, 95, "")]))]).turns


def test_spans_by_hand(talk):
    assert parse_spans("0:10-1:05, 90 - 120.5,1:00:00-") == [(10, 65), (90, 120.5), (3600, math.inf)]
    for wrong in ("10", "1,5-2,5", "9-3", "", "1:2:3:4-5"):
        with pytest.raises(InputError, match=r"span|not a time"):
            parse_spans(wrong)
    assert CaseFiles.of([talk], spans=parse_spans("3-,1-2")).turns == [(1, 2), (3, 5)]
    labelled = write_transcript(talk.with_suffix(".srt"))
    assert said(talk, labelled, spans=[(2, 4)]) == "Où ça"
    assert CaseFiles.of([talk, labelled], who="Anna", spans=[(1, 4.5)]).turns == [(1, 2), (4, 4.5)]
    with pytest.raises(InputError, match="several speakers"):
        CaseFiles.of([talk, labelled], spans=[(0, 4)])


def test_audio_is_never_left_uncut_for_want_of_times(talk):
    typed = saved(talk.parent, "talk.txt", "Interview of 3 May\nAnna: We left.\nTom: Why?\n")
    assert said(typed, who="Anna") == "We left."
    with pytest.raises(InputError, match="does not say when Anna speaks"):
        _ = CaseFiles.of([talk, typed], who="Anna").turns
    with pytest.raises(InputError, match="says who speaks"):
        CaseFiles.of([talk], who="Anna")
    dialogue = saved(talk.parent, "talk.srt", "1\n00:00:00,000 --> 00:00:02,000\n- We left.\n- Why?\n")
    with pytest.raises(InputError, match="marks a change of speaker at '- Why"):
        _ = CaseFiles.of([talk, dialogue]).turns


def test_channels(talk):
    call = saved(talk.parent, "talk.stm", "talk A Anna 0 3 we left\ntalk B Tom 1 2 why\n")
    tom = CaseFiles.of([talk, call], who="Tom")
    assert (tom.channel, tom.turns) == ("B", [(1, 2)]) and said(call, channel="1") == "we left"
    from_zero = saved(talk.parent, "talk.ctm", "talk 0 0 1 left\ntalk 1 0 1 right\n")
    assert said(from_zero, channel="B") == "right"
    with pytest.raises(InputError, match="several channels"):
        said(from_zero)


def test_the_files_of_a_recording(talk):
    names = ["a/day1.wav", "b/day1.wav", "a/day1.wav.txt", "b/day1.rttm", "a/v1.2.wav", "c/v1.2.srt"]
    groups = [
        [names.index(str(path)) for path in group] for group in group_case_files(list(map(Path, names)))
    ]
    assert groups == [[0, 2], [1, 3], [4, 5]]
    forms = [write_transcript(talk.with_suffix(suffix)) for suffix in (".txt", ".json", ".srt")]
    assert CaseFiles.of(forms, who="Tom").transcript.suffix == ".json"
    with pytest.raises(InputError, match="neither audio that can be decoded, nor a transcript"):
        CaseFiles.of([saved(talk.parent, "talk.rtf", "{\\rtf1 we left}")])
    code = (
        "import sys, pathlib; from sv_tools.formats.case_files import CaseFiles; "
        "print(CaseFiles.of(list(map(pathlib.Path, sys.argv[1:])), who='Tom').turns, "
        "{'polars', 'av'} & set(sys.modules))"
    )
    assert "[(2.0, 4.0)] set()" in shell(
        sys.executable, "-c", code, talk, write_transcript(talk.with_suffix(".rttm"))
    )


def test_words_with_no_times_get_none(tmp_path):
    words = [
        {"word": word, "start": at, "end": at + 0.5} for at, word in enumerate("we left at 10 or so".split())
    ]
    words[3] = {"word": "10"}
    document = {"segments": [{"start": 0, "end": 6, "text": "we left at 10 or so", "words": words}]}
    case = CaseFiles.of([saved(tmp_path, "a.json", json.dumps(document))])
    assert case.rows["start"].to_list() == [0, 1, 2, None, 4, 5]
    assert case.timed_rows["token"].to_list() == ["we", "left", "at", "or", "so"]
    grid = saved(tmp_path, "a.TextGrid", textgrid({"Anna": [("yes", 0, 1), ("I quite forgot", 1, 5)]}))
    assert CaseFiles.of([grid]).rows["start"].null_count() == 4


CUE = "00:00:0{}.000 --> 00:00:0{}.000\n".format
CHAT = "@Begin\n*PAR:\t&-um <i like> [/] i (be)cause &=laughs xxx no:: dog@c [* p] +...\n@End\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.lab", "20 minutes\n", "20 minutes"),
        ("a.lab", "e poi siamo partiti\n", "e poi siamo partiti"),
        ("a.lab", "10 20 miles or so\n", "10 20 miles or so"),
        ("a.lab", "0 90000 sil\n90000 100000 b+a\n100000 110000 b-a+d\n110000 120000 a-d\n", "sil b a d"),
        ("a.lab", "0 900000 uh-huh -4.5\n", "uh-huh"),
        ("a.lab", "0.0 1.5 we left\n1.5 2 then\n", "we left then"),
        (
            "a.mlf",
            '#!MLF!#\n"*/a.rec"\n0 9 \\303\\247a -1\n9 20 "\'em"\n20 30 \\\'cause\n.\n',
            "ça 'em 'cause",
        ),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\n0 9 n -1 NO\n9 20 ow -2\n20 30 w -1 1 -7\n.\n', "NO 1"),
        (
            "a.TextGrid",
            textgrid({"words": [("we", 6.25e-05, 1), ('item [1] ""x""', 1, 2)]}),
            'we item [1] "x"',
        ),
        (
            "a.TextGrid",
            textgrid({"ORT-MAU": [("we", 0, 1)], "KAN-MAU": [("wi", 0, 1)], "x": [("y", 0, 1)]}),
            "we",
        ),
        ("a.cha", CHAT, "um i like i cause [laughs] no dog"),
        ("a.stm", "a 1 x 0 1 { yes / yeah } so;tag\na 1 x 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\n", "yes so"),
        (
            "a.vtt",
            f"WEBVTT\n\n{CUE(0, 1)}a<00:00:00.500><c> b</c>\n\n{CUE(1, 2)}a b\nc\n\n{CUE(2, 3)}c\nd\n",
            "a b c d",
        ),
        (
            "a.vtt",
            f"WEBVTT\n\n{CUE(0, 1)}no\n\n{CUE(1, 2)}no\n\n{CUE(2, 3)}\n{CUE(3, 4)}42 &amp; so\n",
            "no no 42 & so",
        ),
        (
            "a.json",
            '{"transcription": [{"offsets": {"from": 0, "to": 9}, "text": "[_BEG_] we left"}]}',
            "we left",
        ),
        (
            "a.json",
            '{"text": "we left", "chunks": [{"timestamp": [0, null], "text": " we left"}]}',
            "we left",
        ),
    ],
)
def test_what_is_read(tmp_path, name, text, expected):
    assert said(saved(tmp_path, name, text)) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.TextGrid", textgrid({"phones": [("W", 0, 1)]}), "no tier of words, only: 'phones'"),
        ("a.TextGrid", textgrid({"Reporter": [("a b", 0, 1)], "Anna": [("c d", 1, 2)]}), "several speakers"),
        ("a.TextGrid", textgrid({"words": [("we", 2, 1)]}), "runs from 2 s to 1 s"),
        ("a.vtt", f"WEBVTT\n\n{CUE(0, 1)}we\n\nleft\n", "line 6: this is not a whole cue"),
        ("a.srt", "1\n00:00:00,000 --> 00:00:02,000\nwe\n\n2\n00:00:0", "line 5: this is not a whole cue"),
        ("a.json", '{"results": []}', "not a transcript as Whisper writes it"),
        ("a.stm", "a 1 x zero 1 we\n", "line 1: expected 'file channel speaker"),
        ("a.lab", "0 900000 we\nleft\n", "line 2: expected 'start end label'"),
    ],
)
def test_what_is_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        said(saved(tmp_path, name, text))


def test_word_tables_and_tracked_changes(tmp_path):
    document = docx.Document()
    table = document.add_table(0, 3)
    for row in [("Time", "Speaker", "Text"), ("00:00:01", "Anna", "We left"), ("00:00:04", "Tom", "Why")]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    space = docx.oxml.ns.nsdecls("w")
    for change in (
        f"<w:ins {space}><w:r><w:t> early</w:t></w:r></w:ins>",
        f"<w:del {space}><w:r><w:delText> late</w:delText></w:r></w:del>",
    ):
        table.cell(1, 2).paragraphs[0]._p.append(docx.oxml.parse_xml(change))
    document.save(tmp_path / "a.docx")
    turns = [(turn.speaker, turn.text, turn.span) for turn in read_transcript(tmp_path / "a.docx")]
    assert turns == [("Anna", "We left early", (1, 4)), ("Tom", "Why", (4, math.inf))]


@needs_shared
@pytest.mark.parametrize(
    ("name", "who", "opening", "timed"),
    [
        ("batchalign2-test.cha", None, "Hello this is a test of wake-up", True),
        ("batchalign2-utterance.TextGrid", "PAR1", "this is a test of batchline.", False),
        ("kallaama-fuc_41710.trs", None, "[musique] [musique] 92 POINT 2 FM musidal", False),
        ("mfa-vietnamese.TextGrid", None, "ở địa bàn", False),
        ("native-whisperx-whisperx-parity-sample.json", "SPEAKER_01", "second speaker", True),
        ("polyglotdb-fave_test.TextGrid", "Interviewer", "MURDER KNOW", True),
        ("pyannote-audio-sample.stm", "Sheila", "Hello? Neither did I.", False),
        ("speach-test.eaf", None, "How do you read this? このリンゴ、おいしいね！ What", False),
        ("webvtt-py-sample.srt", None, "Caption text #1 Caption text #2", False),
    ],
)
def test_files_of_other_tools(name, who, opening, timed):
    case = CaseFiles.of([SHARED / "formats/users" / name], who=who)
    assert " ".join(case.rows["token"]).startswith(opening) and (case.timed_rows is not None) == timed
