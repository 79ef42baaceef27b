"""Words with times from a Hugging Face speech recogniser (CTC or Whisper)."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sv_tools.acoustic.speech import detect_speech
from sv_tools.arrays import Array
from sv_tools.errors import InputError

RATE = 16000
_LONGEST, _SHORTEST = 25 * RATE, 12 * RATE
_STEP = RATE // 5
_FRAME = RATE // 50


class TimedWord(NamedTuple):
    word: str
    start: float  # in seconds
    duration: float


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
            f"Cannot load the recogniser '{model}': {reason} Without a network, give a folder as the model."
        ) from error


class Transcriber:
    """Takes 16 kHz audio of any length in blocks, and recognises pieces of at most 25 s, cut where it is
    quietest."""

    def __init__(self, model: str, language: str | None) -> None:
        self._pipeline = _pipeline(model)
        self._options: dict[str, Any] = {"return_timestamps": "word"}
        if self._pipeline.model.config.model_type == "whisper":
            self._options["generate_kwargs"] = {"num_beams": 1}
            if language:
                self._options["generate_kwargs"]["language"] = language
        self._pending: Array = np.zeros(0, np.float32)
        self._done = 0

    def feed(self, samples: Array | None) -> Iterator[TimedWord]:
        """The words of each piece that is now complete. Samples are on the 16-bit scale; None ends them."""
        if samples is None:
            yield from self._recognise(len(self._pending))
            return
        self._pending = np.concatenate([self._pending, samples])
        while len(self._pending) > _LONGEST:
            energy = (self._pending[_SHORTEST:_LONGEST].reshape(-1, _STEP) ** 2).sum(axis=1)
            yield from self._recognise(_SHORTEST + int(energy.argmin()) * _STEP + _STEP // 2)

    def _recognise(self, count: int) -> Iterator[TimedWord]:
        samples, offset, length = self._pending[:count], self._done / RATE, count / RATE
        self._pending, self._done = self._pending[count:].copy(), self._done + count
        frames = samples[: count // _FRAME * _FRAME].reshape(-1, _FRAME)
        if not detect_speech(np.log((frames**2).mean(axis=1) + 1e-10), 0.2).any():
            return  # recognisers invent words for silence
        recognised = self._pipeline({"raw": samples / 32768, "sampling_rate": RATE}, **self._options)
        for chunk in recognised["chunks"]:
            start, end = (length if time is None else min(float(time), length) for time in chunk["timestamp"])
            for word in chunk["text"].split():
                yield TimedWord(word, offset + start, max(end - start, 0.0))
