import gzip

import pytest
import soundfile
from helpers import bursts, refused, rows, sv, write


def sound(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, bursts(1), 8000)


def test_folder_tree(tmp_path):
    tree = tmp_path / "my corpus"
    for name in ("José M/day 1/a.wav", "José M/day 1/b.FLAC", "Bo/$(x).wav", "Bo/.hidden.wav"):
        sound(tree / name)
    write(tree / "José M/day 1", a__wav__txt=["Hello,", "you."], b__ctm=["b 1 0.1 0.2 hi"])
    assert "these have none: " + str(tree / "Bo/$(x).wav") in refused("prepare-data", tree, tmp_path / "data")
    options = ["prepare-data", "--file-sessions", tree, tmp_path / "data"]
    assert f"no transcript for {tree}/Bo/$(x).wav" in refused(*options)
    sv(*options, "--only=audio")
    assert not (tmp_path / "data/text").exists()
    write(tree / "Bo", **{"$(x).txt": []})
    assert "$(x).txt has no words" in refused(*options)
    write(tree / "Bo", **{"$(x).txt": ["No."]})
    sv(*options)
    assert not (tmp_path / "data/words.ctm").exists()  # the other sides would have no timed words
    assert rows(tmp_path / "data/side2session") == [
        ["Bo-$(x)", "Bo-$(x)"],
        ["José_M-day_1-a", "José_M-day_1"],
        ["José_M-day_1-b", "José_M-day_1"],
    ]
    assert (
        "text: 4 words" in (found := sv("validate-data", tmp_path / "data"))
        and "3 recordings at 8000 Hz" in found
    )
    (tmp_path / "data/text").write_text((tmp_path / "data/text").read_text().replace("hi", "ho"))
    assert "has been edited" in refused(*options)


@pytest.mark.parametrize(
    "manifest",
    [
        'speaker,audio,gender,text,start,end\nx,a.wav,m,"Yes, well",0,0.5\ny,b.wav,f,No,0.25,1\n',
        "\ufeffInterviews;;;;;;\r\n;;;;;;\r\nNotes;Sex;Speaker ID;File "
        "name;Transcript;Start;End\r\n;Male;x ;a.wav;Yes, well;0;0,5\r\n;;;;;;\r\nold;F;y;b.wav;No;0:00.25;1",
        "SPEAKER\tPATH\tGENDER\tTEXT\tSTART\tEND\nx\t./a.wav\tM\tYes, "
        "well\t0\t.5\ny\tb.wav\tF\tNo\t0.25\t1\n",
    ],
)
def test_manifests(tmp_path, manifest):
    for name in "ab":
        sound(tmp_path / f"{name}.wav")
    (tmp_path / "list.csv").write_bytes(manifest.encode())
    sv("prepare-data", tmp_path / "list.csv", tmp_path / "data")
    assert rows(tmp_path / "data/segments") == [
        ["x-a-0000000", "a", "0.0", "0.5"],
        ["y-b-0000025", "b", "0.25", "1.0"],
    ]
    assert rows(tmp_path / "data/text")[0][1:] == ["Yes,", "well"] and rows(tmp_path / "data/spk2gender") == [
        ["x", "m"],
        ["y", "f"],
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["speaker,audio", "x,gone.wav"], "line 2: The audio file"),
        (["speaker,text", "x,yes, well"], "line 2: there are more fields"),
        (["speaker,text", "x,a", "X,b"], "line 3: the speaker 'X' was spelt 'x'"),
        (["who,what", "x,y"], "has no header"),
        (["speaker,audio", "x,touch made |"], "does not exist"),
        (["speaker,transcript", "x,gone.srt"], "line 2: The transcript file"),
        (["speaker,transcript", "x,notes.pdf"], "line 2: the transcript 'notes.pdf' names a file of a kind"),
        (["speaker,text", 'x,"we left', "y,then", 'z,so"'], "line 2: a quotation runs on"),
        (["speaker,text", "x,a", "y,"], "list.csv, line 3. Add one"),
        (
            ["speaker,text,session", "x,a,1", "x,b,"],
            "list.csv, line 3. Give each one, or give --file-sessions",
        ),
    ],
)
def test_manifest_faults(tmp_path, lines, message):
    assert message in refused(
        "prepare-data", write(tmp_path, list__csv=lines) / "list.csv", tmp_path / "data"
    )
    assert not (tmp_path / "data").exists()


def test_librispeech_layout(tmp_path):
    root = write(
        tmp_path / "LibriSpeech",
        SPEAKERS__TXT=[";ID  |SEX| SUBSET", "84   | F | dev-clean  | 8.02 | A Reader"],
    )
    sound(root / "dev-clean/84/121/84-121-0000.flac")
    (root / "dev-clean/84/121/84-121.trans.txt").write_text("84-121-0000 GO DO\n")
    sv("prepare-data", "--corpus=librispeech", root / "dev-clean", tmp_path / "data")
    assert (
        rows(tmp_path / "data/spk2gender") == [["librispeech-0084", "f"]]
        and rows(tmp_path / "data/side2session")[0][1] == "84-121"
    )


def test_switchboard_layout(tmp_path):
    said = ["[laughter-yes]", "tha[t]-", "[silence]", "[bidness/business]", "them_1", "[noise]", "<b_aside>"]
    files = {
        "sw2001A-ms98-a-trans.text": [
            "sw2001A-ms98-a-0001 0.0 1.0 [silence]",
            f"sw2001A-ms98-a-0002 1.0 9.0 {' '.join(said)}",
        ],
        "sw2001A-ms98-a-word.text": [
            f"sw2001A-ms98-a-0002\t{at + 1}.0\t{at + 1}.5\t{word}" for at, word in enumerate(said)
        ],
    }
    write(tmp_path / "corpus/20/2001", **files)
    write(
        tmp_path / "tables",
        call_con_tab__csv=['2001, "A", 1020, "5550100", 5, 303, "", "Y"'],
        caller_tab__csv=['1020, 9, "N", "FEMALE", 1950'],
    )
    sv(
        "prepare-data",
        "--corpus=switchboard",
        "--table",
        tmp_path / "tables",
        tmp_path / "corpus",
        tmp_path / "data",
    )
    assert rows(tmp_path / "data/text") == [["sw2001A-0002", "yes", "tha-", "bidness", "them", "[noise]"]]
    assert rows(tmp_path / "data/side2channel") == [["sw2001A", "1"]] and "words.ctm: 5 words" in sv(
        "validate-data", tmp_path / "data"
    )


def test_voxceleb_layout(tmp_path):
    for name in ("id1/v/1", "id1/w/1", "id2/x/1", "id2/x/2", "id3/y/1", "id3/y/2", "id3/z/1"):
        sound(tmp_path / f"corpus/wav/{name}.wav")
    write(tmp_path, trials=["1 id1/v/1.wav id1/w/1.wav", "0 id1/v/1.wav id2/x/1.wav"])
    sv(
        "prepare-data",
        "--corpus=voxceleb",
        "--table",
        tmp_path / "trials",
        tmp_path / "corpus",
        tmp_path / "data",
    )
    sv("make-protocol", tmp_path / "data", tmp_path / "protocol")
    assert rows(tmp_path / "protocol/splits/0/background") == [["id3/y/1.wav", "id3"], ["id3/z/1.wav", "id3"]]


def test_asterisk_layout(tmp_path):
    for name in ("digits/1", "beep"):
        sound(tmp_path / f"voice/{name}.wav")
    (tmp_path / "list.gz").write_bytes(
        gzip.compress(b"; Sounds\n\ndigits/1: uno (one)\nbeep: [a tone]\ngone: nada\n")
    )
    sv(
        "prepare-data",
        "--corpus=asterisk",
        "--table",
        tmp_path / "list.gz",
        tmp_path / "voice",
        tmp_path / "data",
    )
    assert rows(tmp_path / "data/text") == [["digits/1", "uno"]]
