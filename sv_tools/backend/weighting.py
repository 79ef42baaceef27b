"""Term weighting (section 5 of the 2004 paper) and the scaling of GLDS monomials."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, blocks, reciprocal
from sv_tools.backend.vectors import Terms, Vectors
from sv_tools.errors import InputError

# TFLLR divides by the root of a term's probability, so without a real floor rare terms swamp the kernel.
# Each default is a share of the background, and a least number of sides.
_DEFAULT_FLOORS = {
    "probability": (0, 1),
    "tfidf": (0, 1),
    "tfllr": (0.025, 3),
    "log": (0, 5),
    "learnt": (0.0025, 4),
}
_LEAST_VARIANCE = 0.003  # of a term's squared mean
_PRIOR_SIDES = 30  # a term's own speaker share counts as much as its peers' once it is in this many sides
_FREQUENCY_POWER = 0.15
_ROWS = 64  # at a time, so that temporary arrays stay in the cache


def _with_data(matrix: Matrix, data: Array) -> Matrix:
    return sparse.csr_array(
        (data.astype(np.float32, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape
    )


def _looked_up(table: Array, indices: Array) -> Array:
    """table[indices], in blocks, since numpy first copies 32-bit indices into 64 bits."""
    found = np.empty(len(indices), table.dtype)
    for part in blocks(len(indices), 1 << 15):
        found[part] = table.take(indices[part])
    return found


def _column_sums(matrix: Matrix, row_weights: Array) -> Array:
    return np.asarray(matrix.T @ row_weights.astype(np.float32), dtype=float)


def _normalise(matrix: Matrix, families: Array, power: int) -> None:
    """Scale each row's families in place to unit sum (power 1) or unit length (power 2)."""
    count = int(families.max(initial=0)) + 1
    for part in blocks(matrix.shape[0], _ROWS):
        starts = matrix.indptr[part.start : part.stop + 1]
        entries = slice(starts[0], starts[-1])
        groups = np.repeat(np.arange(len(starts) - 1) * count, np.diff(starts)) + families.take(
            matrix.indices[entries]
        )
        totals = np.bincount(groups, matrix.data[entries] ** power) ** (1 / power)
        matrix.data[entries] *= reciprocal(totals).astype(np.float32).take(groups)


def _select(counts: Vectors, kept: Terms) -> Matrix:
    """The counts of the kept terms, in their columns."""
    assert counts.terms is not None
    keys, matrix = counts.terms.keys, counts.matrix
    column = np.full(len(keys), -1, np.int32)
    if len(keys) < len(kept.keys):
        place = np.searchsorted(kept.keys, keys).clip(max=len(kept.keys) - 1)
        column[:] = np.where(kept.keys[place] == keys, place, -1)
    elif len(keys):
        place = np.searchsorted(keys, kept.keys).clip(max=len(keys) - 1)
        found = np.flatnonzero(keys[place] == kept.keys)
        column[place[found]] = found
    columns = _looked_up(column, matrix.indices)
    entries = np.flatnonzero(columns >= 0)
    starts = np.searchsorted(entries, matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array(
        (matrix.data.take(entries), columns.take(entries), starts), shape=(matrix.shape[0], len(kept.keys))
    )


@dataclass(frozen=True)
class Weights:
    """A fitted weighting. Terms that it does not list are ignored, in the probabilities' totals too."""

    scheme: str
    discount: float
    weights: Array
    terms: Terms | None = None

    def tallies(self, counts: Vectors) -> Matrix:
        """Discounted counts of the kept terms."""
        assert self.terms is not None
        matrix = _select(counts, self.terms)
        return _with_data(matrix, matrix.data ** (1 - self.discount)) if self.discount else matrix

    def frequencies(self, tallies: Matrix) -> Matrix:
        """What the weights multiply: probabilities within each order (eq. 3), or log(1 + count)."""
        assert self.terms is not None
        matrix = _with_data(
            tallies, np.log1p(tallies.data) if self.scheme in ("log", "learnt") else tallies.data.copy()
        )
        if self.scheme != "log":
            _normalise(matrix, self.terms.families, 2 if self.scheme == "learnt" else 1)
        return matrix

    def weigh(self, counts: Vectors, frequencies: Matrix) -> Vectors:
        assert self.terms is not None
        frequencies.data *= _looked_up(self.weights, frequencies.indices)
        if self.scheme == "log":
            _normalise(frequencies, self.terms.families, 2)
        elif self.scheme in ("tfidf", "learnt"):
            _normalise(frequencies, np.zeros_like(self.terms.families), 2)
        known = np.diff(frequencies.indptr) > 0
        frequencies.eliminate_zeros()
        return Vectors(counts.ids, frequencies, counts.amounts * known, counts.digests, self.terms)

    def apply(self, vectors: Vectors) -> Vectors:
        if self.terms is None:
            return vectors.with_matrix(vectors.matrix * self.weights)
        return self.weigh(vectors, self.frequencies(self.tallies(vectors)))


def _speaker_weights(
    frequencies: Matrix, background: Array, speakers: Array, families: Array, sides: Array
) -> Array:
    """n^0.15 √(r / (1 − r)) / σ, for a term that is in n sides, where r is the share of its variance σ² that
    a speaker's sides have in common.

    A rare term's r is mostly noise, so it is shrunk toward the mean r of its family's terms of like
    frequency. Rare terms also repeat one another, as a phrase's bigrams and trigrams do, hence the n.
    """
    sizes = np.bincount(speakers)
    share, sizes_of = 1 / sizes, sizes[speakers]

    def over_sides(matrix: Matrix, weights: Array | float) -> Array:
        row_weights = np.zeros(matrix.shape[0])
        row_weights[background] = weights
        return _column_sums(matrix, row_weights)

    squares = _with_data(frequencies, frequencies.data**2)
    mean = over_sides(frequencies, 1 / len(background))
    # A term that hardly varies in the background must not swamp a side in which it does.
    variance = over_sides(squares, 1 / len(background)) - (1 - _LEAST_VARIANCE) * mean**2
    if sizes.max() == 1:  # with no speaker heard twice, all terms count alike
        return np.asarray(1 / np.sqrt(variance + mean**2))
    members = sparse.csr_array(
        (np.ones(len(background), np.float32), (speakers, background)),
        shape=(len(sizes), frequencies.shape[0]),
    )
    totals = members @ frequencies
    pairs = _column_sums(_with_data(totals, totals.data**2), share) - over_sides(squares, 1 / sizes_of)
    covariance = (pairs - 2 * mean * over_sides(frequencies, 1 - 1 / sizes_of)) / (sizes - 1).sum() + mean**2
    speaker_share = covariance / variance
    peers = families.astype(np.int64) * 32 + np.log2(sides + 1).astype(np.int64)
    typical = (np.bincount(peers, speaker_share) / np.maximum(np.bincount(peers), 1))[peers]
    shrunk = np.clip((sides * speaker_share + _PRIOR_SIDES * typical) / (sides + _PRIOR_SIDES), 1e-4, 0.9)
    return np.asarray(np.sqrt(shrunk / (1 - shrunk) / variance) * sides**_FREQUENCY_POWER)


def fit_term_weights(
    counts: Vectors,
    background: Array,
    speakers: Array,
    scheme: str,
    discount: float = 0,
    floor: float | None = None,
) -> tuple[Weights, Vectors]:
    """The weighting that the background rows give, and all the rows weighted by it.

    `speakers` numbers each background row's speaker. Counts are raised to the power 1 − discount. `floor` is
    the least number of background sides that a term must be in, or their share if it is under 1.
    """
    assert counts.terms is not None
    inside = np.zeros(len(counts.ids))
    inside[background] = 1
    sides = _column_sums(_with_data(counts.matrix, np.ones(counts.matrix.nnz, np.float32)), inside)
    share, least = _DEFAULT_FLOORS[scheme]
    least = min(max(math.ceil(share * len(background)), least), len(background) // 2)
    if floor is not None:
        least = math.ceil(floor * (len(background) if floor < 1 else 1))
    kept = np.flatnonzero(sides >= max(least, 1))
    if not len(kept):
        raise InputError(
            f"No term is in {least:g} of the {len(background)} background sides. Lower the floor, or add "
            "data."
        )
    terms, sides = Terms(counts.terms.keys[kept], counts.terms.families[kept]), sides[kept]
    unweighted = Weights(scheme, discount, np.ones(len(kept), np.float32), terms)
    tallies = unweighted.tallies(counts)
    totals = _column_sums(tallies, inside)
    probability = totals / np.bincount(terms.families, totals)[terms.families]
    frequencies = unweighted.frequencies(tallies)
    match scheme:
        case "tfidf":
            weights = np.log(len(background) / sides)  # eq. 5
        case "tfllr":
            weights = 1 / np.sqrt(probability)  # eq. 8
        case "log":
            weights = 1 - np.log(probability)
        case "learnt":
            weights = _speaker_weights(frequencies, background, speakers, terms.families, sides)
        case _:
            weights = unweighted.weights
    fitted = Weights(scheme, discount, weights.astype(np.float32), terms)
    return fitted, fitted.weigh(counts, frequencies)


def fit_rms_weights(mean_squares: Vectors, background: Array) -> Weights:
    """w_j = 1 / √(Σ_i t_i m_ij / Σ_i t_i), for the background sides' durations t and mean squares m."""
    shares = np.zeros(len(mean_squares.ids))
    shares[background] = mean_squares.amounts[background] / mean_squares.amounts[background].sum()
    return Weights(
        "rms", 0.0, reciprocal(np.sqrt(_column_sums(mean_squares.matrix, shares))).astype(np.float32)
    )
