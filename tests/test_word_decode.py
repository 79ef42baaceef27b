import importlib.util

import numpy as np
import pytest
import soundfile
from helpers import rows, sv, write

from sv_tools.tokens import espeak, transcriber


def test_long_audio_is_cut_where_it_is_quiet_and_times_are_kept(tmp_path, monkeypatch):
    class Onsets:
        """Stands in for a model: it hears a word at each onset."""

        model = type("Model", (), {"config": type("Config", (), {"model_type": "ctc"})})

        def __call__(self, audio, **options):
            assert len(audio["raw"]) <= 25 * 16000
            loud = np.abs(audio["raw"][: len(audio["raw"]) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.05
            return {
                "chunks": [
                    {"text": " Beep,", "timestamp": (at / 100, at / 100 + 2)}
                    for at in np.flatnonzero(np.diff(loud * 1, prepend=0) > 0)
                ]
            }

    monkeypatch.setattr(transcriber, "_pipeline", lambda model: Onsets())
    soundfile.write(
        tmp_path / "u.wav",
        np.random.default_rng(0).normal(size=90 * 16000) * np.tile(np.repeat([0.001, 0.2, 0.2], 16000), 30),
        16000,
    )
    sv(
        "word-decode",
        write(tmp_path / "data", utt2spk=["u s"], wav__scp=[f"u {tmp_path}/u.wav"]),
        tmp_path / "words",
    )
    assert [
        float(row[2]) for row in rows(tmp_path / "words/tokens.ctm") if row[4] == "beep"
    ] == pytest.approx(np.arange(1, 90, 3), abs=0.02)


@pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="needs the words extra: make test-words"
)
@pytest.mark.parametrize(
    "options", [["--model=openai/whisper-tiny", "--language=en"], ["--model=facebook/wav2vec2-base-960h"]]
)
def test_a_real_model_recognises_synthetic_speech_and_times_it(tmp_path, options):
    phrases, parts, spans = ["Thank you so much.", "I will see you."], [], []
    for phrase in phrases:
        samples, rate = espeak.speak(phrase, "en-us", 140, 50, 50)
        parts += [np.zeros(rate), np.trim_zeros(samples) / 40000]
        end = sum(map(len, parts)) / rate
        spans.append((end - len(parts[-1]) / rate, end))
    soundfile.write(tmp_path / "u.wav", np.concatenate([*parts, np.zeros(rate)]), rate)
    data = write(tmp_path / "data", utt2spk=["u s"], wav__scp=[f"u {tmp_path}/u.wav"])
    sv("word-decode", *options, data, tmp_path / "words")
    words = [row for row in rows(tmp_path / "words/tokens.ctm") if row[4] != "<s>"]
    assert [row[4] for row in words] == "thank you so much i will see you".split()
    # Whisper gives a pause to the words beside it, so only the boundaries within a phrase are checked.
    for (start, end), phrase in zip(spans, [words[:4], words[4:]], strict=True):
        times = [start, *(float(row[2]) for row in phrase[1:]), end]
        assert np.diff(times).min() > 0.05, times
