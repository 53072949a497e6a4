"""Finds the frame nearest an hour from a few readings, any of which may be wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from imaging.errors import UserError, some

Times = dict[int, float]  # hours by frame, in the order of frames
TOLERANCE = 1.0  # hours
ROUNDING = 0.051  # incubators write tenths of an hour
WITNESSES = 3  # frames read on each side of those around the hour
MOST_READINGS = 80
MOST_BLANKS = 9  # before the first time is found
LONGEST_CULTURE = 500  # hours
COUNT_INSTEAD = "give --start and --interval, or --times"


class NoTimestamps(UserError):
    """No frame shows a time."""


@dataclass
class Choice:
    """The frame taken for an hour."""

    index: int
    hours: float
    source: str  # read, estimated, counted, table or name
    flags: list[str] = field(default_factory=list)


def look_up(at: float, times: Times, source: str, tolerance: float | None) -> Choice:
    """Return the frame nearest the hour `at`, where the frames' times are known."""
    steps = np.diff(sorted(set(times.values())))
    index = _nearest(at, times, float(np.median(steps)) if len(steps) else 0, tolerance)
    return Choice(index, times[index], source)


def search(at: float, count: int, read: Callable[[int], float | None], tolerance: float | None) -> Choice:
    """Return the frame nearest `at`, by bisection. `read(index)` gives a frame's burnt-in hours, or None."""
    readings = _read_around(at, count, read)
    times = {index: hours for index, hours in sorted(readings.items()) if hours is not None}
    trusted = _in_order(times)
    if not times:
        raise NoTimestamps()
    if sum(hours > LONGEST_CULTURE for hours in times.values()) > 2:
        raise UserError(
            f"Its times read up to {max(times.values()):g} h, so the decimal point may be too faint. "
            f"Export it larger, or {COUNT_INSTEAD}."
        )
    if not trusted or len(times) - len(trusted) > max(2, len(times) / 3):
        raise UserError(
            f"Its times do not go forward: {some((f'{hours:g}' for hours in times.values()), 12)}. "
            f"Put the frames of one well in order, or {COUNT_INSTEAD}."
        )
    if len(readings) >= MOST_READINGS:
        raise UserError(
            f"Too many frames around {at:g} h are damaged or unreadable. Export it again, or {COUNT_INSTEAD}."
        )
    before, after = _bracket(at, trusted, count)
    near = {i: hours for i, hours in trusted.items() if before - WITNESSES <= i <= after + WITNESSES}
    steps = [(near[j] - near[i]) / (j - i) for i, j in pairwise(near) if near[j] > near[i]]
    step = sorted(steps)[(len(steps) - 1) // 2] if steps else 0.0

    # A frame whose time is unknown lies between its neighbours, which is enough if both are close.
    unknown = range(before + 1, after)
    limit = TOLERANCE if tolerance is None else tolerance
    estimates = {}
    if all(edge in trusted and abs(trusted[edge] - at) <= limit for edge in (before, after)):
        span = (before, after), (trusted[before], trusted[after])
        estimates = {index: float(np.interp(index, *span)) for index in unknown}
    doubts = [f"{hours:g} h in frame {index + 1}" for index, hours in times.items() if index not in trusted]
    try:
        index = _nearest(at, trusted | estimates, step, tolerance)
    except UserError as error:
        notes = f" Times out of order were passed over: {some(doubts)}." if doubts else ""
        notes += " Some frames there are damaged or unreadable." * any(i not in times for i in unknown)
        raise UserError(f"{error}{notes}") from None
    if index in estimates:
        choice = Choice(index, estimates[index], "estimated", ["time estimated from the frames around it"])
    else:
        choice = Choice(index, trusted[index], "read", _check_neighbours(index, near, step))
        if unknown and abs(choice.hours - at) > ROUNDING:
            choice.flags.append("a frame without a sure time may be nearer")
    if doubts:
        choice.flags.append(f"time out of order ({some(doubts)})")
    return choice


def _read_around(at: float, count: int, read: Callable[[int], float | None]) -> dict[int, float | None]:
    readings: dict[int, float | None] = {}
    # The quarters show a clock that starts again, which bisecting alone would not.
    wanted = [(count - 1) * quarter // 4 for quarter in (2, 0, 1, 3, 4)]
    while wanted:
        readings |= {index: read(index) for index in dict.fromkeys(wanted)}
        times = {index: hours for index, hours in sorted(readings.items()) if hours is not None}
        if len(readings) >= (MOST_READINGS if times else MOST_BLANKS):
            break
        before, after = _bracket(at, _in_order(times), count)
        known = [before, *sorted(index for index in readings if before < index < after), after]
        low, high = max(pairwise(known), key=lambda pair: pair[1] - pair[0])
        around = range(max(0, before - WITNESSES), min(count, after + WITNESSES + 1))
        wanted = [(low + high) // 2] if high - low > 1 else [i for i in around if i not in readings]
    return readings


def _in_order(times: Times) -> Times:
    """The readings that belong to every longest series in which time never goes back."""

    def longest_ending_at(values: list[float]) -> list[int]:
        lengths: list[int] = []
        for value in values:
            earlier = zip(lengths, values, strict=False)
            lengths.append(1 + max((length for length, other in earlier if other <= value), default=0))
        return lengths

    places = longest_ending_at(list(times.values()))
    onward = longest_ending_at([-hours for hours in reversed(times.values())])[::-1]
    members = {
        index: place
        for index, place, rest in zip(times, places, onward, strict=True)
        if place + rest - 1 == max(places)
    }
    taken = list(members.values())
    return {index: times[index] for index, place in members.items() if taken.count(place) == 1}


def _bracket(at: float, times: Times, count: int) -> tuple[int, int]:
    """The last frame before the hour and the first from it on; one past the end where there is none."""
    return (
        max((index for index, hours in times.items() if hours < at), default=-1),
        min((index for index, hours in times.items() if hours >= at), default=count),
    )


def _nearest(at: float, times: Times, step: float, tolerance: float | None) -> int:
    index = min(times, key=lambda index: (round(abs(times[index] - at), 6), index))
    distance = round(abs(times[index] - at), 6)
    first, last = min(times.values()), max(times.values())
    if tolerance is None:
        # Past either end, a frame is the nearest only if one more frame would not have been nearer.
        tolerance = TOLERANCE if first <= at <= last else min(TOLERANCE, max(step / 2, ROUNDING))
    if distance <= round(tolerance, 6):
        return index
    if at > last:
        cause = f"It ends too early, at {last:g} h, to have a frame at {at:g} h"
    elif at < first:
        cause = f"It starts too late, at {first:g} h, to have a frame at {at:g} h"
    else:
        before, after = _bracket(at, times, 0)
        cause = f"It has a gap from {times[before]:g} h to {times[after]:g} h, and no frame at {at:g} h"
    raise UserError(f"{cause}. Leave it out, choose another --at, or allow more hours with --tolerance.")


def _check_neighbours(index: int, near: Times, step: float) -> list[str]:
    """Catches misreadings that keep the order, as one at the video's end or beside a gap can."""
    jumps = [(near[j] - near[i]) / (j - i) for i, j in pairwise(near) if index in (i, j)]
    if not jumps:
        return ["no other frame confirms the time"]
    jump = min(jumps)
    if jump > max(3 * step, 0.75):
        raise UserError(
            f"Frame {index + 1} reads {near[index]:g} h, but is {jump:g} h or more from its neighbours, "
            "so a digit may be misread. Look at it, and if it is right, give it alone as an image."
        )
    for suspect in near if len(near) > 2 * WITNESSES else ():
        rest = {other: hours for other, hours in near.items() if other != suspect}
        pace = np.polynomial.Polynomial.fit(list(rest), list(rest.values()), 1)
        even = all(abs(pace(other) - hours) < ROUNDING for other, hours in rest.items())
        if even and abs(suspect - index) <= 1 and abs(pace(suspect) - near[suspect]) > 2.5 * ROUNDING:
            return [f"time out of step ({near[suspect]:g} h in frame {suspect + 1})"]
    return []
