"""Nuisance attribute projection (section 3 of the 2005 paper)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, codes, reciprocal
from sv_tools.backend import products
from sv_tools.backend.eigen import Operator, Space, leading_directions
from sv_tools.backend.vectors import GRAM_LIMIT, Correction, Vectors
from sv_tools.errors import InputError


@dataclass(frozen=True)
class Nap:
    """W = α W_channel + β W_ss − γ W_speaker, and what is done with its directions."""

    alpha: float
    beta: float
    gamma: float
    by_side: bool  # each pair in W_ss by one over its speaker's number of sides
    corank: int | None  # None: up to max_corank, as the data support
    max_corank: int
    normalise: bool  # each term by its number of pairs
    channel_means: bool  # remove their differences, with no eigenproblem
    channel_label: str  # for messages
    soft: bool  # shrink each direction to the level of the weakest
    centre: bool
    centre_speakers: int  # of n background speakers, the mean counts n² / (n² + this²)
    unit_length: bool
    space: str | None  # expansion or kernel; None chooses by size


def _membership(labels: Array) -> Matrix:
    return sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))


def scatter_operator(nap: Nap, speakers: Array, channels: Array) -> Operator:
    """Multiplication by Z(W) = diag(W1) − W, for W = α W_channel + β W_ss − γ W_speaker (eq. 4–6).

    Each term is "all pairs" or "pairs within a group" or their difference, and for those Z is a diagonal
    minus group sums. So W is never built. By side, W_ss alone gives the within-speaker scatter matrix.
    """
    count = len(speakers)
    same_channel, same_speaker = ((np.bincount(labels) ** 2).sum() for labels in (channels, speakers))
    alpha, beta, gamma = nap.alpha, nap.beta, nap.gamma
    if nap.normalise:
        pairs = [count**2 - same_channel, same_speaker - count, count**2 - same_speaker]
        alpha, beta, gamma = np.array([alpha, beta, gamma]) / np.maximum(pairs, 1)
    within = beta / np.bincount(speakers)[speakers] if nap.by_side else beta
    groupings = [(alpha - gamma, np.zeros(count, int)), (-alpha, channels), (within + gamma, speakers)]
    terms = [(weights, labels, _membership(labels)) for weights, labels in groupings if np.any(weights)]

    def scatter(rows: Array) -> Array:
        result = np.zeros_like(rows)
        for weights, labels, members in terms:
            sizes = np.bincount(labels).astype(rows.dtype)
            result += np.asarray(weights, rows.dtype) * (
                sizes[labels] * rows - (members @ rows.T).T[:, labels]
            )
        return result

    return scatter


@dataclass(frozen=True)
class Projection:
    """x → (I − U diag(1 − √(1 − gains)) Uᵀ)(x − μ), then perhaps to unit length. Gains of 1 give the paper's
    P, and a negative gain stretches its direction.

    `basis` holds μ, then the columns of U: as they are, or for sparse vectors as coefficients on `reference`.
    """

    basis: Array
    gains: Array
    origin: Array  # the basis times μ
    unit_length: bool
    reference: Matrix | None = None

    def trimmed(self, corank: int) -> Projection:
        return replace(
            self, basis=self.basis[: corank + 1], gains=self.gains[:corank], origin=self.origin[: corank + 1]
        )

    def combination(self, weights: Array) -> Array:
        """weights @ [μ; Uᵀ], in expansion space."""
        mixed = weights.astype(np.float32) @ self.basis
        return mixed if self.reference is None else products.combine(mixed, self.reference)

    def coordinates(self, matrix: Matrix) -> Array:
        """Each row's inner products with μ and the directions."""
        if self.reference is None:
            return np.asarray(matrix @ self.basis.T)
        if matrix.shape[0] < len(self.basis):
            return np.asarray(
                products.through_weights(
                    sparse.eye_array(matrix.shape[0], format="csr"), matrix, self.reference
                )
                @ self.basis.T
            )
        return products.through_weights(self.basis, self.reference, matrix).T

    def apply(self, vectors: Vectors, coordinates: Array | None = None) -> Vectors:
        coordinates = self.coordinates(vectors.matrix) if coordinates is None else coordinates
        shift, along = coordinates[:, :1] - self.origin[0] / 2, coordinates[:, 1:] - self.origin[1:]
        ones = np.ones_like(shift)
        left, right = np.hstack([shift, ones, along * self.gains]), np.hstack([ones, shift, along])
        scale, eccentricity = (vectors.amounts > 0).astype(float), np.zeros(len(along))
        is_stressed = bool((self.gains < 0).any())
        if self.unit_length or is_stressed:
            lengths = products.squared_lengths(vectors.matrix) - np.vecdot(left, right)
            to_unit_length = scale * reciprocal(np.sqrt(lengths.clip(0)))
            if self.unit_length:
                scale = to_unit_length
            if is_stressed:
                eccentricity = self.eccentricities(along * to_unit_length[:, None])
        parts = left, right, scale, eccentricity
        return replace(vectors, correction=Correction(*(part.astype(np.float32) for part in parts)))

    def eccentricities(self, along: Array) -> Array:
        """(rows,): Σ_j g_j (g_j / max g)² along_j², over the directions that the kernel stresses by g_j > 0.

        `along` (rows, directions) is of vectors at unit length. The weaker directions are mostly noise in one
        side, and count little.
        """
        stresses = np.maximum(-self.gains, 0)
        return np.asarray(along**2 @ (stresses * (stresses / stresses.max()) ** 2))

    def explicit(self, vectors: Vectors) -> Array:
        """Projected vectors as dense rows."""
        assert vectors.correction is not None
        removed = vectors.correction.right[:, 1:] * np.r_[1, 1 - np.sqrt(1 - self.gains)]
        removed[:, 0] = 1
        return np.asarray(
            (products.dense(vectors.matrix) - self.combination(removed)) * vectors.correction.scale[:, None]
        )

    def linear_form(self, left: Array) -> tuple[Array, float]:
        """(w, c) such that left·right(x) = w·x + c."""
        return self.combination(left[None, 1:])[0], float(
            left[0] - left[1] * self.origin[0] / 2 - left[2:] @ self.origin[1:]
        )


def _corank(nap: Nap, speakers: Array, channels: Array, width: int) -> int:
    """The corank to use, once the labels are known to support it."""
    channel_count, repeats = len(np.unique(channels)), len(speakers) - len(np.unique(speakers))
    if nap.corank == 0:
        return 0
    if (nap.alpha or nap.channel_means) and channel_count < 2:
        raise InputError(
            f"All background sides have one {nap.channel_label} label, so there is no difference "
            "to remove. Use speakers alone: alpha 0 and beta 1."
        )
    if nap.channel_means:
        return channel_count - 1
    if not (nap.alpha or nap.beta or nap.gamma):
        raise InputError("The weights alpha, beta and gamma are all 0. Give one a positive weight.")
    if nap.beta and not repeats and not (nap.soft and nap.corank is None):
        raise InputError(
            "No background speaker has two sides, so W_ss is empty. "
            "Add sides, or use channel labels alone: alpha 1 and beta 0."
        )
    supported = min(len(speakers) - 1 if nap.alpha or nap.gamma else repeats, width - (not nap.soft))
    if nap.corank is None:
        return min(nap.max_corank, supported * 3 // 4 if nap.soft else max(supported // 4, min(supported, 1)))
    if nap.corank > supported:
        raise InputError(
            f"A corank of {nap.corank} is more than these data support ({supported}). "
            "Lower it, or add background sides."
        )
    return nap.corank


def _space(nap: Nap, vectors: Vectors, background: Array) -> Space:
    count, width = len(background), vectors.matrix.shape[1]
    is_sparse, fits = sparse.issparse(vectors.matrix), len(vectors.ids) <= GRAM_LIMIT
    if is_sparse and nap.space == "expansion":
        raise InputError("Expansion space would make sparse vectors' directions dense. Use kernel space.")
    by_size = is_sparse or count <= min(width, 2000)
    if nap.space == "kernel" or (nap.space is None and by_size):
        if fits:
            kernel = vectors.plain_gram.take(background, axis=0).take(background, axis=1)
            return Space(lambda rows: rows @ kernel, None, count, count)
        return Space(products.gram_operator(vectors.matrix[background]), None, count, count)

    def lift(rows: Array) -> Array:
        spread = np.zeros((len(rows), len(vectors.ids)), np.float32)  # spares a copy of the background
        spread[:, background] = rows
        return np.asarray(spread @ vectors.matrix)

    return Space(lambda rows: (vectors.matrix @ rows.T)[background].T.copy(), lift, count, width)


def _mean_differences(labels: Array) -> Array:
    """(groups − 1, rows): the coefficients on rows that give each later group's mean less the first's."""
    means = _membership(labels).toarray() / np.bincount(labels)[:, None]
    return np.asarray(means[1:] - means[0], np.float32)


def _channel_differences(space: Space, channels: Array) -> Array:
    """An orthonormal basis of the differences of the channel means (section 3.1)."""
    coefficients = _mean_differences(channels)
    directions = coefficients if space.lift is None else space.lift(coefficients)
    values, rotation = np.linalg.eigh((space.images(directions) @ coefficients.T).astype(float))
    kept = values > 1e-6 * values[-1]
    return np.asarray((rotation[:, kept] / np.sqrt(values[kept])).T @ directions)


def _without_shift(space: Space, scatter: Operator, is_adaptation: Array) -> tuple[Array, Operator]:
    """The unit direction u (1, width) from the other rows' mean to the adaptation rows' mean, and the scatter
    operator of rows from which u has been removed. There is no direction if the means coincide.

    With u = Σ_i c_i x_i and a_i = u·x_i, that operator is (I − c aᵀ) Z (I − a cᵀ).
    """
    groups = is_adaptation.astype(int)
    shift = _channel_differences(space, groups)
    if not len(shift):
        return shift, scatter
    along = space.images(shift.astype(np.float32))
    difference = _mean_differences(groups)
    on_rows = difference / (along @ difference.T)

    def remaining_scatter(rows: Array) -> Array:
        scattered = scatter(rows - (rows @ on_rows.T) * along)
        return np.asarray(scattered - (scattered @ along.T) * on_rows)

    return shift, remaining_scatter


def _nuisance(
    nap: Nap, space: Space, scatter: Operator, corank: int, is_adaptation: Array
) -> tuple[Array, Array]:
    """At most `corank` orthonormal directions (k, width), and their gains (k,)."""
    shift = np.zeros((0, space.width))
    if 0 < is_adaptation.sum() < space.count:
        shift, scatter = _without_shift(space, scatter, is_adaptation)
    values, directions = leading_directions(space, scatter, corank)
    count = min(len(values), corank - len(shift))
    if not nap.gamma or nap.soft:  # a direction with nothing in it would be an arbitrary choice
        count = min(count, int((values > 1e-6 * values.max(initial=0)).sum()))
    if len(shift) + count < (nap.corank or 0):
        raise InputError(
            f"A corank of {corank} is more than these data support ({len(shift) + count}). "
            "Lower it, or add background sides."
        )
    values = values[:count]
    gains = 1 - values[-1:] / values if nap.soft else np.ones(count)
    return np.concatenate([shift, directions[:count]]), np.r_[np.ones(len(shift)), gains]


def basis_on_rows(vectors: Vectors, rows: Array, coefficients: Array) -> tuple[Array, Array]:
    """Directions Σ_i coefficients[j, i] x_rows[i], in the form of `Projection.basis`, and every row's inner
    products with them, (all rows, directions). The x are taken before any projection."""
    spread = np.zeros((len(coefficients), len(vectors.ids)), np.float32)
    spread[:, rows] = coefficients
    if not sparse.issparse(vectors.matrix):
        return (basis := spread @ vectors.matrix), vectors.matrix @ basis.T
    if vectors.has_gram:
        return spread, vectors.plain_gram @ spread.T
    return spread, products.through_weights(spread, vectors.matrix, vectors.matrix).T


def fit_projection(
    nap: Nap,
    vectors: Vectors,
    background: Array,
    speakers: Array,
    channels: Array,
    is_adaptation: Array | None = None,
) -> tuple[Projection, Array]:
    """The projection that minimises δ over the background rows, and every row's coordinates under it.

    δ = Σ_ij W_ij ‖P(x_i − x_j)‖². `speakers` and `channels` number each background row's labels, and the
    coordinates are rows × (1 + corank).

    Where some background rows are adaptation data, the first direction is their shift from the others. All
    sides of their kind share it, so it would make those all alike. By side, they also count as one speaker in
    W, since their greatest differences are of topic or channel. By pair, so many would swamp the rest.
    """
    is_adaptation = np.zeros(len(background), bool) if is_adaptation is None else is_adaptation
    groups = speakers
    if nap.by_side and is_adaptation.any():
        groups = codes(np.where(is_adaptation, -1, speakers))
    corank = _corank(nap, groups, channels, vectors.matrix.shape[1])
    space = _space(nap, vectors, background)
    directions, gains = np.zeros((0, space.width)), np.zeros(0)
    if corank and nap.channel_means:
        directions = _channel_differences(space, channels)
        gains = np.ones(len(directions))
    elif corank:
        directions, gains = _nuisance(
            nap, space, scatter_operator(nap, groups, channels), corank, is_adaptation
        )
    trust = 1 / (1 + (nap.centre_speakers / len(np.unique(speakers))) ** 2) if nap.centre else 0
    mean = np.full((1, len(background)), trust / len(background), np.float32)
    basis = np.concatenate([mean if space.lift is None else space.lift(mean), directions]).astype(np.float32)
    if space.lift is None:
        basis, coordinates = basis_on_rows(vectors, background, basis)
    else:
        coordinates = vectors.matrix @ basis.T
    origin = mean[0].astype(float) @ coordinates[background]
    reference = vectors.matrix if sparse.issparse(vectors.matrix) else None
    return Projection(basis, gains.astype(np.float32), origin, nap.unit_length, reference), coordinates
