"""Turns the stored values of a mask file into a label image."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from imaging.data.images import read_stored
from imaging.errors import UserError

MAX_LABELS = 2**16 - 1
FEW_VALUES = 16  # up to this many, every value that forms a region is a label
MIN_SOFT_RANGE = 64  # whole numbers that span less are label numbers, not shades
NOISE = 0.1  # of the range of values: JPEG ringing, or the tails of a probability map
TRANSPARENT = -255  # stands in for the value of unpainted pixels; far from every colour


class Labels(NamedTuple):
    """A label image: `image` is (height, width), 0 for the background and n for `names[n - 1]`."""

    image: np.ndarray
    names: list[str]


def read_label_image(path: Path) -> Labels:
    """Return the labels of a picture, each named by its stored value, its palette index or its `#rrggbb`."""
    stored = read_stored(path)
    values, *others = stored.values
    if not all(np.array_equal(values, other) for other in others):
        raise UserError(f"{path} is a stack of several masks. Save the right one alone.")
    if (
        values.ndim == 3
        and (values[..., 0] == values[..., 1]).all()
        and (values[..., 0] == values[..., 2]).all()
    ):
        values = values[..., 0]
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)  # ImageJ can set a background to NaN
        if np.abs(values).max() <= 1:
            values = values.astype(np.float16)  # bounds the number of values in a probability map
    try:
        if stored.alpha is not None and not stored.alpha[0].all():
            values = _painted(values, stored.alpha[0])
        index, levels, colours = _find_levels(values, stored.palette, stored.lossy)
    except ValueError:
        raise UserError(
            f"{path} has shades that are neither labels nor soft edges, so it is not a mask. "
            "Save the filled object alone, white on black, as PNG or TIFF."
        ) from None
    background = _background(index, levels, colours, stored.palette is not None, stored.min_is_white)
    if not background:
        raise UserError(f"{path} looks inverted or is not a mask. Make the object white and the rest black.")
    objects = [level for level in range(len(levels)) if level not in background]
    numbers = np.zeros(len(levels), index.dtype)
    numbers[objects] = np.arange(1, len(objects) + 1)
    image = index if background == [0] else numbers[index]
    return Labels(image, [_name(levels[level]) for level in objects])


def _name(value: np.ndarray) -> str:
    if len(value) == 3 and ((value >= 0) & (value <= 255) & (value % 1 == 0)).all():
        return "#" + bytes(value.astype(np.uint8)).hex()
    return "/".join(f"{channel:.10g}" for channel in value)


def _painted(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return the values of a layer, with TRANSPARENT wherever nothing was painted."""
    if not alpha.any() and (values != values[0, 0]).any():
        return values  # some programs leave an unused alpha channel at zero
    painted = _find_levels(alpha, None, False)[0] > 0
    signed = values.astype(np.promote_types(values.dtype, np.int16))
    signed[~painted] = TRANSPARENT
    return signed


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an index image (height, width), the sorted values (n, channels), and their counts (n,).

    Masks are mostly long runs of one value, so only the runs are sorted.
    """
    pixels = values.reshape(values.shape[0] * values.shape[1], -1)
    changed = np.logical_or.reduce([channel[1:] != channel[:-1] for channel in pixels.T])
    starts = np.r_[0, np.flatnonzero(changed) + 1]
    runs, lengths = pixels[starts].astype(float), np.diff(starts, append=len(pixels))
    keys = runs @ 2.0 ** (17 * np.arange(runs.shape[1]))[::-1]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > MAX_LABELS + 1:
        raise ValueError("too many values")
    index = np.repeat(inverse.astype(np.min_scalar_type(len(first) - 1)), lengths)
    return index.reshape(values.shape[:2]), runs[first], np.bincount(inverse, lengths)


def _find_levels(
    values: np.ndarray, palette: np.ndarray | None, lossy: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's level (height, width), and the levels' stored values and colours (n, channels).

    Levels are the values that were drawn. Anti-aliasing and compression add others along their edges,
    and such a pixel goes to the level that it is nearest. Raises ValueError for a photograph.
    """
    index, table, counts = _distinct(values)
    colours = table
    if palette is not None:
        colours = np.where(table < 0, table, palette.take(table[:, 0].astype(int), axis=0, mode="clip"))
    span = np.ptp(colours, axis=0).max()
    if len(table) <= 2 or (not lossy and span < MIN_SOFT_RANGE and (colours % 1 == 0).all()):
        return index, table, colours

    left, top, width, height = cv2.boundingRect((index != index[0, 0]).view(np.uint8))
    window = np.s_[max(0, top - 16) : top + height + 16, max(0, left - 16) : left + width + 16]
    crop = np.ascontiguousarray(index[window])
    on_edge = cv2.morphologyEx(crop, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    interior = counts - np.bincount(crop[on_edge], minlength=len(table))
    solid = interior >= 0.25 * counts
    area = counts.sum() - counts.max()

    if len(table) <= FEW_VALUES and not lossy:
        blends = ~solid & (np.abs(colours.max(1) / span - 0.5) < 0.45)
        if blends.sum() < 3 or np.linalg.matrix_rank(colours, tol=0.02 * span) > 1:
            return index, table, colours
        levels = np.flatnonzero(~blends).tolist()
    elif not lossy and solid.mean() > 0.8 and np.sort(counts)[-2] < area / 2:  # numbered objects
        return index, table, colours
    else:
        least = 0.1 if solid.mean() > 0.8 else 0.005  # enlarging in blocks makes every shade solid
        levels = _main_levels(colours, counts, interior >= least * area, NOISE * span)

    snapped = _snap(crop, colours, levels, reach=max(5, round(0.05 * area**0.5)) | 1)
    if not _only_soft_edges(crop, snapped, colours, levels, solid, lossy, area):
        if lossy or solid.mean() < 0.5:
            raise ValueError("values between the levels fill regions")
        return index, table, colours
    result = np.full(index.shape, snapped[0, 0])
    result[window] = snapped
    return result, table[levels], colours[levels]


def _only_soft_edges(
    index: np.ndarray,
    snapped: np.ndarray,
    colours: np.ndarray,
    levels: list[int],
    solid: np.ndarray,
    lossy: bool,
    area: float,
) -> bool:
    """Return whether all values other than the levels are noise, or lie in a thin ramp along an edge."""
    span, depth = np.ptp(colours, axis=0).max(), max(5, round(0.1 * area**0.5))
    blended = np.flatnonzero(index != np.array(levels, index.dtype).take(snapped))
    value = index.take(blended)
    error = np.abs(colours[value] - colours[levels][snapped.take(blended)]).max(1)
    far = error > NOISE * span
    edges = cv2.morphologyEx(snapped, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    off_edge = _box_sum(edges, 2 * max(8, depth) - 1).take(blended) == 0
    stray = off_edge & (far | (solid[value] & (error > 3 * lossy)))
    far_image = np.zeros(index.shape, np.uint8)
    far_image.put(blended[far], 1)
    thick = _box_sum(far_image, depth).take(blended) == depth**2
    # A ramp passes evenly through its shades; a thin label that compression roughened piles up at one.
    halfway = np.count_nonzero(error > 0.3 * span)
    return not (
        stray.sum() > 0.002 * area  # lossy compression leaves a few
        or thick.sum() > 0.01 * area
        or far.sum() > max(0.6 * area, 0.1 * index.size)  # a soft hairline is all edge
        or (lossy and halfway > max(0.1 * area, 0.6 * far.sum()))
    )


def _box_sum(pixels: np.ndarray, side: int) -> np.ndarray:
    return cv2.boxFilter(pixels, cv2.CV_32S, (side, side), normalize=False)


def _main_levels(colours: np.ndarray, counts: np.ndarray, candidates: np.ndarray, noise: float) -> list[int]:
    """Return the indices of two or more frequent colours that differ by more than `noise`, in order."""
    by_count = np.argsort(-counts, kind="stable")
    levels = [by_count[0]]
    for candidate in by_count[candidates[by_count]]:
        if np.abs(colours[levels] - colours[candidate]).max(1).min() > noise:
            levels.append(candidate)
    if len(levels) == 1:  # the object is too thin or too noisy to have a flat interior
        distances = np.abs(colours[by_count] - colours[levels[0]]).max(1)
        levels.append(by_count[distances >= 0.8 * distances.max()][0])
    return sorted(map(int, levels))


def _snap(index: np.ndarray, colours: np.ndarray, levels: list[int], reach: int) -> np.ndarray:
    """Return for each pixel the position in `levels` of the nearest colour. Ties go to the first."""
    distances = np.linalg.norm(colours[:, None] - colours[levels], axis=2).astype(np.float32)
    nearest = distances.argmin(1).astype(np.uint8).take(index)
    if len(levels) == 2:
        return np.asarray(nearest)
    # An edge between black and white passes through grey: only a grey region nearby can claim it.
    snapped, least = nearest.copy(), np.full(index.shape, np.inf, np.float32)
    for position in range(len(levels)):
        core = cv2.erode((nearest == position).view(np.uint8), np.ones((3, 3), np.uint8))
        nearby = cv2.dilate(core, np.ones((reach, reach), np.uint8)).view(bool)
        distance = distances[:, position][index]
        better = nearby & (distance < least)
        snapped[better], least[better] = position, distance[better]
    return np.asarray(snapped)


def _background(
    index: np.ndarray, levels: np.ndarray, colours: np.ndarray, indexed: bool, min_is_white: bool
) -> list[int]:
    """Return the levels that are background, or none if the mask looks inverted."""
    border = np.concatenate([index[0], index[-1], index[:, 0], index[:, -1]])
    corners = index[[0, 0, -1, -1], [0, -1, 0, -1]]

    def fits(background: list[int]) -> bool:
        """An object may reach every side of a tight crop, but leaves its corners free."""
        free = np.isin(corners, background).sum()
        return bool(free > 1 or (free == 1 and np.isin(border, background).mean() >= 0.5))

    commonest = int(np.bincount(border).argmax())
    shown = colours.max() - colours if min_is_white else colours
    black = np.flatnonzero(np.abs(shown).max(1) <= NOISE * shown.max()).tolist()
    if levels[0, 0] == TRANSPARENT:
        # A black canvas may have transparent margins. Black paint beside other colours is a label.
        canvas = [level for level in black if len(levels) > 2 and level in border and not shown[level].any()]
        choices = [[0, *canvas]]
    elif zero := np.flatnonzero(~levels.any(1)).tolist():
        # Programs that number a palette as they like, or store white as 0, still show white on black.
        choices = [zero, [commonest] * ((indexed or min_is_white) and commonest in black and len(levels) > 1)]
    else:  # no zero, as in ilastik's masks or in paint on a white canvas
        darkest = [0] * (colours.shape[1] == 1)
        choices = [black[:1]] if black else [darkest, [commonest]] * (len(levels) > 1)
    return next(filter(fits, choices), [])
