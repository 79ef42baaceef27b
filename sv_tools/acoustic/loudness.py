"""A recording's loudness contour, by which its copies are known."""

import numpy as np

from sv_tools.acoustic.music import MusicDetector, music_frames
from sv_tools.arrays import Array

RATE = 8000
_FRAME = 80  # samples
_FRAMES_A_STEP = 5


class LoudnessMeter:
    """Takes a recording's samples at RATE, in blocks of any size."""

    def __init__(self, *, without_music: bool) -> None:
        self._without_music, self._music = without_music, MusicDetector(RATE)
        self._pending: Array = np.zeros(1, np.float32)
        self._energies = [np.zeros(0, np.float32)]

    def feed(self, samples: Array) -> None:
        if self._without_music:
            self._music.feed(samples)
        signal = np.concatenate([self._pending, samples])
        end = (len(signal) - 1) // _FRAME * _FRAME
        now, before = signal[1 : end + 1].reshape(-1, _FRAME), signal[:end].reshape(-1, _FRAME)
        frames = np.float32(-0.97) * before
        frames += now
        self._energies.append(np.vecdot(frames, frames))
        self._pending = signal[end:]

    def finish(self) -> Array:
        """How smoothed log energy rises and falls, twenty times a second. Gain and channel hardly change it.

        Without music, that counts as silence, since different calls may hold the same tune.
        """
        energies = np.concatenate(self._energies)
        if len(energies) < 20 * _FRAMES_A_STEP:
            return np.zeros(0, np.float16)
        if (music := music_frames(self._music.finish(), 0, len(energies))) is not None:
            energies[music] = 0
        logs = np.log(np.convolve(energies, [0.1, 0.6, 0.3], "valid") + 1e-9)
        floored = np.maximum(logs, np.sort(logs)[len(logs) * 49 // 50] - 8)
        smoothed = np.convolve(floored, np.hanning(4 * _FRAMES_A_STEP) / 10, "valid")
        return np.diff(smoothed[::_FRAMES_A_STEP]).astype(np.float16)
