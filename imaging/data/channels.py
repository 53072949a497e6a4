"""Finding the bright-field channel of an image that has several."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from imaging.data.intensity import measure_levels, to_finite
from imaging.errors import UserError

BRIGHT_FIELD = re.compile(
    r"bright[ _-]?field|(?<![a-z])(bf|dic|tl|td|dia|hmc|ph[123]?|phase|hoffman|trans(mi[a-z]+)?|t-?pmt|esid)"
    r"(?![a-z])",
    re.IGNORECASE,
)
COLOURS = ["red", "green", "blue"]


def choose_channels(
    planes: Sequence[np.ndarray], names: Sequence[str], channel: str | None, path: Path
) -> list[int]:
    """Return the index of the channel to read, or those of red, green and blue.

    Args:
        planes: One plane of each channel.
        names: The channels' names, if the file has them.
        channel: The user's choice: a number from 1, or a name.
        path: The file, for messages.
    """
    folded = [name.strip().casefold() for name in names]
    listed = ", ".join(f"{n} ({name})" if name else str(n) for n, name in enumerate(names, 1))
    listed = listed or f"1 to {len(planes)}"
    if channel is not None:
        wanted = str(channel).strip().casefold()
        if wanted.isdecimal() and 1 <= int(wanted) <= len(planes):
            return [int(wanted) - 1]
        matches = [index for index, name in enumerate(folded) if name == wanted]
        matches = matches or [index for index, name in enumerate(folded) if wanted in name]
        if len(matches) != 1:
            raise UserError(f"{path} has no single channel '{channel}'. Give one of its channels: {listed}.")
        return matches
    named = [index for index, name in enumerate(names) if BRIGHT_FIELD.search(name)]
    if len(named) == 1:
        return named
    if not named and _are_colours(planes):
        return [folded.index(name) for name in COLOURS] if set(folded) == set(COLOURS) else [0, 1, 2]
    if not named and (index := only_bright_field(planes, allow_blank=True)) is not None:
        return [index]
    raise UserError(
        f"{path} has channels {listed}, and it is not evident which is the bright-field one. "
        "Give its number or name with --channel (or channel= for check, train and cv)."
    )


def only_bright_field(planes: Sequence[np.ndarray], allow_blank: bool = False) -> int | None:
    """Return the index of the one plane with a lit background, if all others have a dark one."""
    levels = [measure_levels(to_finite(plane)) for plane in planes]
    lit = [index for index, level in enumerate(levels) if level.background > 0.15]
    if len(lit) != 1 or (not allow_blank and any(level.is_blank for level in levels)):
        return None
    return lit[0] if levels[lit[0]].background > 0.3 else None


def _are_colours(planes: Sequence[np.ndarray]) -> bool:
    """Whether three channels show one scene in one focus, as colours do and stains do not."""
    if len(planes) != 3 or planes[0].ndim != 2:
        return False
    greys = np.stack([to_finite(plane) for plane in planes])
    samples = greys[:, ::3, ::3].reshape(3, -1)
    if not np.ptp(samples, axis=1).all():
        return False
    sharpness = [(cv2.blur(grey, (3, 3)) - cv2.blur(grey, (7, 7))).std() / grey.std() for grey in greys]
    return bool(np.corrcoef(samples).min() > 0.8 and min(sharpness) > 0.6 * max(sharpness))
