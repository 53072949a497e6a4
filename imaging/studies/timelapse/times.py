"""A table of each frame's time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath

from imaging.data.tables import column_key, parse_number, read_table
from imaging.errors import UserError, some
from imaging.studies.timelapse.sources import Source
from imaging.studies.timelapse.timeline import LONGEST_CULTURE, Times
from imaging.studies.timelapse.video import Video

_SPELLINGS = {
    "frame": "frame_index frame_number frame_no index page image file filename file_name",
    "hours": "hour hpi h time time_h time_(h) time_hours time_(hours) time_(hpi)",
}
COLUMNS = {other: name for name, others in _SPELLINGS.items() for other in others.split()}


def read_times(path: Path, sources: Sequence[Source]) -> list[dict[str, float]]:
    """Return for each source the hours of its frames, by the table's `frame` cell.

    A table without a `video` column serves all sources. A row without hours is left out.
    """
    table = read_table(path, ["frame", "hours"], lambda name: COLUMNS.get(column_key(name), column_key(name)))
    keys = {}
    for name in _SPELLINGS:
        fitting = (
            [name] if name in table.headers else [key for key in table.headers if COLUMNS.get(key) == name]
        )
        if len(fitting) > 1:
            raise UserError(f"{path} has the columns {some(fitting)}. Rename the one to use to '{name}'.")
        keys[name] = fitting[0]
    videos: dict[str, dict[str, float]] = defaultdict(dict)
    wrong, repeated = [], []
    for row in table.rows:
        frame, cell = row[keys["frame"]], row[keys["hours"]]
        if not cell:
            continue
        hours = parse_number(re.sub(r"(?i)\s*h(ours?|rs?|pi)?$", "", cell))
        if hours is None or not 0 <= hours <= LONGEST_CULTURE or not frame:
            wrong.append(f"row {row.number} ('{frame}', '{cell}')")
        elif videos[row["video"]].setdefault(frame, hours) != hours:
            repeated.append(f"row {row.number} ('{frame}')")
    problems = []
    if wrong:
        problems.append(f"{path}: give a frame and its hours, from 0 to {LONGEST_CULTURE}, in {some(wrong)}.")
    if repeated:
        problems.append(
            f"{path} gives a frame a second time in {some(repeated)}. "
            "Keep one, or tell the videos apart in a column 'video'."
        )
    found = [videos if "video" not in table.headers else {} for _ in sources]
    for cell, hours_by_frame in videos.items() if "video" in table.headers else ():
        named = [index for index, source in enumerate(sources) if _names(cell, source.path)]
        if len(named) > 1:
            examples = some(sources[index].path for index in named)
            problems.append(f"{path}: the video '{cell}' could be any of {examples}. Add its folder.")
        for index in named:
            found[index][cell] = hours_by_frame
    if problems:
        raise UserError(*problems)
    return [{frame: hours for each in tables.values() for frame, hours in each.items()} for tables in found]


def _names(cell: str, path: Path) -> bool:
    """Whether a cell is the end of a path, with or without its extension, in any letter case."""
    parts = PurePosixPath(cell.replace("\\", "/").casefold()).parts
    whole = PurePosixPath(path.absolute().as_posix().casefold())
    options = [whole, whole.with_suffix("")] if path.is_file() else [whole]
    return any(option.parts[-len(parts) :] == parts for option in options)


def frame_times(listed: dict[str, float], source: Source, video: Video) -> Times:
    """Return the hours of a video's frames by index, from its rows of `read_times`."""
    if not listed:
        raise UserError(
            "The table of times has no rows for it. Add them, with its name in the column 'video'."
        )
    numbered = {number: hours for cell, hours in listed.items() if (number := parse_number(cell)) is not None}
    series = source.series
    if len(numbered) < len(listed):
        by_name = defaultdict(list)
        for cell in listed:
            by_name[PurePosixPath(cell.replace("\\", "/")).name.casefold()].append(cell)
        times = {
            index: listed[cell]
            for index, planes in enumerate(series.frames if series else [])
            for file in planes
            for cell in by_name[file.name.casefold()] + by_name[file.stem.casefold()]
            if _names(cell, file)
        }
        if not times:
            raise UserError(
                f"It has none of the frames in the table of times ({some(listed, 3)}). Check them."
            )
        return times
    if series and series.numbers and numbered.keys() >= set(series.numbers):
        numbers = series.numbers
    else:
        first = 0 if 0 in numbered else 1
        numbers = list(range(first, first + len(video)))
        if video.doubt or video.missing or not numbered.keys() <= set(numbers):
            raise UserError(
                f"It has {len(video)} frames, and the table lists {min(numbered):g} to {max(numbered):g}. "
                "Check that they belong together. In a folder, list the frames by file name."
            )
        if series and series.numbers not in ([], numbers) and len(numbered) < len(video):
            raise UserError(
                "The table of times may count its frames or use their numbers. List them by file name."
            )
    times = {index: numbered[number] for index, number in enumerate(numbers) if number in numbered}
    for before, after in pairwise(times):
        if times[after] < times[before]:
            raise UserError(
                f"The table of times goes back from {times[before]:g} h to {times[after]:g} h at frame "
                f"{numbers[after]:g}. Correct it."
            )
    return times
