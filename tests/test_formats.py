import contextlib
import shlex
import sys

import kaldi_native_io
import numpy as np
import pytest
import soundfile
from helpers import SHARED, bursts, needs_shared, refused, rows, shell, sv, write
from hypothesis import given, settings
from hypothesis import strategies as st

from sv_tools.corpora.manifest import from_manifest
from sv_tools.errors import InputError
from sv_tools.experiment.definition import read_systems
from sv_tools.formats import kaldi, labels, tables, words
from sv_tools.formats.audio import Source, stream_audio
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.splits import read_enrolments
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.tokens import to_tokens
from sv_tools.formats.trials import read_scores, read_trials

SAMPLES = SHARED / "formats"


def samples_of(location, rate=8000, **options):
    with stream_audio(Source("test", str(location), **options), rate) as (blocks, _, _):
        return np.concatenate(list(blocks))


CODINGS = [
    ("WAV", "PCM_16"),
    ("WAV", "PCM_24"),
    ("WAV", "FLOAT"),
    ("FLAC", "PCM_16"),
    ("MP3", "MPEG_LAYER_III"),
    ("OGG", "VORBIS"),
    ("NIST", "ULAW"),
    ("NIST", "ALAW"),
]


@pytest.mark.parametrize(("form", "coding"), CODINGS)
def test_audio_is_resampled_and_truncation_is_an_error(tmp_path, form, coding):
    path = tmp_path / "tone"
    soundfile.write(
        path, 0.25 * np.sin(2 * np.pi * 440 * np.arange(88200) / 22050), 22050, coding, format=form
    )
    np.testing.assert_allclose(
        samples_of(path)[500:31000], 8192 * np.sin(2 * np.pi * 440 * np.arange(500, 31000) / 8000), atol=500
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(InputError, match=r"truncated|shorter than its header"):
        samples_of(path)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_streamed_wav_headers_and_pipes(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", bursts(1), 8000)
    content = path.read_bytes()
    path.write_bytes(
        content[:4] + size.to_bytes(4, "little") + content[8:40] + size.to_bytes(4, "little") + content[44:]
    )
    np.testing.assert_array_equal(samples_of(f"cat {shlex.quote(str(path))}", is_command=True), bursts(1))
    with pytest.raises(InputError, match="status 3: no such tape"):
        samples_of("echo no such tape >&2; exit 3", is_command=True)


@needs_shared
def test_sphere_samples():
    for path in SAMPLES.glob("sphere/123_*.sph"):
        name = path.stem.removesuffix("_shn")
        expected, rate = soundfile.read(SAMPLES / f"sphere/ref/{name}.wav", dtype="int16", always_2d=True)
        np.testing.assert_array_equal(samples_of(path, rate, channel=1), expected[:, -1], path.name)
    with pytest.raises(InputError, match="2 channels and none is chosen"):
        samples_of(SAMPLES / "sphere/stereo.sph")


@needs_shared
def test_kaldi_samples(monkeypatch):
    def read(name, vectors=False):
        return dict(kaldi.read_table(kaldi.specifier_of(SAMPLES / "kaldi" / name), vectors=vectors))

    monkeypatch.chdir(SAMPLES / "kaldi/generated")
    pairs = [
        (f"generated/{n}.{kind}", f"generated/{n}.decoded.ark")
        for n in ("cm", "cm2", "cm3")
        for kind in ("ark", "scp")
    ]
    for name, reference in [
        *pairs,
        ("generated/dm.scp", "generated/fm.ark"),
        ("feats_ascii.ark", "feats.ark"),
    ]:
        found, expected = read(name), read(reference)
        assert found
        for key, matrix in found.items():
            np.testing.assert_allclose(matrix, expected[key], atol=1e-4)
    assert read("conf.ark", True).keys() == read("conf_ascii.ark", True).keys()
    for name in ("ali.ark", "feats_ascii.scp"):
        with pytest.raises(InputError, match="missing, truncated or of another type"):
            read(name)


@needs_shared
def test_token_samples():
    def tokens(name, **options):
        return labels.read_token_file(SAMPLES / name, **options)["token"].to_list()

    assert (
        tokens("ctm/lvc_hyp.ctm")[:4] == tokens("ctm/lvc_hypc.ctm")[:4] == ["THEY", "PRIDE", "ABOUT", "A;S"]
    )
    assert not any("ALT" in token and "<" in token for token in tokens("ctm/lvc_hyp.ctm"))
    assert tokens("ctm/test.cantonese.ctm")[0] == "食"
    assert (
        tokens("textgrid/mary.TextGrid")
        == tokens("textgrid/mary_longfile.TextGrid")
        == ["mary", "rolled", "the", "barrel"]
    )
    assert tokens("textgrid/mary.TextGrid", phones=True)[:2] == ["m", "ə"]
    assert tokens("htk/arctic_a0001.lab")[:3] == ["sil", "ao", "th"]
    assert tokens("htk/recout.mlf")[:3] == ["NO", "THATS", "ALL"]
    causes = {
        "mand_hyp.ctm": "not UTF-8",
        "all_tiers_have_the_same_name.TextGrid": "not clear which",
        "bobby_phones.TextGrid": "no tier of words",
        "bobby_phones_elan.TextGrid": "no tier of words",
    }
    for path in [*SAMPLES.glob("ctm/*tm"), *SAMPLES.glob("htk/*"), *SAMPLES.glob("textgrid/*.TextGrid")]:
        with (
            pytest.raises(InputError, match=causes[path.name])
            if path.name in causes
            else contextlib.nullcontext()
        ):
            assert tokens(path)


def test_our_archives_read_back_through_kaldis_code_and_pipes(tmp_path):
    matrices = {"a": np.arange(12, dtype=np.float32).reshape(4, 3), "é": np.zeros((0, 0), np.float32)}
    offsets = kaldi.write_archive(path := tmp_path / "a.ark", matrices.items())
    with kaldi_native_io.SequentialFloatMatrixReader(f"ark:{path}") as reader:
        assert {key: value.tolist() for key, value in reader} == {
            key: value.tolist() for key, value in matrices.items()
        }
    assert kaldi.read_entry("a", f"{path}:{offsets[0]}[1:2,0:1]").tolist() == [[3, 4], [6, 7]]
    with path.open("rb") as archive:
        assert "9 10 11 ]" in shell(
            sys.executable, "-m", "sv_tools", "copy-feats", "ark:-", "ark,t:-", stdin=archive
        )
    path.write_bytes(path.read_bytes()[:40])
    assert "truncated" in refused("copy-feats", f"ark:{path}", f"ark:{tmp_path}/copy.ark")
    assert not (tmp_path / "copy.ark").exists()


def test_a_file_name_never_becomes_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x; touch made |").touch()
    assert "Rename it" in refused("read-vectors", "x; touch made |", "out")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "text",
    [
        "b  t\r\na\ts\r\n\r\n",
        "\ufeffa,s\nb,t",
        "Speakers;\n;\nUtterance ID;Speaker ID\na;s\nb;t\n",
        '# note\n"a","s"\n"b","t"\na,s\n',
        "a s\rb t\r",
    ],
)
def test_tables_as_users_save_them(tmp_path, text):
    (tmp_path / "table").write_bytes(text.encode())
    assert tables.read_map(tmp_path / "table", "utterance", "speaker") == {"a": "s", "b": "t"}
    assert sorted(tables.read_keyed_lines(tmp_path / "table", "key", "rest").drop("line").rows()) == [
        ("a", "s"),
        ("b", "t"),
    ]


def test_line_numbers_survive_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", 50)
    write(tmp_path, table=["", *(f"u{n} s" for n in range(40)), "", "u3 other"])
    with pytest.raises(InputError, match="line 43: the utterance 'u3' is also"):
        tables.read_map(tmp_path / "table", "utterance", "speaker")


def test_sides_of_a_meeting_and_their_words(tmp_path):
    ctm = [
        ";; a comment",
        "m 1 0.5 0.2 Long 0.9",
        "m 1 2.5 0.2 aside",
        "m 1 4 0.2 speech",
        "m 1 20 0.2 nobody",
        "c b 1 0.2 call",
        "u3 1 1.5 0.2 again",
    ]
    segments = ["u2 meet 2 3", "u1 meet 0 9", "u3 solo 5 -1", "u4 solo 0 4"]
    write(
        tmp_path,
        utt2spk=["u1 x", "u2 y", "u3 y", "u4 y"],
        segments=segments,
        words__ctm=ctm,
        reco2file_and_channel=["meet m A", "solo c 2"],
    )
    assert read_data_dir(tmp_path).speakers == {"solo": "y", "x-meet": "x", "y-meet": "y"}
    tokens = token_source(tmp_path).whole()
    assert [tokens.vocabulary[at] for at in tokens.ids] == ["call", "again", "long", "speech", "aside"]
    assert (tokens.offsets.tolist(), tokens.starts[1]) == ([0, 2, 4, 5], 6.5)


def test_a_folder_of_label_files(tmp_path):
    data = write(tmp_path / "data", utt2spk=["a s", "b s"])
    write(
        data / "labels",
        a__lab=["0 1000000 AA", "1000000 3000000 aa"],
        all__mlf=["#!MLF!#", '"*/b.rec"', "0 500000 t -3.5", "."],
    )
    sv("read-tokens", "--phones", "--source=labels", data, tmp_path / "tokens")
    assert [row[3:] for row in rows(tmp_path / "tokens/tokens.ctm") if row[4] != "<s>"] == [
        ["0.1", "AA"],
        ["0.2", "aa"],
        ["0.05", "t"],
    ]


def _tokens(path):
    found = labels.read_token_file(path)
    return to_tokens(found.rename({"file": "side"}), sorted(set(found["file"])), words=True)


PARSERS = {
    "table": lambda path: tables.read_map(path, "a", "b"),
    "enroll": read_enrolments,
    "trials": read_trials,
    "scores": read_scores,
    "lexicon": words.read_lexicon,
    "a.ctm": _tokens,
    "a.lab": _tokens,
    "a.txt": _tokens,
    "a.TextGrid": _tokens,
    "a.csv": from_manifest,
    "a.conf": lambda path: read_systems(str(path)),
}
PIECES = [
    *" \t\n\n\n\r,;\"'#.*=\\{}\0",
    *(
        "a b 1 0 -2.5 1e999 nan é target model side score speaker text start #!MLF!# <ALT> <s> stream "
        "like weight --floor"
    ).split(),
]


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25),
    st.sampled_from(["", " "]),
    st.sampled_from([b"", b"", b"", b"\xff"]),
)
def test_parsers_read_or_refuse_anything(tmp_path_factory, name, pieces, glue, tail):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(glue.join(pieces).encode() + tail)
    try:
        PARSERS[name](path)
    except InputError as error:
        assert name in str(error)


@settings(max_examples=150)
@given(
    st.sampled_from(["WAV", "NIST"]),
    st.lists(st.tuples(st.integers(4, 200), st.integers(0, 255)), max_size=3),
    st.integers(1, 3000),
)
def test_damaged_audio_headers_are_read_or_refused(tmp_path_factory, form, damage, length):
    soundfile.write(path := tmp_path_factory.getbasetemp() / "damaged", bursts(1)[:500], 8000, format=form)
    content = bytearray(path.read_bytes())
    for place, value in damage:
        content[place] = value
    path.write_bytes(content[:length])
    try:
        with stream_audio(Source("test", str(path)), 8000) as (blocks, _, _):
            assert all(np.isfinite(block).all() for block in blocks)
    except InputError as error:
        assert "damaged" in str(error)
