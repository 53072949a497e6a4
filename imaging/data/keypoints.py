"""Keypoints and their descriptors, which align two copies of a picture despite a crop, a border or text.

Positions are (x, y) from the picture's centre, as shares of its width and height. A transform is a 2×3
affine matrix from positions in one picture to positions in another.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

SIDE = 128  # of the thumbnail, in pixels
MARGIN = 8  # pixels without keypoints
COUNT = 30
CENTRE, CENTRAL_COUNT = 0.28, 18  # keypoints reserved for the centre, so that text cannot take them all
MIN_RESPONSE = 0.7  # above the noise of a JPEG image
PATCH, ORDER = 21, 5  # a descriptor's patch in pixels, and its DCT frequencies on each axis
WIDTH = 2 + ORDER * (ORDER + 1) // 2 - 1  # bytes of a keypoint
MAX_DISTANCE = 0.25  # between the unit descriptors of corresponding keypoints
MAX_SHIFT, MAX_RESIDUAL = 0.12, 0.008  # of a position, before and after alignment
MIN_INLIERS = 6
QUERIES, NEIGHBOURS, CANDIDATES = 12, 5, 3
FLIPS_AND_TURNS = np.array(
    [matrix for x in (1, -1) for y in (1, -1) for matrix in ([[x, 0], [0, y]], [[0, x], [y, 0]])], np.float32
)

_STEPS = (np.arange(PATCH) - PATCH // 2) / PATCH
_WINDOWED_DCT = np.cos(np.pi * np.arange(ORDER)[:, None] * (_STEPS + 0.5)) * np.cos(np.pi * _STEPS)
_FREQUENCIES = tuple(axis[1:] for axis in np.triu_indices(ORDER))


def thumbnail(grey: np.ndarray, side: int = SIDE) -> np.ndarray:
    """Return the picture as floats of shape (side, side)."""
    method = cv2.INTER_AREA if min(grey.shape) >= side else cv2.INTER_CUBIC
    return cv2.resize(grey.astype(np.float32), (side, side), interpolation=method)


def warp(small: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Return a thumbnail whose position p shows what `small` shows at transform(p)."""
    side, linear = len(small), transform[:, :2]
    shift = side * transform[:, 2] + (side - 1) / 2 * (1 - linear.sum(1))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(small, np.c_[linear, shift], (side, side), None, flags, cv2.BORDER_REPLICATE)


def detect(small: np.ndarray) -> np.ndarray:
    """Return up to COUNT maxima of the Hessian's determinant, central ones first.

    Each is a row of WIDTH bytes: its position, then its descriptor.
    """
    smooth = cv2.GaussianBlur(small, (0, 0), 1.5)
    xx, yy, xy = (cv2.Sobel(smooth, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    response = xx * yy - xy**2
    peaks = (response == cv2.dilate(response, np.ones((5, 5)))) & (response > MIN_RESPONSE)
    y, x = (axis + MARGIN for axis in np.nonzero(peaks[MARGIN:-MARGIN, MARGIN:-MARGIN]))
    peak = response[y, x]
    before, after = (np.c_[response[y, x + step], response[y + step, x]] for step in (-1, 1))
    offsets = (after - before) / (2 * (2 * peak[:, None] - before - after) + 1e-6)  # a parabola's vertex
    codes = np.rint(255 * (np.c_[x, y] + offsets + 0.5) / SIDE)
    order = np.argsort(-peak, kind="stable")
    central = order[is_central(codes[order])][:CENTRAL_COUNT]
    codes = codes[np.r_[central, order[~np.isin(order, central)]][:COUNT]]
    return np.c_[codes, np.rint(255 * _describe(small, positions(codes)))].astype(np.uint8)


def positions(keypoints: np.ndarray) -> np.ndarray:
    """Return the positions, shape (keypoints, 2)."""
    return keypoints[:, :2] / 255 - 0.5


def is_central(keypoints: np.ndarray) -> np.ndarray:
    """Return which keypoints are out of reach of a scale bar or text near the edge."""
    return np.abs(positions(keypoints)).max(1) < CENTRE


def _describe(small: np.ndarray, places: np.ndarray) -> np.ndarray:
    """DCT magnitudes around each place. Signs and axes are dropped, so flips and turns change nothing."""
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 4)
    centres = ((places + 0.5) * SIDE - 0.5).tolist()
    patches = np.reshape(
        [cv2.getRectSubPix(detail, (PATCH, PATCH), each) for each in centres], (-1, PATCH, PATCH)
    )
    magnitudes = np.abs(_WINDOWED_DCT @ patches @ _WINDOWED_DCT.T)
    rows, columns = _FREQUENCIES
    folded = (magnitudes[:, rows, columns] + magnitudes[:, columns, rows]) * np.hypot(rows, columns) ** 0.5
    return folded / (np.linalg.norm(folded, axis=1, keepdims=True) + 1e-6)


def distances(keypoints: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Return how far each descriptor is from that of the same position in an aligned thumbnail."""
    return np.linalg.norm(keypoints[:, 2:] / 255 - _describe(small, positions(keypoints)), axis=1)


def candidates(queries: Sequence[np.ndarray], known: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Yield (query, known) indices of pictures whose keypoints are approximate nearest neighbours.

    If both arguments are one list, no picture is paired with itself.
    """
    from scipy.spatial import KDTree

    def features(keypoints: np.ndarray) -> np.ndarray:
        return np.c_[2 * np.sort(np.abs(positions(keypoints))), keypoints[:, 2:] / 255]

    owners = np.repeat(np.arange(len(known)), [len(each) for each in known])
    if not len(owners):
        return
    tree = KDTree(features(np.concatenate(known)), balanced_tree=False)
    for index, keypoints in enumerate(queries):
        if len(keypoints) < MIN_INLIERS:
            continue
        gaps, found = tree.query(features(keypoints[:QUERIES]), NEIGHBOURS + 1, eps=3)
        # A keypoint that many pictures share, such as dust on the camera, gets no vote.
        votes = 1 - (gaps + 0.01) / (np.minimum(gaps[:, -1:], 2 * MAX_DISTANCE) + 0.01)
        others, ballots = np.unique(owners[found[votes > 0]], return_inverse=True)
        totals = np.bincount(ballots, votes[votes > 0]) * (np.bincount(ballots) > 1)
        totals = totals * ((others != index) | (queries is not known))
        yield from ((index, int(others[best])) for best in np.argsort(-totals)[:CANDIDATES] if totals[best])


def align(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the flip or turn, scale and shift that take most source keypoints onto the target's, if any."""
    gaps = np.linalg.norm(source[:, None, 2:] / 255 - target[:, 2:] / 255, axis=2)
    pairs = np.argwhere(gaps < MAX_DISTANCE)
    ours, theirs = pairs[np.argsort(gaps[gaps < MAX_DISTANCE], kind="stable")].T
    starts, ends = positions(source)[ours] @ FLIPS_AND_TURNS.transpose(0, 2, 1), positions(target)[theirs]
    transform, most = None, MIN_INLIERS - 1
    for turn, turned, near in zip(
        FLIPS_AND_TURNS, starts, np.abs(starts - ends).max(2) < MAX_SHIFT, strict=True
    ):
        if near.sum() <= most:
            continue
        start, end = turned[near], ends[near]
        # RANSAC, with each two of the closest descriptors as a sample.
        samples = np.transpose(np.triu_indices(min(10, len(start)), 1))
        scale, shift = _fit(start[samples], end[samples])
        inliers = max(np.abs(start * scale + shift - end).max(2) < MAX_RESIDUAL, key=np.count_nonzero)
        if inliers.sum() <= most:
            continue
        scale, shift = _fit(start[inliers], end[inliers])
        inliers = np.abs(start * scale + shift - end).max(1) < MAX_RESIDUAL
        if inliers.sum() > most:
            scale, shift = _fit(start[inliers], end[inliers])
            transform, most = np.c_[scale.T * turn, shift.T], inliers.sum()
    return transform


def _fit(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares scale and shift on each axis. The scale tends to 1 if the points are close together."""
    start_mean, end_mean = start.mean(-2, keepdims=True), end.mean(-2, keepdims=True)
    covariance = ((start - start_mean) * (end - end_mean)).sum(-2, keepdims=True)
    scale = (covariance + 2e-4) / (((start - start_mean) ** 2).sum(-2, keepdims=True) + 2e-4)
    return scale, end_mean - scale * start_mean
