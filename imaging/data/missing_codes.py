"""Finds numbers that stand for "unknown", such as 9 among scores of 0 to 4, or 999 among ages."""

import re

import numpy as np

CODE = re.compile(r"9{2,}(\.9+)?|9+[5-8]|7{2,}|8{2,}|6{3,}|[789]")
TAIL_ROWS = 20


def find_missing_codes(values: np.ndarray, span: tuple[float, float] | None = None) -> list[float]:
    """Return the values of one column that look like codes for unknown, in ascending order.

    A usual code (9, 99, 998, 999, −1, −99…) counts if it lies further out than the tail of the other values
    explains, or is the only kind of negative value. So one 9 in a count that thins out at 5 is not a code.

    Args:
        values: Shape (rows,). NaN is ignored.
        span: The lowest and highest true value known from elsewhere, such as a model's training rows.
            With it, a code is found even in a single row.
    """
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    negative = _negative_codes(values)
    rest = values[~np.isin(values, negative)]
    codes = {*negative, *_high_codes(rest), *(-code for code in _high_codes(-rest))}
    if span:
        low, high = span
        outside = {value for value in np.unique(values).tolist() if not low <= value <= high}
        codes = {value for value in outside if value in codes or _is_far(value, low, high)}
    return sorted(codes)


def _is_code(value: float) -> bool:
    return value == -1 or bool(CODE.fullmatch(f"{abs(value):.15g}"))


def _is_far(value: float, low: float, high: float) -> bool:
    gap, width = max(value - high, low - value), high - low
    if value < 0 <= low:
        return _is_code(value)
    if abs(value) < 10:
        return abs(value) == 9 and abs(value) > max(-low, high) and gap >= max(width, 3)
    return _is_code(value) and abs(value) > max(-low, high) and gap > width / 4


def _negative_codes(values: np.ndarray) -> list[float]:
    """Return the negative values, if all of them are codes."""
    negative, rest = np.unique(values[values < 0]).tolist(), values[values >= 0]
    if not len(rest) or not all(map(_is_code, negative)):
        return []
    # −1, 0 and 1 are a scale of their own, unless −1 is rare.
    is_scale = set(rest) == {1} or (set(rest) <= {0, 1} and (values == -1).mean() > 0.15)
    return [code for code in negative if not (code == -1 and is_scale)]


def _high_codes(values: np.ndarray) -> list[float]:
    """Return the codes above all other values, and those that pile up among them."""
    levels, counts = np.unique(values, return_counts=True)
    candidates = [at for at in np.flatnonzero(levels >= 7) if _is_code(levels[at])]
    codes = []
    for at in candidates:
        code, above = levels[at], levels[at:]
        neighbours = np.r_[counts[max(at - 5, 0) : at], counts[at + 1 : at + 6]]
        if code >= 99 and len(neighbours) >= 5 and counts[at] > 5 * neighbours.max():
            codes.append(float(code))
        elif at and all(map(_is_code, above)):
            rows, rest = counts[at:][above <= code + 2].sum(), values[values < code]
            if rest.max() > min(code - 3, 0.9 * code) or (code < 9 and (9 not in above or rows > len(rest))):
                continue
            # Single digits are common true values, so they need stronger evidence.
            if _tail_probability(rest, code, rows) < (0.002 if code < 10 else 0.01):
                return codes + above.tolist()
    return codes


def _tail_probability(rest: np.ndarray, code: float, rows: int) -> float:
    """Return the chance of so wide a gap below `rows` values, if `rest` has an exponential upper tail."""
    levels, counts = np.unique(rest, return_counts=True)
    step = np.diff(levels).min() if len(levels) > 1 else 1.0
    # Rounded values are spread evenly over their step, as ties would give a tail of no length.
    ranks = np.arange(len(rest)) - (counts.cumsum() - counts).repeat(counts)
    tail = (levels.repeat(counts) + step * (ranks + 0.5) / counts.repeat(counts))[-TAIL_ROWS - 1 :]
    excess = (tail - tail[0]).sum() or step
    return float((1 + rows * max(code - tail[-1], 0) / excess) ** -max(len(tail) - 1, 1))
