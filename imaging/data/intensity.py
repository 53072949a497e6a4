"""Scaling of deep images (more than 8 bits, signed or float) to 8 bits."""

from dataclasses import dataclass

import cv2
import numpy as np

# The grey levels given to the darkest and brightest patches, as in 8-bit bright-field images. Were the
# darkest cell made black, networks that use brightness relative to the mean would see too much contrast.
DARK_LEVEL, BRIGHT_LEVEL = 85, 210
SAMPLE_SIDE = 512
PATCH = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Levels:
    """Robust statistics of a grey image, in its own units."""

    dark: float  # the darkest patch of 5×5 pixels, as a 0.1th percentile
    bright: float  # the brightest
    background: float  # median of the frame's edge, on a scale from 0 at `dark` to 1 at `bright`
    noise: float  # about one standard deviation
    is_blank: bool  # whether it shows only noise and uneven light
    sample: np.ndarray  # some of its pixels, (pixels, colours)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return (height, width) brightness of a grey or RGB image."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_finite(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels as float32, with the median in place of NaN, infinity and no-data values."""
    if pixels.dtype.kind != "f" or (valid := np.abs(pixels) < np.float32(1e30)).all():
        return np.ascontiguousarray(pixels, np.float32)
    if not valid.any():
        raise ValueError("no pixel is a number")
    return np.where(valid, pixels, np.median(pixels[valid])).astype(np.float32)


def measure_levels(pixels: np.ndarray) -> Levels:
    """Return the levels of a float32 image, leaving out hot and dead pixels and burnt-in bars and text."""
    grey = to_grey(pixels)
    step = np.s_[:: max(1, grey.shape[0] // SAMPLE_SIDE), :: max(1, grey.shape[1] // SAMPLE_SIDE)]
    raw, smooth = grey[step], cv2.medianBlur(grey, 3)[step]
    # Strokes of text fill no patch.
    dark, bright = -_brightest(-cv2.dilate(smooth, PATCH)), _brightest(cv2.erode(smooth, PATCH))
    noise = float(np.percentile(np.abs(raw - smooth), 75))
    scene = np.clip(smooth, dark, bright) - dark
    detail = np.percentile(np.abs(scene - cv2.blur(scene, (max(9, min(raw.shape) // 8) | 1,) * 2)), 99.9)
    is_blank = bool(detail <= 3 * noise or bright <= dark)
    border = float(np.median(np.concatenate([smooth[2], smooth[-3], smooth[:, 2], smooth[:, -3]])))
    background = 0 if is_blank else (border - dark) / (bright - dark)
    return Levels(dark, bright, background, noise, is_blank, pixels[step].reshape(raw.size, -1))


def _brightest(values: np.ndarray) -> float:
    """Return the 99.9th percentile, without overlays: areas of exactly one value, well above the rest."""
    ordered = np.sort(values, axis=None)
    for _ in range(3):
        top = ordered[int(0.999 * len(ordered))]
        rest = ordered[: np.searchsorted(ordered, top)]
        is_flat = np.count_nonzero(ordered == top) > 0.0005 * len(ordered)
        if not is_flat or np.count_nonzero(np.diff(rest)) < 16:  # so few values are a drawing's own
            break
        next_top = rest[int(0.999 * len(rest))]
        if top - next_top < 0.05 * (next_top - rest[len(rest) // 100]):
            break
        ordered = rest
    return float(top)


def to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 pixels of the same shape, which do not depend on the gain or offset of a deep image."""
    if pixels.dtype == np.uint8:
        return pixels
    values = to_finite(pixels)
    levels = measure_levels(values)
    black, white = _black_and_white(levels)
    # Hot and dead pixels take their neighbours' median. In an 8-bit image, every value in range stays.
    low, high = (black, white) if _eight_bit_white(levels) else (levels.dark, levels.bright)
    median = cv2.medianBlur(values, 3)
    isolated = cv2.absdiff(values, median) > max((levels.bright - levels.dark) / 2, 10 * levels.noise)
    defective = isolated & ((values < low) | (values > high)) & (black < median) & (median < white)
    scaled = np.where(defective, median, values)
    scaled -= black
    scaled *= 255 / (white - black)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _black_and_white(levels: Levels) -> tuple[float, float]:
    """Return the stored values that become 0 and 255."""
    if full_scale := _eight_bit_white(levels):
        return 0, full_scale
    if levels.is_blank and levels.dark >= 0:
        # Stretching would turn noise into texture. Cameras put 10, 12 or 14 bits in a 16-bit file.
        whites = (2**bits - 1 for bits in (1, 8, 10, 12, 14, 16))
        return 0, next((white for white in whites if levels.bright <= white), levels.bright)
    if levels.is_blank:
        step = max(levels.noise, abs(levels.bright) / BRIGHT_LEVEL, 1e-30)
    else:
        # Where the darkest part is the frame's edge, as around a well, it is unlit and so is black.
        dark_level = DARK_LEVEL * np.clip(abs(levels.background) / 0.15 - 0.5, 0, 1).item()
        step = (levels.bright - levels.dark) / (BRIGHT_LEVEL - dark_level)
    white = levels.bright + (255 - BRIGHT_LEVEL) * step
    # A colour cast must not clip the strongest colour.
    colours = np.median(levels.sample, axis=0)
    white = max(white, levels.bright + float(colours.max() - np.median(colours)))
    return levels.bright - BRIGHT_LEVEL * step, white


def _eight_bit_white(levels: Levels) -> int | None:
    """Return the value of white if this is an 8-bit image that was saved in a deeper format."""
    for white in (255, 1, 65535):
        if levels.dark >= 0 and white / 16 < levels.bright <= white:
            grey_levels = levels.sample * (255 / white)
            if np.mean(np.abs(grey_levels - np.rint(grey_levels)) < 1e-3) > 0.9:
                return white
    return None
