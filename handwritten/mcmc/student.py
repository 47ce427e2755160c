"""The fitted proposal: a mixture of multivariate t distributions.

Heavy tails matter. An independence sampler sticks wherever its proposal is thinner than its target.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ppl_mixture.support.compiling import REORDER_SUMS, compiled, inlined

# A fit to few draws leans on the shape that it had before, as on this many draws per dimension.
_OLD_SHAPE_DRAWS = 1.0
# A proposal need not be the best fit, so EM stops early.
_EM_ITERATIONS = 12
# A fit to fewer draws than this to a dimension may be singular, since chains repeat their draws.
_FEW_DRAWS = 20
# Labellings get no bumps if one has the first share of the draws, or the common ones lack the second.
_ONE_LABELLING, _COMMON_LABELLINGS = 0.98, 0.7
# A new bump is shaped like this share of the draws, those nearest to it.
_NEIGHBOURS = 0.15


class Bumps(NamedTuple):
    """Where a distribution's mass lies: a share, centre and covariance for each bump."""

    shares: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray


class StudentMixture(NamedTuple):
    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray
    """Lower Cholesky factors of the scale matrices."""
    inverse_roots: np.ndarray
    log_heights: np.ndarray
    dof: float
    labels: np.ndarray
    """A row per bump: the discrete end of the positions that it proposes. With no columns, that is kept."""


def student_mixture(bumps: Bumps, dof: float, labels: np.ndarray | None = None) -> StudentMixture:
    shares, d = bumps.shares / bumps.shares.sum(), bumps.centres.shape[1]
    roots, inverse_roots = _roots(bumps.covariances * (dof - 0.5) / dof)
    constant = math.lgamma((dof + d) / 2) - math.lgamma(dof / 2) - d / 2 * math.log(dof * math.pi)
    log_heights = constant + np.log(shares) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    labels = np.empty((len(shares), 0)) if labels is None else labels
    centres = np.array(bumps.centres, order="C")
    return StudentMixture(shares, centres, roots, inverse_roots, log_heights, float(dof), labels)


def _roots(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Through correlations, so that coordinates in very different units keep their digits.
    sd = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    correlations = covariances / sd[:, :, None] / sd[:, None, :]
    root = np.linalg.cholesky(correlations + 1e-12 * np.eye(sd.shape[1]))
    return np.ascontiguousarray(root * sd[:, :, None]), np.ascontiguousarray(
        np.linalg.inv(root) / sd[:, None, :]
    )


@inlined()
def add_correlated_noise(
    centre: np.ndarray, root: np.ndarray, scale: float, out: np.ndarray, rng: np.random.Generator
) -> None:
    """out = centre + scale * root @ z, for standard normal z."""
    d = len(root)
    for i in range(d):
        out[i] = rng.standard_normal()
    for i in range(d - 1, -1, -1):  # from the last row up, so that z can be overwritten
        step = 0.0
        for j in range(i + 1):
            step += root[i, j] * out[j]
        out[i] = centre[i] + scale * step


@inlined()
def pick(shares: np.ndarray, rng: np.random.Generator) -> int:
    """An index, with probability `shares`."""
    left = rng.random()
    for index in range(len(shares) - 1):
        left -= shares[index]
        if left < 0:
            return index
    return len(shares) - 1


@inlined()
def draw(proposal: StudentMixture, out: np.ndarray, rng: np.random.Generator) -> None:
    """A t variable is a normal one divided by the root of a chi-square over its degrees of freedom."""
    bump = pick(proposal.shares, rng)
    scale = math.sqrt(proposal.dof / (2 * rng.standard_gamma(proposal.dof / 2)))
    add_correlated_noise(proposal.centres[bump], proposal.roots[bump], scale, out, rng)
    for i in range(proposal.labels.shape[1]):
        out[proposal.centres.shape[1] + i] = proposal.labels[bump, i]


@inlined()
def _can_propose(proposal: StudentMixture, bump: int, position: np.ndarray) -> bool:
    same = True
    for i in range(proposal.labels.shape[1]):
        same &= position[proposal.centres.shape[1] + i] == proposal.labels[bump, i]
    return same


@inlined(fastmath=REORDER_SUMS)
def log_pdf(proposal: StudentMixture, position: np.ndarray) -> float:
    d = proposal.centres.shape[1]
    largest, rest = -np.inf, 0.0
    for bump in range(len(proposal.shares)):
        if not _can_propose(proposal, bump, position):
            continue
        distance = 0.0
        for i in range(d):
            z = 0.0
            for j in range(i + 1):
                z += proposal.inverse_roots[bump, i, j] * (position[j] - proposal.centres[bump, j])
            distance += z * z
        term = proposal.log_heights[bump] - 0.5 * (proposal.dof + d) * math.log(1 + distance / proposal.dof)
        if largest == -np.inf:
            largest = term
        elif term > largest:
            largest, rest = term, (rest + 1) * math.exp(largest - term)
        else:
            rest += math.exp(term - largest)
    return largest + math.log1p(rest) if rest else largest


@compiled
def draw_many(proposal: StudentMixture, out: np.ndarray, rng: np.random.Generator) -> None:
    for row in range(len(out)):
        draw(proposal, out[row], rng)


@compiled
def log_pdf_many(proposal: StudentMixture, positions: np.ndarray) -> np.ndarray:
    values = np.empty(len(positions))
    for row in range(len(positions)):
        values[row] = log_pdf(proposal, positions[row])
    return values


def refit(
    bumps: Bumps, draws: np.ndarray, iterations: int = _EM_ITERATIONS, dof: float | None = None
) -> Bumps:
    """Fit the bumps to draws shaped (draw, dimension), by EM for a Gaussian mixture. Empty bumps go.

    With `dof` it is EM for t distributions, which draws far out in a heavy tail do not sway.
    """
    d = draws.shape[1]
    for _ in range(iterations if dof or len(bumps.shares) > 1 else 1):
        kept = []
        for membership, old in zip(_memberships(bumps, draws, dof), bumps.covariances, strict=True):
            count = membership.sum()
            if count >= min(d + 2, len(draws) / len(bumps.shares) / 2):
                centre = membership @ draws / count
                deviations = draws - centre
                scatter = (deviations.T * membership) @ deviations
                pseudo = _OLD_SHAPE_DRAWS * (d + 2)
                # The diagonal share keeps repeated draws from making the matrix singular.
                leaned_on = 0.99 * old + 0.01 * np.diag(np.diag(old)) if count < _FEW_DRAWS * d else old
                kept.append((count / len(draws), centre, (scatter + pseudo * leaned_on) / (count + pseudo)))
        bumps = Bumps(*map(np.array, zip(*kept, strict=True)))
    return bumps


def by_labelling(bumps: Bumps, positions: np.ndarray) -> tuple[Bumps, np.ndarray] | None:
    """Bumps of its own for each common labelling, so that one proposal changes labels and place together.

    None if one labelling has nearly all the draws, or so many share them that few could be fitted.
    """
    d = bumps.centres.shape[1]
    # One number for each row, since `unique` sorts those far faster than rows.
    codes = positions[:, d:] @ np.random.default_rng(0).integers(2**40, size=positions.shape[1] - d)
    _, first, group, counts = np.unique(codes, True, True, True)
    common = np.flatnonzero(counts >= 2 * d + 8)
    if counts.max() > _ONE_LABELLING * len(positions) or counts[common].sum() < _COMMON_LABELLINGS * len(
        positions
    ):
        return None
    parts, labels = [], []
    for index in common:
        draws = positions[group == index, :d]
        nearest = np.argsort(-_memberships(bumps, draws).sum(axis=1))[: 1 + len(draws) // (40 * d)]
        own = refit(Bumps(*(part[nearest] for part in bumps)), draws, 3)
        parts.append(own._replace(shares=own.shares * len(draws)))
        labels += [positions[first[index], d:]] * len(own.shares)
    return Bumps(*map(np.concatenate, zip(*parts, strict=True))), np.array(labels)


def _memberships(bumps: Bumps, draws: np.ndarray, dof: float | None = None) -> np.ndarray:
    """How much each draw counts in each bump's fit, shaped (bump, draw)."""
    if len(bumps.shares) == 1 and not dof:
        return np.ones((1, len(draws)))
    roots, inverse_roots = _roots(bumps.covariances)
    z = inverse_roots @ (draws.T - bumps.centres[..., None])
    distances = np.einsum("bdi,bdi->bi", z, z)
    log_heights = np.log(bumps.shares) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    falls = (dof + draws.shape[1]) * np.log1p(distances / dof) if dof else distances
    memberships: np.ndarray = softmax(log_heights[:, None] - falls / 2, axis=0)
    if dof:
        pulls = memberships / (dof + distances)
        memberships = pulls * (memberships.sum(axis=1) / pulls.sum(axis=1))[:, None]
    return memberships


def with_new_bumps(bumps: Bumps, draws: np.ndarray, count: int, rng: np.random.Generator) -> Bumps:
    """Add bumps at random draws, shaped like the spread of each one's nearest neighbours."""
    sd = draws.std(axis=0) + 1e-6 * np.sqrt(np.diag(bumps.covariances[0]))
    centres = draws[rng.integers(len(draws), size=count)]
    covariances = []
    for centre in centres:
        distance = (((draws - centre) / sd) ** 2).sum(axis=1)
        near = draws[distance <= np.quantile(distance, _NEIGHBOURS)]
        covariances.append(np.diag(((near - centre) ** 2).mean(axis=0) + 1e-4 * sd**2))
    return combined(bumps, Bumps(np.full(count, 1 / count), centres, np.array(covariances)), 0.5)


def halved(bump: Bumps) -> Bumps:
    """One bump as two, along its longest axis. Refitted, they can follow a skewed or bent ridge."""
    covariance = bump.covariances[0]
    sd = np.sqrt(np.diag(covariance))
    lengths, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    step = 0.7 * math.sqrt(lengths[-1]) * axes[:, -1] * sd
    return Bumps(
        np.full(2, 0.5),
        bump.centres + np.array([step, -step]),
        np.array([covariance - np.outer(step, step)] * 2),
    )


def combined(first: Bumps, second: Bumps, second_share: float) -> Bumps:
    shares = np.concatenate([first.shares * (1 - second_share), second.shares * second_share])
    return Bumps(shares, *(np.concatenate(pair) for pair in zip(first[1:], second[1:], strict=True)))
