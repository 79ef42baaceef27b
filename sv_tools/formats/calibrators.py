"""Stored calibrators: a saved fusion, or one of a system folder's."""

from pathlib import Path

import numpy as np

from sv_tools.arrays import Arrays
from sv_tools.backend.calibration import Calibrator
from sv_tools.formats import store


def _from_format_1(arrays: Arrays) -> Arrays:
    """It had no terms for the number of sides."""
    weights = np.pad(arrays["weights"].reshape(-1, 5), ((0, 0), (0, 2)))
    return {"weights": weights.ravel()} | {
        name: np.pad(arrays[name], ((0, 0), (0, 1)), constant_values=float(name == "spread"))
        for name in ("centre", "spread", "low", "high")
    }


def read_calibrator(path: Path, record: store.Record, prefix: str = "") -> Calibrator:
    arrays = store.load_arrays(path, prefix)
    return Calibrator(**(_from_format_1(arrays) if record.format == 1 else arrays))
