import shlex

import av
import numpy as np
import pytest
import soundfile

from sv_tools.errors import InputError
from sv_tools.formats.audio import Source, duration_of, sample_rate_of, stream_audio, write_wav
from sv_tools.formats.file_kinds import kind_of

RATE = 16000
TONE = (8000 * np.sin(2 * np.pi * 440 * np.arange(3 * RATE) / RATE)).astype(np.int16)


def samples_of(location, **options):
    with stream_audio(Source("test", str(location), **options), RATE) as (blocks, _, _):
        return np.concatenate(list(blocks))


def encode(path, codec, channels=(TONE,), options=None, video=False):
    layout = "mono" if len(channels) == 1 else "stereo"
    with av.open(str(path), "w", options=options) as container:
        pictures = container.add_stream("mpeg4", 1, width=16, height=16) if video else None
        sound = container.add_stream(codec, RATE, layout=layout, bit_rate=32000 * len(channels))
        frame = av.AudioFrame.from_ndarray(np.stack(channels, 1).reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*sound.encode(frame), *sound.encode(None)])
        for picture in [*(av.VideoFrame(16, 16, "yuv420p") for _ in range(6)), None] if video else []:
            container.mux(pictures.encode(picture))
    return path


def assert_is_the_tone(samples, seconds=3):
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.06 * seconds)
    spectrum = np.abs(np.fft.rfft(samples[RATE : 2 * RATE]))
    assert spectrum.argmax() == 440 and spectrum.max() / (RATE / 2) == pytest.approx(8000, rel=0.15)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.m4a", "aac"),
        ("video.mp4", "aac"),
        ("a.webm", "libopus"),
        ("a.opus", "libopus"),
        ("a.wma", "wmav2"),
        ("a.mp3", "libmp3lame"),
        ("mp3.wav", "libmp3lame"),
        ("adpcm.wav", "adpcm_ima_wav"),
        ("a.flac", "flac"),
        ("a.caf", "pcm_s24le"),
        ("a.mka", "pcm_u8"),
        ("a.aiff", "pcm_s16be"),
        ("a.au", "pcm_mulaw"),
        ("a.w64", "pcm_s16le"),
        ("a.avi", "pcm_f32le"),
    ],
)
def test_every_container_is_read_whole_or_refused(tmp_path, name, codec):
    options = {"movflags": "faststart"} if codec == "aac" else None
    path = encode(tmp_path / name, codec, options=options, video=name.startswith("video"))
    assert_is_the_tone(samples := samples_of(path))
    assert duration_of(Source("test", str(path))) == pytest.approx(len(samples) / RATE, abs=0.001)
    assert sample_rate_of(Source("test", str(path))) == RATE
    path = path.rename(tmp_path / "no ending")
    assert kind_of(path) == "audio"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        samples_of(path)


def test_files_with_no_true_length(tmp_path):
    whole = encode(tmp_path / "a.mp3", "libmp3lame").read_bytes()
    (tmp_path / "joined.mp3").write_bytes(whole * 3)
    assert_is_the_tone(samples_of(tmp_path / "joined.mp3"), 9)
    # A dense start makes the length that is estimated from the first frames too short.
    untagged = {"write_xing": "0", "id3v2_version": "0"}
    dense = encode(tmp_path / "b.mp3", "libmp3lame", (TONE, TONE), untagged).read_bytes()
    (tmp_path / "variable.mp3").write_bytes(dense + dense)
    assert_is_the_tone(samples_of(tmp_path / "variable.mp3"), 6)
    flac = bytearray(encode(tmp_path / "a.flac", "flac").read_bytes())
    flac[22:26] = bytes(4)  # the count of samples, which a writer to a pipe leaves out
    (tmp_path / "a.flac").write_bytes(flac)
    np.testing.assert_array_equal(samples_of(tmp_path / "a.flac"), TONE)
    soundfile.write(tmp_path / "a.gsm", TONE[::2], 8000, "GSM610", format="RAW")
    assert_is_the_tone(samples_of(tmp_path / "a.gsm"))
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 50)
    assert len(samples_of(tmp_path / "a.amr")) == RATE


def test_tags_in_another_encoding_are_no_fault(tmp_path):
    path = encode(tmp_path / "a.flac", "flac")
    assert b"=Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"=Lavf", b"=Ren\xe9"))
    np.testing.assert_array_equal(samples_of(path), TONE)


def test_stereo_needs_a_choice_unless_it_is_one_signal(tmp_path):
    assert_is_the_tone(samples_of(encode(tmp_path / "same.m4a", "aac", (TONE, TONE))))
    call = encode(tmp_path / "call.flac", "flac", (TONE // 9, TONE))
    np.testing.assert_array_equal(samples_of(call, channel=1), TONE)
    with pytest.raises(InputError, match="2 channels and none is chosen"):
        samples_of(call)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.aac", "aac")
    playlists = {
        "a.m4a": "ffconcat version 1.0\nfile other.aac\n",
        "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.aac\n#EXT-X-ENDLIST\n",
    }
    for name, text in playlists.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match="not audio"):
            samples_of(name)
    with pytest.raises(InputError, match="No such file"):
        samples_of("concat:other.aac")


def test_wav_archives(tmp_path):
    write_wav(tmp_path / "a.wav", TONE, RATE)
    content = (tmp_path / "a.wav").read_bytes()
    (archive := tmp_path / "wav.ark").write_bytes(b"u1 " + content + b"u2 " + content[:-9])
    np.testing.assert_array_equal(samples_of(f"{archive}:3"), TONE)
    for place, cause in [(f":{len(content) + 6}", "truncated"), (":4", "no WAV file begins"), ("", "OFFSET")]:
        with pytest.raises(InputError, match=cause):
            samples_of(f"{archive}{place}")


def test_a_failed_stage_fails_the_pipe(tmp_path):
    write_wav(tmp_path / "a.wav", TONE, RATE)
    path = shlex.quote(str(tmp_path / "a.wav"))
    for command, cause in [
        (f"cat gone.wav | cat {path}", "status 1: cat: gone.wav"),
        (f"echo no input >&2; head -c 44 {path}", "gave no samples.*no input"),
        (f"{tmp_path}/a.wav ", r"Remove the \|"),
    ]:
        with pytest.raises(InputError, match=cause):
            samples_of(command, is_command=True)
    assert len(samples_of(f"cat {path} /dev/zero | head -c 32044", is_command=True)) == RATE
