"""The speaker subspace: counting more those directions in which the background's speakers differ.

Habits come in bundles, so a speaker who has one is likely to have others that a single side does not show.
With many enrolment sides there is no need to guess, and the subspace only adds noise.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, codes
from sv_tools.backend.nap import Projection, basis_on_rows
from sv_tools.backend.vectors import GRAM_LIMIT, Vectors

_MOST_SPEAKERS = 2000
_REPEATS_FOR_HALF_GAIN = 1500  # sides beyond each speaker's first


def _speaker_directions(vectors: Vectors, rows: Array, speakers: Array, rank: int) -> tuple[Array, Array]:
    """The leading eigenvalues (rank,) of Σ_s n_s m_s m_sᵀ, for speakers' means m of n projected sides, and
    its unit eigenvectors, as coefficients (rank, len(rows)) on those rows."""
    sizes = np.bincount(speakers)
    shares = (1 / np.sqrt(sizes[speakers])).astype(np.float32)
    totals = sparse.csr_array((shares, (speakers, rows)), shape=(len(sizes), len(vectors.ids)))
    products = totals[:, rows] @ vectors.similarities(totals, vectors, rows).T
    values, rotation = np.linalg.eigh(products.astype(float))
    leading = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:rank]
    return values[leading], (rotation[:, leading] / np.sqrt(values[leading])).T[:, speakers] * shares


def _orthonormal_form(products: Array, gains: Array) -> tuple[Array, Array]:
    """For directions B (k, d) with the inner products B Bᵀ (k, k), and gains g (k,): the gains h and the
    mixture T (k, k) such that T B is orthonormal, and Bᵀ diag(g) B = (T B)ᵀ diag(h) (T B)."""
    lengths, axes = np.linalg.eigh((products + products.T).astype(float) / 2)
    kept = lengths > 1e-6 * lengths[-1]
    roots, axes = np.sqrt(lengths[kept]), axes[:, kept]
    new_gains, rotation = np.linalg.eigh((axes * roots).T * gains @ (axes * roots))
    return new_gains.clip(max=1), ((axes / roots) @ rotation).T


def with_speaker_subspace(
    projection: Projection,
    coordinates: Array,
    vectors: Vectors,
    background: Array,
    speakers: Array,
    rank: int,
    gain: float,
) -> tuple[Projection, Array]:
    """The projection whose kernel is x·y + Σ_j g_j (u_j·x)(u_j·y) on the old one's results x and y, and
    every row's coordinates under it.

    `vectors` are projected, and `coordinates` (rows, 1 + corank) are theirs. `speakers` numbers the speaker
    of each background row. The u_j are the leading directions of the means of speakers heard twice or more,
    with eigenvalues λ_j, and g_j = gain (1 − λ_last / λ_j) R / (R + 1500) for R repeated sides: a subspace
    from few speakers describes those speakers and no others.
    """
    assert vectors.correction is not None
    sizes = np.bincount(speakers)
    chosen = np.argsort(-sizes, kind="stable")[: min((sizes > 1).sum(), _MOST_SPEAKERS)]
    if (rank := min(rank, len(chosen) * 3 // 4)) < 2:
        return projection, coordinates
    if len(vectors.ids) <= GRAM_LIMIT:
        _ = vectors.plain_gram  # which NAP may have left in this process; a resumed run must round alike
    is_member = np.isin(speakers, chosen)
    rows, repeats = background[is_member], is_member.sum() - len(chosen)
    values, on_rows = _speaker_directions(vectors, rows, codes(speakers[is_member]), rank)
    if len(values) < 2:
        return projection, coordinates
    added_gains = gain * (1 - values[-1] / values) * repeats / (repeats + _REPEATS_FOR_HALF_GAIN)

    # u·x = v·(x − μ) for x before projection, where v is Σ_i c_i (x_i − μ) less its nuisance.
    on_rows *= vectors.correction.scale[rows]
    along = coordinates[rows, 1:] - projection.origin[1:]
    on_old_basis = -np.column_stack([on_rows.sum(axis=1), on_rows @ along * projection.gains])
    added, added_coordinates = basis_on_rows(vectors, rows, on_rows)
    added += on_old_basis.astype(np.float32) @ projection.basis
    added_coordinates += coordinates @ on_old_basis.T.astype(np.float32)

    basis, coordinates = np.vstack([projection.basis, added]), np.hstack([coordinates, added_coordinates])
    products = basis @ (basis.T if projection.reference is None else coordinates)
    gains, mixture = _orthonormal_form(products[1:, 1:], np.r_[projection.gains, -added_gains])
    mixture = np.pad(mixture.astype(np.float32), (1, 0))
    mixture[0, 0] = 1  # μ stays
    origin = mixture @ np.r_[projection.origin, products[len(projection.basis) :, 0]]
    fitted = replace(projection, basis=mixture @ basis, gains=gains.astype(np.float32), origin=origin)
    return fitted, coordinates @ mixture.T
