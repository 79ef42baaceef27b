"""Checking the arrays that callers give."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError, some

_TRIAL_LABELS = ([0, 1], [-1, 1], ["nontarget", "target"])


class ArrayError(InputError, ValueError):
    """Bad input to the API. scikit-learn's users expect a ValueError."""


@contextmanager
def as_array_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ArrayError(str(error)) from None


def numbers(given: Any, name: str, dtype: type[np.floating]) -> Matrix:
    """A dense or CSR array of finite numbers, which shares no memory with the caller's."""
    try:
        array = given if sparse.issparse(given) else np.asarray(given)
        if array.dtype.kind in "cUS" or np.ma.is_masked(given):
            raise TypeError("it has text, complex or masked values")
        with np.errstate(over="ignore"):
            if sparse.issparse(array):
                array = sparse.csr_array(array, dtype=dtype, copy=True)
                array.sum_duplicates()
            else:
                array = np.array(array, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise ArrayError(f"{name} must be an array of real numbers ({error}).") from None
    if 0 in array.shape or not array.ndim:
        raise ArrayError(f"{name} has the shape {array.shape}, so it has no rows or no columns.")
    if not (finite := np.isfinite(array.data if sparse.issparse(array) else array)).all():
        first = np.argwhere(~finite)[0, 0]
        row = first if isinstance(array, np.ndarray) else array.tocoo().row[first]
        raise ArrayError(
            f"{name} has NaN, infinity or a value too large for {dtype.__name__}, first in row {row}. "
            "Remove or replace such rows."
        )
    return array


def require_width(matrix: Matrix, name: str, width: int) -> None:
    if matrix.shape[1] != width:
        raise ArrayError(f"{name} has {matrix.shape[1]} columns, but the training data has {width}.")


def vectors_of(given: Any, name: str = "X", like: Vectors | None = None) -> Vectors:
    """A row for each side, with the columns and the storage of `like`. A row of zeros is an empty side."""
    matrix = numbers(given, name, np.float32)
    if matrix.ndim != 2:
        raise ArrayError(
            f"{name} has the shape {matrix.shape}, but must be (sides, dimensions). "
            "For one side, use reshape(1, -1)."
        )
    if like is not None:
        require_width(matrix, name, like.matrix.shape[1])
        if sparse.issparse(matrix) != sparse.issparse(like.matrix):
            matrix = matrix.toarray() if sparse.issparse(matrix) else sparse.csr_array(matrix)
    rows, amounts = np.arange(matrix.shape[0]), ((matrix != 0).sum(axis=1) > 0).astype(float)
    return Vectors([f"{name}[{row}]" for row in rows], matrix, amounts, rows)


def labels_of(given: Any, name: str, count: int) -> tuple[Array, Array]:
    """The distinct labels in order, and each row's place among them."""
    if given is None or (labels := np.asarray(given)).shape != (count,):
        found = "is missing" if given is None else f"has the shape {np.shape(given)}"
        raise ArrayError(f"{name} {found}, but must hold one label for each of {count} rows.")
    try:
        classes, places = np.unique(labels, return_inverse=True)
        if any(label is None or label != label for label in classes):
            raise TypeError
    except TypeError:
        raise ArrayError(f"{name} has NaN, None or labels of mixed types. Label every row alike.") from None
    return classes, places


def trial_labels(given: Any, name: str, count: int) -> tuple[Array, Array]:
    """The non-targets' and the targets' label, and whether each trial is a target."""
    classes, places = labels_of(given, name, count)
    if classes.tolist() not in _TRIAL_LABELS:
        raise ArrayError(
            f"{name} must hold both targets and non-targets, as True and False, 1 and 0, 1 and -1, or "
            f"'target' and 'nontarget'. It holds {some(classes)}. Labels come before scores in a metric, "
            "and after them in fit."
        )
    return classes, places == 1
