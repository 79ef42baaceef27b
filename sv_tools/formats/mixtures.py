"""Stored Gaussian mixtures and phone recognisers."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sv_tools.acoustic.gmm import Gmm
from sv_tools.arrays import Arrays
from sv_tools.formats import store

if TYPE_CHECKING:
    from sv_tools.tokens.hmm import Recogniser


def _gmm(arrays: Arrays) -> Gmm:
    weights, means, variances = (arrays[name].astype(float) for name in ("weights", "means", "variances"))
    return Gmm(weights, means, variances)


def named_arrays(named: Mapping[str, Arrays]) -> Arrays:
    """Several sets of arrays in one, each under its number. The names go in the record."""
    return {
        f"{number}_{name}": array.astype(np.float32)
        for number, arrays in enumerate(named.values())
        for name, array in arrays.items()
    }


def _read_named(path: Path, record: store.Record) -> dict[str, Arrays]:
    return {
        name: store.load_arrays(path, f"{number}_") for number, name in enumerate(record.details["names"])
    }


def read_gmms(path: Path, kind: str) -> dict[str, Gmm]:
    return {name: _gmm(arrays) for name, arrays in _read_named(path, store.read_record(path, kind)).items()}


def read_recogniser(path: Path) -> Recogniser:
    from sv_tools.tokens.hmm import Hmm, Recogniser

    record = store.read_record(path, "phones")
    variants = {
        name: Hmm(record.details["phones"], _gmm(arrays), arrays["loops"])
        for name, arrays in _read_named(path, record).items()
    }
    return Recogniser(variants, record.details["penalty"])
