"""eSpeak NG, for pronunciations and for the demo's synthetic speech."""

import ctypes
import re
import zlib
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sv_tools.arrays import Array
from sv_tools.errors import InputError

_SYNCHRONOUS, _UTF8, _IPA = 2, 1, 2
_SPACED_IPA = ord(" ") << 8 | _IPA  # the second byte is what goes between phones
_RATE, _PITCH, _RANGE = 1, 3, 4
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


class _Synthesiser(NamedTuple):
    library: Any
    sample_rate: int


@cache
def _synthesiser() -> _Synthesiser:
    try:
        import espeakng_loader
    except ImportError as error:
        raise InputError(
            'This needs eSpeak NG. In the sv-tools folder, run: pip install ".[espeak]"'
        ) from error
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    rate = library.espeak_Initialize(_SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), 0)
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    return _Synthesiser(library, int(rate))


def _with_voice(voice: str) -> Any:
    library = _synthesiser().library
    if library.espeak_SetVoiceByName(voice.encode()):
        raise InputError(f"eSpeak NG has no voice '{voice}'. Give a language code such as de, ja or cmn.")
    return library


def pronounce(words: list[str], voice: str) -> dict[str, list[str]]:
    """Each word's phones in IPA, without stress marks."""
    library, lexicon = _with_voice(voice), {}
    for word in words:
        text, clauses = ctypes.c_char_p(word.encode()), []
        while text.value:  # each call moves the pointer past one clause
            clauses.append(library.espeak_TextToPhonemes(ctypes.byref(text), _UTF8, _SPACED_IPA).decode())
        # Stress marks go, and so do marks of a change of language, such as (en).
        if phones := re.sub(r'\([a-z-]+\)|[ˈˌ"^-]', "", " ".join(clauses)).split():
            lexicon[word] = phones
    return lexicon


def speak(text: str, voice: str, words_a_minute: int, pitch: int, pitch_range: int) -> tuple[Array, int]:
    """Mono samples on the 16-bit scale, and their rate. `pitch` and `pitch_range` run from 0 to 100."""
    library, parts = _with_voice(voice), [np.zeros(0, np.int16)]

    def collect(samples: Any, count: int, events: Any) -> int:
        if count > 0:
            parts.append(np.ctypeslib.as_array(samples, (count,)).copy())
        return 0

    callback = _Callback(collect)
    library.espeak_SetSynthCallback(callback)
    for parameter, value in [(_RATE, words_a_minute), (_PITCH, pitch), (_RANGE, pitch_range)]:
        library.espeak_SetParameter(parameter, int(value), 0)
    # Its breath noise is otherwise seeded by the clock.
    library.espeak_ng_SetRandSeed(ctypes.c_long(zlib.crc32(text.encode())))
    encoded = text.encode() + b"\0"
    library.espeak_Synth(encoded, ctypes.c_size_t(len(encoded)), 0, 1, 0, _UTF8, None, None)
    return np.concatenate(parts).astype(np.float32), _synthesiser().sample_rate
