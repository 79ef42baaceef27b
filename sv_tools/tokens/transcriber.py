"""Words with times from a Hugging Face speech recogniser (CTC or Whisper)."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from sv_tools.acoustic.speech import detect_speech
from sv_tools.arrays import Array
from sv_tools.errors import InputError

RATE = 16000
_LONGEST, _SHORTEST = 25 * RATE, 12 * RATE
_STEP = RATE // 5


@cache
def _pipeline(model: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            'word-decode needs PyTorch and transformers. In the sv-tools folder, run: pip install ".[words]"'
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return transformers.pipeline("automatic-speech-recognition", model=model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"Cannot load the recogniser '{model}': {reason} Without a network, give --model a folder."
        ) from error


class Transcriber:
    """Takes 16 kHz audio of any length in blocks, and recognises pieces of at most 25 s, cut where it is
    quietest."""

    def __init__(self, model: str, language: str | None) -> None:
        self._pipeline = _pipeline(model)
        self._options: dict[str, Any] = {"return_timestamps": "word"}
        if self._pipeline.model.config.model_type == "whisper":
            self._options["generate_kwargs"] = {"num_beams": 1} | ({"language": language} if language else {})
        self._pending: Array = np.zeros(0, np.float32)
        self._done = 0

    def feed(self, samples: Array | None) -> Iterator[tuple[str, float, float]]:
        """(word, start, duration) for each piece that is now complete. None ends the audio."""
        if samples is None:
            yield from self._recognise(len(self._pending))
            return
        self._pending = np.concatenate([self._pending, samples])
        while len(self._pending) > _LONGEST:
            energy = (self._pending[_SHORTEST:_LONGEST].reshape(-1, _STEP) ** 2).sum(axis=1)
            yield from self._recognise(_SHORTEST + int(energy.argmin()) * _STEP + _STEP // 2)

    def _recognise(self, count: int) -> Iterator[tuple[str, float, float]]:
        samples, offset, length = self._pending[:count], self._done / RATE, count / RATE
        self._pending, self._done = self._pending[count:].copy(), self._done + count
        frames = samples[: count // 320 * 320].reshape(-1, 320)
        if not detect_speech(np.log((frames**2).mean(axis=1) + 1e-10), 0.2).any():
            return  # recognisers invent words for silence
        for chunk in self._pipeline({"raw": samples / 32768, "sampling_rate": RATE}, **self._options)[
            "chunks"
        ]:
            start, end = (length if time is None else min(float(time), length) for time in chunk["timestamp"])
            for word in chunk["text"].split():
                yield word, offset + start, max(end - start, 0.0)
