"""Records of earlier formats, brought up to date as they are read.

A stored record keeps the values that it was made with, whatever a new option's default.
"""

from typing import Any

_READ_AUDIO = ("extract-mfcc", "extract-lpcc", "phone-decode", "clean-phones")

# Options that came later than their stages, with the values that earlier outputs were made with.
_ADDED_TO_CHAINS = {
    "extract-mfcc": {"frame_shift": 10.0},
    "extract-lpcc": {"frame_shift": 10.0},
    "expand-gmm": {"sharpness": 1.0},
}


def _hashed(words: list[str] | None) -> list[int] | None:
    from sv_tools.tokens.ngrams import hashed_list

    return None if words is None else hashed_list(words)


def migrate_record(stored: dict[str, Any]) -> None:
    stored["chain"] = [_ADDED_TO_CHAINS.get(link["stage"], {}) | link for link in stored["chain"]]
    if stored["format"] < 3:  # music passed for speech, and line breaks were counted, and words were listed
        if stored["stage"] in _READ_AUDIO:
            stored["settings"]["keep_music"] = True
        if stored["stage"] == "count-ngrams":
            stored["settings"]["stretches"] = True
            stored["details"]["stretches"] = "none" if stored["details"]["one_stretch_a_side"] else "given"
            for name in ("drop_words", "keep_words"):
                stored["details"][name] = _hashed(stored["details"][name])
