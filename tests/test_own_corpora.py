import gzip
import json

import numpy as np
import pytest
import soundfile
from helpers import bursts, refused, rows, sv, write
from transcripts import TURNS, rttm, write_transcript

from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.token_sources import token_source


def sound(path, seconds=5, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.stack([bursts(seconds) // (n + 1) for n in range(channels)], 1), 8000)


def prepared(source, *options):
    sv("prepare-data", *options, source, data := source.parent / "data")
    return data


def words_by_side(data, timed=False):
    tokens = token_source(data, timed).whole()
    return {
        side: " ".join(tokens.vocabulary[at] for at in tokens.ids[start:end])
        for side, start, end in zip(tokens.sides, tokens.offsets, tokens.offsets[1:], strict=False)
    }


def test_a_side_for_each_speaker_of_a_conversation(tmp_path):
    sound(tmp_path / "corpus/talk.wav")
    write_transcript(tmp_path / "corpus/talk.json", [*TURNS, ("Tom", 4.25, 5, "yes")])
    data = prepared(tmp_path / "corpus")
    assert [row[1:] for row in rows(data / "segments")] == [
        ["talk", "0.0", "2.0"],
        ["talk", "4.0", "4.25"],
        ["talk", "2.0", "4.0"],
    ]
    expected = {"Anna-talk": "we left early at 10", "Tom-talk": "où ça yes"}
    assert words_by_side(data) == words_by_side(data, timed=True) == expected
    assert token_source(data, True).whole().starts.tolist() == [0, 0.5, 1, 4, 4.25, 2, 2.5, 4.25]
    assert read_data_dir(data).states_sessions and not (data / "side2session").exists()


def test_one_rttm_file_for_several_recordings(tmp_path):
    turns = [("SPEAKER_00", 0, 2, ""), ("Tom", 2, 4, "")]
    for name in "ab":
        sound(tmp_path / f"corpus/{name}.wav")
    write(tmp_path / "corpus", all__rttm=[rttm(turns, "a"), rttm(turns, "b")])
    for source in ("corpus", "corpus/all.rttm"):
        speakers = read_data_dir(prepared(tmp_path / source)).speakers.values()
        assert sorted(speakers) == ["Tom", "Tom", "a-SPEAKER_00", "b-SPEAKER_00"]


def test_a_folder_or_a_row_picks_its_speaker(tmp_path):
    write_transcript(tmp_path / "corpus/anna/one.TextGrid")
    write(tmp_path / "corpus/rita", two__txt=["Interviewer: Why?", "P: No reason."])
    assert "Interviewer (1 words), P (2 words). Which is rita? Give --who" in refused(
        "prepare-data", tmp_path / "corpus", tmp_path / "data"
    )
    data = prepared(tmp_path / "corpus", "--who=P")
    assert words_by_side(data) == {"anna-one": "we left early at 10", "rita-two": "no reason"}
    write(
        tmp_path,
        list__csv=[
            "speaker,transcript,who",
            "Anna,corpus/anna/one.TextGrid,",
            "x,corpus/anna/one.TextGrid,Tom",
        ],
    )
    assert list(words_by_side(prepared(tmp_path / "list.csv"), timed=True).values()) == [
        "we left early at 10",
        "où ça",
    ]


def test_every_file_is_accounted_for(tmp_path, caplog):
    sound(tmp_path / "elsewhere/a.wav")
    write(tmp_path / "corpus/anna", a__pdf=["%PDF"])
    assert "anna/a.pdf. To use one, save it" in refused(
        "prepare-data", tmp_path / "corpus", tmp_path / "data"
    )
    (tmp_path / "corpus/anna/day").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "corpus/anna/loop").symlink_to(tmp_path / "corpus")
    assert rows(prepared(tmp_path / "corpus") / "side2session") == [["anna-day-a", "anna-day"]]
    assert "Left out, as not a speaker's audio or transcript" in caplog.text
    sound(tmp_path / "corpus/stray.wav")
    assert "Nothing says who speaks in" in refused("prepare-data", tmp_path / "corpus", tmp_path / "data")


@pytest.mark.parametrize(
    "lines",
    [
        ["speaker,audio", "x,a.wav", "x,b.wav"],
        ["speaker,audio,session,start,end", "x,a.wav,,1,2", "x,b.wav,,1,2"],
    ],
)
def test_sessions_are_never_assumed(tmp_path, lines):
    for name in "ab":
        sound(tmp_path / f"{name}.wav")
    manifest = write(tmp_path, list__csv=lines) / "list.csv"
    data = prepared(manifest)
    assert not (data / "side2session").exists() and not read_data_dir(data).states_sessions
    assert [row[1] for row in rows(prepared(manifest, "--file-sessions") / "side2session")] == ["a", "b"]


def test_rows_that_look_like_something_else(tmp_path):
    write(tmp_path, a__tsv=["speaker\tsentence", 'x\t"We left', "y\tthen", 'z\tso"', 'w\t"A ""b"""'])
    assert list(words_by_side(prepared(tmp_path / "a.tsv")).values()) == ["a b", "we left", "then", "so"]
    write_transcript(tmp_path / "call.srt", TURNS[:1])
    write(
        tmp_path,
        a__csv=["exhibit,speaker,text", "# a note", "#1,x,call.srt", '#2,y,"Amazon.com,', 'he said"'],
    )
    assert list(words_by_side(prepared(tmp_path / "a.csv")).values()) == [
        "we left early",
        "amazon com he said",
    ]


def test_segments_and_channels(tmp_path):
    sound(tmp_path / "a.wav", channels=2)
    manifest = tmp_path / "list.csv"
    write(tmp_path, list__csv=["speaker,audio,channel,start,duration", "x,a.wav,0,0,1", "y,a.wav,1,1,1.5"])
    data = prepared(manifest)
    assert [row[1:] for row in rows(data / "segments")] == [["a-A", "0.0", "1.0"], ["a-B", "1.0", "2.5"]]
    assert [row[2] for row in rows(data / "reco2file_and_channel")] == ["A", "B"]
    write(tmp_path, list__csv=["speaker,audio,start,end", "x,a.wav,8000,16000"])
    assert "If the times count samples, end their columns' names in _samples" in refused(
        "prepare-data", manifest, data
    )
    for header in ("speaker,audio,start_samples,end_samples", "ID,spk_id,wav,start,stop,duration"):
        row = "x,a.wav,8000,16000" if "speaker" in header else "u,x,$data_root/a.wav,8000,16000,5.0"
        write(tmp_path, list__csv=[header, row])
        assert rows(prepared(manifest) / "segments")[0][1:] == ["a", "1.0", "2.0"]
    write(tmp_path, list__csv=["speaker,audio", "x,a.wav", "y,a.wav"])
    assert "line 3: x and y would get the same sound" in refused("prepare-data", manifest, data)


@pytest.mark.parametrize("path", ["{}.mp3", "clips/{}.mp3", "{}"])
def test_common_voice(tmp_path, path):
    for name in "ab":
        sound(tmp_path / f"corpus/clips/{name}.mp3", 1)
    lines = [
        "client_id\tpath\tsentence_id\tsentence\tgender\tsegment",
        f'x\t{path.format("a")}\t9f\t"Go, then\tmale_masculine\t',
    ]
    write(tmp_path / "corpus", validated__tsv=lines)
    assert rows(prepared(tmp_path / "corpus") / "spk2gender") == [["x", "m"]]
    write(tmp_path / "corpus", validated__tsv=[*lines, f"y\t{path.format('b')}\t8e\tNo"])
    data = prepared(tmp_path / "corpus")
    assert list(words_by_side(data).values()) == ["go then", "no"] and not (data / "spk2gender").exists()
    assert rows(data / "wav.scp")[1][1] == str(tmp_path / "corpus/clips/b.mp3")


RECORDING = {"id": "a", "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}]}
SUPERVISION = {
    "id": "u",
    "recording_id": "a",
    "start": 1,
    "duration": 2,
    "channel": 1,
    "speaker": "x",
    "text": "we left",
}
CUT = {"id": "c", "start": 0.5, "recording": RECORDING, "supervisions": [SUPERVISION | {"start": 0.5}]}
NEMO = {"audio_filepath": "a.wav", "offset": 1, "duration": 2, "label": "x", "text": "we left"}
SPEECHBRAIN = {
    "u": {"wav": {"file": "{root}/a.wav", "start": 8000, "stop": 24000}, "spk_id": "x", "words": "we left"}
}


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("my_supervisions.jsonl.gz", SUPERVISION),
        ("cuts.json", [CUT]),
        ("nemo.json", NEMO),
        ("train.json", SPEECHBRAIN),
    ],
)
def test_other_toolkits_manifests(tmp_path, name, record):
    sound(tmp_path / "a.wav", channels=2)
    for file, content in [(name, record), ("my_recordings.jsonl.gz", RECORDING)]:
        (tmp_path / file).write_bytes(
            (gzip.compress if file.endswith(".gz") else bytes)(json.dumps(content).encode())
        )
    data = prepared(tmp_path / name)
    assert rows(data / "segments")[0][2:] == ["1.0", "3.0"] and rows(data / "utt2spk")[0][1] == "x"
    assert list(words_by_side(data).values()) == ["we left"]
    if record not in (NEMO, SPEECHBRAIN):
        assert rows(data / "reco2file_and_channel") == [["a-B", "a", "B"]]


def test_a_manifest_never_gives_a_command(tmp_path):
    source = {"type": "command", "channels": [0, 1], "source": "cat a.wav"}
    write(tmp_path, cuts__jsonl=[json.dumps(CUT | {"recording": {"id": "a", "sources": [source]}})])
    assert "line 1: the recording 'a' is not a plain file" in refused(
        "prepare-data", tmp_path / "cuts.jsonl", tmp_path / "data"
    )
