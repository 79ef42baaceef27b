"""Speaker verification from words, timing and voice."""

import importlib
from typing import TYPE_CHECKING

from sv_tools.errors import InputError

if TYPE_CHECKING:
    from sv_tools.api.calibration import Calibrator, Fusion
    from sv_tools.api.metrics import actual_dcf, cllr, det_curve, eer, min_cllr, min_dcf
    from sv_tools.api.nap import NAP
    from sv_tools.api.svm import SpeakerSVM
    from sv_tools.casework.verifier import Verifier

__version__ = "0.3.0"
__all__ = [
    "NAP",
    "Calibrator",
    "Fusion",
    "InputError",
    "SpeakerSVM",
    "Verifier",
    "actual_dcf",
    "cllr",
    "det_curve",
    "eer",
    "min_cllr",
    "min_dcf",
]
_MODULES = {
    "Calibrator": "api.calibration",
    "Fusion": "api.calibration",
    "NAP": "api.nap",
    "SpeakerSVM": "api.svm",
    "Verifier": "casework.verifier",
    **dict.fromkeys(["actual_dcf", "cllr", "det_curve", "eer", "min_cllr", "min_dcf"], "api.metrics"),
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that commands that do not need numpy do not pay for it.
    if name not in _MODULES:
        raise AttributeError(f"module 'sv_tools' has no attribute '{name}'")
    return getattr(importlib.import_module(f"sv_tools.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
