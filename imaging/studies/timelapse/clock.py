"""Decides where a video's times come from, and finds its frames by them."""

import math
from functools import cache

from imaging.data.images import sharpest
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.studies.timelapse.names import SEPARATE
from imaging.studies.timelapse.ocr import Line, read_text
from imaging.studies.timelapse.sources import MOST_PLANES, Source
from imaging.studies.timelapse.timeline import COUNT_INSTEAD, Choice, NoTimestamps, Times, look_up, search
from imaging.studies.timelapse.times import frame_times
from imaging.studies.timelapse.timestamps import TimeReader
from imaging.studies.timelapse.video import Video

GIVE_BOTH = "Give both --start, the hour of the first frame, and --interval, such as 15min."


class Clock:
    """Finds the frames of one video by their time: listed, counted, burnt in, or else in the files' names."""

    def __init__(
        self,
        source: Source,
        video: Video,
        start: float | None,
        step: float | None,
        listed: dict[str, float] | None,
    ) -> None:
        self.video, self.reader = video, TimeReader()
        self.read = cache(self._read)
        self.named = dict(enumerate(source.series.hours)) if source.series else {}
        self.times: Times = {}
        self.origin, self.flags = "", []
        if listed is not None:
            self.times, self.origin = frame_times(listed, source, video), "table"
            if unlisted := len(video) - len(self.times):
                self.flags.append(f"table has no time for {counted(unlisted, 'frame')}")
        elif start is not None:
            if (step := step or video.interval) is None:
                raise UserError(GIVE_BOTH)
            if video.missing:
                raise UserError(
                    f"Its frames cannot be counted, as some are missing: the {video.missing}. "
                    "Export it again, or give --times."
                )
            if video.doubt:
                raise UserError(
                    f"Its frames cannot be counted: the {video.doubt}. {SEPARATE}, or give --times."
                )
            self.times, self.origin = {index: start + index * step for index in range(len(video))}, "counted"
            if video.interval and not math.isclose(step, video.interval, rel_tol=0.02):
                self.flags.append(f"file states an interval of {60 * video.interval:.3g} min")
        elif video.doubt:
            self.flags.append(video.doubt)

    def _read(self, index: int) -> float | None:
        pixels = self.video.frame(index)
        return None if pixels is None else self.reader.read(pixels)

    def choose(self, at: float, tolerance: float | None) -> tuple[Choice, list[Line]]:
        """Return the frame nearest an hour, and the text of another one, to compare."""
        if not self.origin:
            try:
                choice = search(at, len(self.video), self.read, tolerance)
                return self._in_focus(choice), self.reader.lines
            except NoTimestamps:
                if not self.named or self.video.doubt:
                    seen = some(f"'{line.text}'" for line in self.reader.lines) or "no text"
                    if self.video.error and not self.reader.lines:
                        raise UserError(self.video.error) from None
                    raise UserError(
                        f"No single time such as '113.0 h' was found in its frames, which show {seen}. "
                        f"Export it again with the time, or {COUNT_INSTEAD}."
                    ) from None
                self.times, self.origin = self.named, "name"
        choice = look_up(at, self.times, self.origin, tolerance)
        other = self.video.frame((choice.index + len(self.video) // 2) % len(self.video))
        return choice, [] if other is None else read_text(other)

    def _in_focus(self, choice: Choice) -> Choice:
        """Neighbours that show the same time are focal planes, of which the sharpest is taken."""
        if choice.source != "read" or not self.reader.known or self.reader.known.whole_hours:
            return choice
        same = [choice.index]
        for step in (-1, 1):
            index = choice.index + step
            while (
                0 <= index < len(self.video) and len(same) < MOST_PLANES and self.read(index) == choice.hours
            ):
                same.append(index)
                index += step
        planes = {index: pixels for index in same if (pixels := self.video.frame(index)) is not None}
        best = sharpest(planes.values())
        choice.index = next(index for index, pixels in planes.items() if pixels is best)
        return choice
