"""Finds every embryo in a frame, without training and without torch.

An embryo is round, has texture inside, and is smoother just outside, where its zona is. A bubble or a well
has no texture, a clump of debris is not round, and a blastomere has other cells around it.
"""

from functools import lru_cache

import cv2
import numpy as np

from imaging.data.images import to_grey

RADII = 6 * 2 ** (np.arange(4) / 4)  # sought in each halving of the frame, in its pixels
MAX_SIDE = 720  # of the finest halving that is searched
MIN_RADIUS = 14  # in the frame's pixels
MIN_ROUNDNESS = 0.3
CLEAR_CONTRAST = 5.0  # texture inside against outside. More counts no further
POSSIBLE, LIKELY, SURE = 0.2, 0.4, 0.52  # scores: roundness times likeness
MIN_SIZE, MIN_SURE_SIZE = 0.5, 0.37  # against the frame's typical embryo
UNEQUAL = 0.62  # a ratio of radii
EXPLAINED = 0.3  # the least share of a frame's texture that its embryos hold
SMALL = 1 / 24  # a radius, against the frame's longer side, that `EmbryoCropper` may not find
PATCH, PATCH_RADIUS = 52, 16  # a circle is examined at this size
WINDOW, GRID = 1.55, 64  # radii from an embryo to the edge of its window; the resolution of its mask


def find_embryos(image: np.ndarray) -> np.ndarray:
    """Return x, y and radius of each embryo in an 8-bit image, shape (embryos, 3), in reading order.

    A circle follows the cells or the zona. Around a single embryo it may be the well, or there may be none.
    """
    levels = [to_grey(image)]
    while min(levels[-1].shape) >= 4 * RADII[0]:
        levels.append(_halved(levels[-1]))
    circles, largest = np.empty((0, 4)), 0.0  # x, y, radius and score; the radius of a sure embryo
    for level in range(len(levels) - 1, 0, -1):
        if max(levels[level].shape) > MAX_SIDE or RADII[-1] * 2**level < max(MIN_RADIUS, largest / 4):
            break
        found = _round_places(levels[level - 1])
        found = found[found[:, 2] * 2**level >= MIN_RADIUS]
        if len(found):
            likeness, filled = _likeness(levels[level - 1], 2 * found[:, :3])
            found = np.c_[found[:, :3] * 2**level, found[:, 3] * likeness]
            circles = np.r_[circles, found[found[:, 3] >= 0.7 * POSSIBLE]]
            largest = found[filled & (found[:, 3] >= SURE), 2].max(initial=largest)
    chosen = _choose(circles)
    if len(chosen):
        needed = LIKELY if len(chosen) > 1 else SURE
        if chosen[:, 3].max() < needed or _explained(levels, chosen) < EXPLAINED:
            chosen = chosen[:0]  # debris around an embryo that is not round
    return _in_reading_order(chosen[:, :3])


def is_small(circles: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Return whether the frame holds one embryo, which is too small for `EmbryoCropper` to be relied on."""
    return len(circles) == 1 and bool(circles[0, 2] < SMALL * max(shape[:2]))


def _explained(levels: list[np.ndarray], circles: np.ndarray) -> float:
    """Return the share of the frame's texture that lies on these circles."""
    level = int(np.clip(np.log2(_typical_radius(circles) / RADII[0]), 0, len(levels) - 1))
    eigenvalues = cv2.cornerEigenValsAndVecs(levels[level], 3, 3)
    weaker, stronger = (pick(eigenvalues[..., 0], eigenvalues[..., 1]) for pick in (np.minimum, np.maximum))
    texture = np.sqrt(weaker.clip(0))
    texture = (texture - 2 * np.percentile(texture, 25)).clip(0) * (
        weaker > 0.2 * stronger
    )  # no noise or rim
    mask = np.zeros(texture.shape, np.uint8)
    for x, y, radius in np.rint(circles[:, :3] * [1, 1, 1.3] / 2**level).astype(int).tolist():
        cv2.circle(mask, (x, y), radius, (1,), cv2.FILLED)
    return float(texture[mask > 0].sum() / (texture.sum() + 1e-12))


def _round_places(grey: np.ndarray) -> np.ndarray:
    """Return (circles, 4) at half the image's size: x, y, radius, and 1 if all edges on it run along it."""
    height, width = (side // 2 for side in grey.shape)
    shape = tuple(cv2.getOptimalDFTSize(side + 12) for side in (height, width))
    dx, dy = _slopes(grey[: 2 * height, : 2 * width])
    xx, yy, xy = (_halved(product) for product in (dx * dx, dy * dy, dx * dy))
    strength = np.sqrt(xx + yy) + 1e-6
    # The structure tensor doubles angles, so light and dark edges agree. Faint ones count nearly as much.
    weight = 1 / (strength * (strength + 0.01 * cv2.mean(grey)[0]))
    field = np.zeros((*shape, 2), np.float32)
    field[:height, :width, 0], field[:height, :width, 1] = (xx - yy) * weight, 2 * xy * weight
    spectrum = cv2.dft(field)
    answers = np.stack(
        [
            cv2.idft(cv2.mulSpectrums(spectrum, ring, 0), flags=cv2.DFT_SCALE)[:height, :width, 0]
            for ring in _ring_spectra(*shape)
        ]
    )
    best = answers.max(0)
    rows, columns = np.nonzero((best > MIN_ROUNDNESS) & (best == cv2.dilate(best, np.ones((5, 5), np.uint8))))
    found = np.c_[columns + 0.5, rows + 0.5, RADII[answers[:, rows, columns].argmax(0)], best[rows, columns]]
    room = np.minimum(found[:, :2], [width, height] - found[:, :2]).min(1)
    return found[room > 0.7 * found[:, 2]]  # not one that the frame cuts through


def _halved(values: np.ndarray) -> np.ndarray:
    height, width = (side // 2 for side in values.shape)
    return cv2.resize(values[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def _slopes(grey: np.ndarray) -> list[np.ndarray]:
    return [cv2.Scharr(grey, cv2.CV_32F, *order, scale=1 / 32) for order in ((1, 0), (0, 1))]


@lru_cache(12)
def _ring_spectra(height: int, width: int) -> list[np.ndarray]:
    offsets = np.fft.fftfreq(width, 1 / width) + 1j * np.fft.fftfreq(height, 1 / height)[:, None]
    rings = (np.exp(-(((abs(offsets) - radius) / (0.14 * radius)) ** 2)) for radius in RADII)
    spectra = (np.fft.fft2(ring / ring.sum() * np.exp(-2j * np.angle(offsets))) for ring in rings)
    return [np.dstack([each.real, each.imag]).astype(np.float32) for each in spectra]


def _likeness(grey: np.ndarray, circles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how well each circle's texture fits an embryo, from 0 to 1, and whether texture fills it."""
    flags, patches = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, []
    for x, y, radius in circles.tolist():
        step = radius / PATCH_RADIUS
        corner = 0.5 + step * (PATCH - 1) / 2
        matrix = np.array([[step, 0, x - corner], [0, step, y - corner]])
        patches.append(
            cv2.warpAffine(grey, matrix, (PATCH, PATCH), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        )
    stacked = np.vstack(patches)
    rays = (PATCH - 1) / 2 * (1 + 1j) + np.exp(2j * np.pi * np.arange(32) / 32)[:, None] * np.arange(25)
    places = np.rint(rays.imag).astype(int) * PATCH + np.rint(rays.real).astype(int)
    # Each is (circles, angles, distances). Cells vary every way, a rim only one way.
    dx, dy, corners = (
        each.reshape(len(circles), -1)[:, places]
        for each in (*_slopes(stacked), cv2.cornerMinEigenVal(stacked, 3))
    )
    texture = 127.5 * np.sqrt(corners.clip(0))  # in grey levels for each pixel, as the slopes are
    slopes = np.hypot(dx, dy)
    outline = np.median(slopes[..., 4:20].max(2), 1)
    inside = texture[..., 4:14].mean((1, 2))
    outside = np.median(texture[..., 16:].min(2), 1)
    contrast = np.log((inside / (outside + 0.05)).clip(1, CLEAR_CONTRAST)) / np.log(CLEAR_CONTRAST)
    all_round = np.median(texture[..., 3:14].mean(2), 1) / (outline + 1e-6)
    every_way = texture[..., 3:16].sum((1, 2)) / (slopes[..., 3:16].sum((1, 2)) + 1e-6)
    likeness = (
        contrast * np.interp(all_round, [0.01, 0.04], [0, 1]) * np.interp(every_way, [0.17, 0.25], [0, 1])
    )
    return likeness, np.percentile(texture[..., 2:11], 30, (1, 2)) > np.maximum(0.06 * outline, 2.5 * outside)


def _choose(circles: np.ndarray) -> np.ndarray:
    """Return the embryos among (circles, 4) that overlap and lie in one another."""
    centres, radii, scores = circles[:, 0] + 1j * circles[:, 1], circles[:, 2], circles[:, 3]
    distances = abs(centres - centres[:, None])
    # A much smaller circle that meets a larger one is its hatching part, or debris on it.
    unequal = abs(np.log(radii / radii[:, None])) > -np.log(UNEQUAL)
    clash = distances < np.where(unequal, 1.05, 0.8) * (radii + radii[:, None])
    holds = (distances + 0.5 * radii < radii[:, None]) & (radii < UNEQUAL * radii[:, None])
    order = np.argsort(-scores * radii**0.5, kind="stable")  # an embryo outweighs its inner cell mass
    kept: list[int] = []
    for at in order:
        sure = np.flatnonzero(holds[at] & (scores >= SURE))
        # A well or a cluster holds embryos that lie apart.
        if not clash[at, kept].any() and clash[np.ix_(sure, sure)].all():
            kept.append(at)
    chosen = circles[kept]
    chosen = chosen[chosen[:, 3] >= POSSIBLE]
    return (
        chosen[
            chosen[:, 2] >= np.where(chosen[:, 3] >= SURE, MIN_SURE_SIZE, MIN_SIZE) * _typical_radius(chosen)
        ]
        if len(chosen)
        else chosen
    )


def _typical_radius(circles: np.ndarray) -> float:
    """The median by area, which specks cannot outvote."""
    radii = np.sort(circles[:, 2])
    return float(radii[np.searchsorted((radii**2).cumsum(), (radii**2).sum() / 2)])


def _in_reading_order(circles: np.ndarray) -> np.ndarray:
    """Rows from the top, each from the left. A row ends a radius below its first centre."""
    circles, rows, end = circles[np.argsort(circles[:, 1], kind="stable")], [], -1.0
    for y, radius in circles[:, 1:3].tolist():
        end = y + radius if y > end else end
        rows.append(end)
    return circles[np.lexsort([circles[:, 0], np.array(rows)])]


def cut_out(image: np.ndarray, circles: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the window around one embryo, with its neighbours painted out, and its left and top."""
    x, y, radius = circles[index].tolist()
    left, top = (max(0, round(centre - WINDOW * radius)) for centre in (x, y))
    window = image[top : round(y + WINDOW * radius), left : round(x + WINDOW * radius)]
    grid = (np.arange(GRID) + 0.5) / GRID
    points = left + window.shape[1] * grid + 1j * (top + window.shape[0] * grid[:, None])
    centres, radii = circles[:, 0] + 1j * circles[:, 1], circles[:, 2]
    near = abs(centres - centres[index]) < 1.5 * (WINDOW * radius + radii)
    distances = abs(points - centres[near, None, None]) / radii[near, None, None]  # in radii
    own, nearest = abs(points - centres[index]) / radius, distances.min(0)
    theirs = (nearest < own - 1e-6) & (nearest < 1.4) & (own > 1)
    if theirs.any():
        small = cv2.resize(window, (GRID, GRID), interpolation=cv2.INTER_NEAREST)
        background = np.median(small[own > 1.1], 0)
        share = cv2.resize(cv2.blur(theirs.astype(np.float32), (3, 3)), window.shape[1::-1])
        share = share[..., None] if window.ndim == 3 else share
        window = np.rint(window + share * (background - window)).astype(np.uint8)
    return np.ascontiguousarray(window), np.array([left, top])
