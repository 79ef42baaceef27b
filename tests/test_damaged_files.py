"""Limits, and seeded fuzzing: a damaged file is read or refused, and never crashes a reader."""

import gzip
import json
import os
import random
import re
import time
import zipfile

import numpy as np
import pytest
import soundfile
from helpers import bursts, refused, write
from test_audio import encode
from test_own_corpora import CUT, NEMO, SPEECHBRAIN
from test_tables import KEYS, SCORES
from transcripts import TURNS, WRITERS, rttm, write_transcript

from sv_tools.corpora.own import read_corpus
from sv_tools.errors import InputError
from sv_tools.formats import tables, texts
from sv_tools.formats.audio import Source, stream_audio
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.markup import typed_turns
from sv_tools.formats.tokens import to_tokens
from sv_tools.formats.transcript_files import read_transcript
from sv_tools.formats.trials import read_scores, read_trials

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "120"))
PIECES = [
    *"\n\n\t \r,;:\"'#\\<>[]{}()|-.0é\x15\x1f",
    *"-1 1e999 nan 99999999999999999999 null true [] {} --> </s> 0:00 ² ٣ speaker words <NA> ///".split(),
]


def mutated(text, rng):
    """With a few of its words, numbers, marks or lines removed, repeated or replaced."""
    parts = re.findall(r"\w+|.", text, re.DOTALL) if rng.random() < 0.8 else text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.choice([0, 1, 1, 3])] = rng.choice(
            [[], [rng.choice(PIECES)], parts[at // 2 :][:1]]
        )
    return "".join(parts)


def decoded(path):
    with stream_audio(Source("test", str(path)), 8000) as (blocks, _, _):
        assert all(np.isfinite(block).all() for block in blocks)


def as_case(path):
    for who in ("Anna", None):
        try:
            case = CaseFiles.of([path.with_suffix(".wav"), path], who=who)
            assert all(0 <= start < end <= 5 for start, end in case.turns or [])
            if case.transcript:
                to_tokens(case.rows.rename({"file": "side"}), sorted(set(case.rows["file"])), words=True)
        except InputError:
            if who is None:
                raise


SAMPLES = {f"talk{suffix}": (writer(TURNS), as_case) for suffix, writer in WRITERS.items()} | {
    "talk.rttm": (rttm(TURNS), as_case),
    "talk.mlf": ('#!MLF!#\n"*/a.rec"\n0 90000 n-o+w -1 NO\n90000 200000 \\303\\247 -2\n.\n', as_case),
    "talk.lab": ("0 90000 we\n90000 200000 left\n", as_case),
    "talk.ctm": ("talk A 0.5 0.2 we 0.9\ntalk A 1 0.2 left\n", as_case),
    "list.csv": (
        "speaker,audio,text,channel,start,duration\nx,a.wav,we,1,0,1\ny,a.wav,no,0,1,2\n",
        read_corpus,
    ),
    "cuts.jsonl": (json.dumps(CUT), read_corpus),
    "nemo.json": (json.dumps(NEMO), read_corpus),
    "train.json": (json.dumps(SPEECHBRAIN), read_corpus),
    "key": ("\n".join(KEYS["sre08"]), read_trials),
    "scores": ("\n".join(SCORES["pandas"]), read_scores),
    "output": ("\n".join(SCORES["sre10"]), read_scores),
    "text": (
        'utt,text,topic\na,"we, so",x\nb,no,y\n',
        lambda path: tables.read_keyed_lines(path, "utterance", "text"),
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_is_read_or_refused(tmp_path, name):
    (text, read), path, rng = SAMPLES[name], tmp_path / name, random.Random(name)
    for sound in ("talk.wav", "a.wav"):
        soundfile.write(tmp_path / sound, bursts(5), 8000)
    path.write_text(text, encoding="utf-8")
    if read is not as_case:
        read(path)
    for _ in range(ROUNDS):
        path.write_text(damaged := mutated(text, rng), encoding="utf-8")
        try:
            read(path)
        except InputError as error:
            assert str(tmp_path) in str(error) and len(str(error)) < 1500, damaged


@pytest.mark.parametrize(
    "name", ["a.m4a", "a.webm", "a.wma", "a.mp3", "a.flac", "a.caf", "a.w64", "a.aiff", "a.voc", "a.docx"]
)
def test_damaged_containers_are_read_or_refused(tmp_path, name):
    codecs = {
        ".m4a": "aac",
        ".webm": "libopus",
        ".wma": "wmav2",
        ".mp3": "libmp3lame",
        ".flac": "flac",
        ".aiff": "pcm_s16be",
    }
    path, rng = tmp_path / name, random.Random(name)
    if name == "a.docx":
        read, content = read_transcript, write_transcript(path).read_bytes()
    else:
        read, content = (
            decoded,
            encode(path, codecs.get(path.suffix, "pcm_s16le"), [bursts(1)[:4000]]).read_bytes(),
        )
    for _ in range(ROUNDS // 5):
        damaged = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(-min(len(content), 700), 200)] = rng.choice(
                [0, 1, 127, 255, rng.randrange(256)]
            )
        path.write_bytes(damaged)
        try:
            read(path)
        except InputError as error:
            assert name in str(error)


def test_long_lines_and_ids_are_refused_briefly(tmp_path):
    write(tmp_path, utt2spk=["a s", "b s"], text=["a yes", "b " + "word " * 1_000_000])
    assert "text, line 2: the line has over 4,000,000 characters" in refused("validate-data", tmp_path)
    message = refused("validate-data", write(tmp_path, utt2spk=["a s", "b " + "x" * 100_000]))
    assert "utt2spk, line 2: the field 'xxx" in message and len(message) < 500


def test_size_and_nesting(tmp_path):
    with zipfile.ZipFile(tmp_path / "large.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(texts.MOST_STRUCTURED_BYTES + 1))
    with (tmp_path / "large.srt").open("wb") as file:
        file.truncate(texts.MOST_TRANSCRIPT_BYTES + 1)
    write(
        tmp_path,
        deep__json=["[" * 100_000],
        deep__eaf=["<a>" * 101 + "</a>" * 101],
        entities__trs=['<!DOCTYPE Trans [<!ENTITY a "aaaa">]><Trans>&a;</Trans>'],
    )
    causes = {"large": r"more than the \d+ MB", "deep": "nested", "entities": "declares XML entities"}
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=causes[path.stem]):
            read_transcript(path)
    (tmp_path / "list.gz").write_bytes(gzip.compress(bytes(3 * texts.MEGABYTE)))
    with pytest.raises(InputError, match="more than the 2 MB"):
        texts.read_text(tmp_path / "list.gz", 2 * texts.MEGABYTE)


@pytest.mark.parametrize(
    "piece", ["1", "1:", "1:11 ", "[", "<i ", "A ", "Ab: ", " ", "- ", "&a", "0.1 ", "<v a"]
)
def test_mark_up_takes_linear_time(piece):
    started = time.process_time()
    typed_turns(["Anna: 0:01", f"a{piece * 20_000}a", f"{piece * 20_000}a"])
    assert time.process_time() - started < 2  # a pattern that backtracks takes minutes
