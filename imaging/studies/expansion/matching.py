"""Pairs the complexes of two photographs of a dish by their positions.

Points are complex numbers, x + iy, so that multiplying by a unit number turns them.
"""

import math
from dataclasses import dataclass, field

import numpy as np

ODDS = 100  # how much likelier a pairing must be than chance, and than any that contradicts it
LOST = 0.1  # the prior probability that a complex is lost or moves away
CLEAR = 0.5  # a partner's distance, as a share of the next nearest complex's
MERGED = 1.3  # in radii: an unpaired centre this near may be part of the same outline
MAX_COMPLEXES = 500
ANCHORS, PROBES, REFINED = 8, 12, 30
BY_PATTERN, IN_PLACE, UNPAIRED = "by position", "as if the dish had not moved", "not paired"


@dataclass(frozen=True)
class Spots:
    """The complexes of one photograph. Both photographs must have one unit of length."""

    centres: np.ndarray  # (complexes,) x + iy
    radii: np.ndarray  # (complexes,) of circles of equal area


@dataclass
class Matching:
    """Which complex is which."""

    pairs: dict[int, int] = field(default_factory=dict)  # from an index before to an index after
    method: str = UNPAIRED


def match(before: Spots, after: Spots) -> Matching:
    """Return the pairs that the positions leave no doubt about. The dish may be shifted and turned.

    Sizes are no evidence, since choosing partners by size would shape the expansion that is then measured.
    """
    fewest, most = sorted([len(before.centres), len(after.centres)])
    if fewest < 2 or most > MAX_COMPLEXES:
        return Matching()
    fits = sorted(_fits(before, after), key=lambda fit: -fit[0]) if fewest > 2 else []
    if fits and fits[0][0] > math.log(ODDS):
        best, pairs, moved = fits[0]
        for odds, rival, _ in fits[1:]:
            if best - odds < math.log(ODDS):
                taken = {second: first for first, second in rival.items()}
                pairs = {a: b for a, b in pairs.items() if rival.get(a, b) == b and taken.get(b, a) == a}
        if len(pairs) > max(2, fewest / 2):
            return Matching(_without_merged(pairs, Spots(moved, before.radii), after), BY_PATTERN)
    # Two complexes, or a regular grid, look the same when turned. The same places are weaker evidence.
    pairs = _neighbours(before.centres, after.centres)
    in_place = all(abs(before.centres[a] - after.centres[b]) < before.radii[a] for a, b in pairs.items())
    return Matching(pairs, IN_PLACE) if in_place and len(pairs) == most else Matching()


def _fits(before: Spots, after: Spots) -> list[tuple[float, dict[int, int], np.ndarray]]:
    """Return the log odds, the pairs and the moved centres of each promising placement of the dish."""
    from scipy.spatial import KDTree

    first, second = before.centres, after.centres
    tree = KDTree(np.column_stack([second.real, second.imag]))
    spacing = float(np.median(tree.query(tree.data, 2)[0][:, 1]))
    # Two far complexes, laid on any two that are as far apart, fix a placement.
    probes = first[np.linspace(0, len(first) - 1, min(PROBES, len(first))).astype(int)]
    spans, turns, shifts = second[None] - second[:, None], [], []
    for start in probes[:ANCHORS]:
        for end in first[np.argsort(-abs(first - start))[:2]]:
            i, j = np.nonzero((abs(abs(spans) - abs(end - start)) < spacing / 2) & (spans != 0))
            turns.append(np.exp(1j * (np.angle(spans[i, j]) - np.angle(end - start))))
            shifts.append((second[i] + second[j]) / 2 - turns[-1] * (start + end) / 2)
    turn, shift = np.concatenate(turns), np.concatenate(shifts)
    placed = turn[:, None] * probes + shift[:, None]
    misses = tree.query(np.stack([placed.real, placed.imag], -1))[0].clip(max=spacing / 2).sum(1)
    fits, seen = [], set()
    for index in np.argsort(misses)[: 10 * REFINED]:
        moved = turn[index] * first + shift[index]
        pairs = _neighbours(moved, second)
        if (key := tuple(pairs.items())) in seen or len(pairs) < 3:
            continue
        seen.add(key)
        pairs = _neighbours(_aligned(first, second, pairs), second)
        if len(pairs) > 2:
            fits.append(_trimmed(before, after, pairs, spacing))
        if len(fits) == REFINED:
            break
    return fits


def _trimmed(
    before: Spots, after: Spots, pairs: dict[int, int], spacing: float
) -> tuple[float, dict[int, int], np.ndarray]:
    """Drop the pair that fits worst for as long as that raises the odds: such a complex may be another."""
    best = -math.inf, pairs, before.centres
    while len(pairs) > 2:
        moved = _aligned(before.centres, after.centres, pairs)
        misses = abs(moved[list(pairs)] - after.centres[list(pairs.values())])
        if (odds := _log_odds(before, after, pairs, misses, spacing)) <= best[0]:
            break
        best, worst = (odds, pairs, moved), list(pairs)[misses.argmax()]
        pairs = {a: b for a, b in pairs.items() if a != worst}
    return best


def _neighbours(first: np.ndarray, second: np.ndarray) -> dict[int, int]:
    """Return the points that are clearly nearer to each other than either is to a third."""
    distances = abs(first[:, None] - second)
    nearest = distances.argmin(1)
    third = np.minimum(np.partition(distances, 1, 1)[:, 1], np.partition(distances, 1, 0)[1, nearest])
    return {int(a): int(nearest[a]) for a in np.flatnonzero(distances.min(1) < CLEAR * third)}


def _aligned(first: np.ndarray, second: np.ndarray, pairs: dict[int, int]) -> np.ndarray:
    """Return `first` after the shift and turn that fit the pairs best (Procrustes)."""
    source, target = first[list(pairs)], second[list(pairs.values())]
    angle = np.angle(np.vdot(source - source.mean(), target - target.mean()))
    return np.asarray((first - source.mean()) * np.exp(1j * angle) + target.mean())


def _log_odds(
    before: Spots, after: Spots, pairs: dict[int, int], misses: np.ndarray, spacing: float
) -> float:
    """Return the log Bayes factor of a pairing against complexes that were rearranged at random.

    The shift, the turn and the size of the complexes' own small movements are integrated out.
    """
    paired, count = len(pairs), len(after.centres)
    room = math.tau * np.var(after.centres) * count / (count - 1)  # the area of a disc with that spread
    inertia = paired * np.var(before.centres[list(pairs)])
    least = 0.02 * float(np.median(before.radii))
    sigmas = np.geomspace(least, max(least, spacing / 3), 12)
    fit = (paired - 1) * np.log(room / (math.tau * sigmas**2)) - np.sum(misses**2) / (2 * sigmas**2)
    fit += np.log(sigmas / math.sqrt(math.tau * inertia) / paired / len(sigmas))
    prior = paired * math.log(1 - LOST) + (len(before.centres) - paired) * math.log(LOST)
    return float(np.logaddexp.reduce(fit)) + prior - math.log(math.perm(count, paired))


def _without_merged(pairs: dict[int, int], moved: Spots, after: Spots) -> dict[int, int]:
    """Return the pairs whose outlines cover no unpaired complex of the other photograph."""
    lost, new = np.delete(moved.centres, list(pairs)), np.delete(after.centres, list(pairs.values()))
    return {
        a: b
        for a, b in pairs.items()
        if (abs(lost - after.centres[b]) > MERGED * after.radii[b]).all()
        and (abs(new - moved.centres[a]) > MERGED * moved.radii[a]).all()
    }
