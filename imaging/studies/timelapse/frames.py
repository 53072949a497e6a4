"""Takes from each time-lapse video the frames nearest given hours, without their burnt-in text."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from imaging.data.folders import distinct_names
from imaging.data.images import to_rgb, write_png
from imaging.data.tables import parse_number, write_table
from imaging.errors import UserError
from imaging.evaluation.methods import Methods, in_words
from imaging.evaluation.report import Gallery, Grid, Section, counted, write_report
from imaging.files import PathLike
from imaging.progress import progress
from imaging.runs.outputs import choose_output, claim_output
from imaging.studies.timelapse.clock import GIVE_BOTH, Clock
from imaging.studies.timelapse.ocr import erase, middle, read_all_text
from imaging.studies.timelapse.sources import find_sources
from imaging.studies.timelapse.times import read_times
from imaging.studies.timelapse.timestamps import find_time, find_well
from imaging.studies.timelapse.video import open_video

log = logging.getLogger(__name__)
TIME_ORIGINS = {
    "read": "read from the text in the frame",
    "estimated": "estimated from other frames' times",
    "counted": "counted from a given start",
    "table": "taken from a table",
    "name": "taken from the file's name",
}
FAR = 0.5  # hours
PICTURE_WIDTH = 280
STRIP_HEIGHT = 30


@dataclass
class Taken:
    """A frame, and its cells of frames.csv."""

    row: dict[str, Any]
    pixels: np.ndarray  # without text
    labels: list[np.ndarray]  # the well and the time, as they were written


def frames(
    *videos: PathLike,
    at: float | str | Iterable[float] = 113,
    out: PathLike | None = None,
    start: float | None = None,
    interval: float | str | None = None,
    tolerance: float | None = None,
    times: PathLike | None = None,
    channel: str | int | None = None,
) -> Path:
    """Write frames.csv, images/ and report.html, and return their folder.

    Frames that cannot be taken are listed in skipped.csv, and raise a UserError after the rest are written.

    Args:
        videos: Video files, time stacks, folders of frames, or folders of those.
        at: Hours after insemination: a number, a list, or text such as "26,44,68,113".
        out: The output folder.
        start: The first frame's hour, to count frames instead of reading their burnt-in time.
        interval: The time between frames: hours, or text such as "15min".
        tolerance: How many hours a frame may be from the hour asked for.
        times: A table with the columns `frame`, `hours` and perhaps `video`, to use instead.
        channel: The channel to use, where there are several: its name or number.
    """
    hours, step = _parse_hours(at), _parse_interval(interval)
    for option, value in [*(("at", hour) for hour in hours), ("start", start), ("tolerance", tolerance)]:
        if value is not None and not 0 <= value < math.inf:
            raise UserError(f"--{option} is {value}. Give a number of hours, 0 or more.")
    if times is not None and (start, step) != (None, None):
        raise UserError("Give either --times, or --start and --interval.")
    if start is None and step is not None:
        raise UserError(GIVE_BOTH)
    folder = choose_output(out, "frames")
    table, channel = None if times is None else Path(times), None if channel is None else str(channel)
    sources, notes = find_sources([Path(video) for video in videos], channel, table)
    listed = read_times(table, sources) if table else None
    if not all(map(find_spec, ("av", "onnxruntime", "rapidocr"))):
        raise UserError(
            "Reading videos and their text needs the 'frames' extra. "
            'In the project\'s folder, run: pip install ".[frames]"'
        )
    for note in notes:
        log.warning("%s", note)
    # A folder keeps its whole name: the .10 of 1.10 is not an extension.
    paths = [Path(os.path.normpath(source.path.absolute())) for source in sources]
    names = distinct_names([path if path.is_file() else Path(f"{path}.png") for path in paths])
    several = len(hours) > 1
    rows, pictures, skipped = [], [], []
    with claim_output(folder):
        for place, source in enumerate(progress("Videos", sources)):
            results: dict[float, Taken | UserError] = {}
            try:
                with open_video(source.path, source.series, channel) as video:
                    clock = Clock(source, video, start, step, listed[place] if listed else None)
                    results = {hour: _try_to_take(clock, hour, tolerance) for hour in hours}
            except UserError as error:
                results = dict.fromkeys(hours, error)
            for hour, taken in results.items():
                name, which = source.path.as_posix(), {"at": hour} if several else {}
                if isinstance(taken, UserError):
                    skipped.append({"video": name, "reason": str(taken), **which})
                    continue
                image = f"images/{names[place]}{f'_{hour:g}h' if several else ''}.png"
                # The group keeps the frames of one embryo on one side of every split.
                rows.append(
                    {"video": name, "image": image, **taken.row, **(which and which | {"group": name})}
                )
                write_png(folder / image, taken.pixels)
                pictures.append(_picture(taken))
        problems = list(dict.fromkeys(f"{row['video']}: {row['reason']}" for row in skipped))
        if not rows:
            raise UserError(*problems)
        write_table(folder / "frames.csv", rows)
        if skipped:
            write_table(folder / "skipped.csv", skipped)
        title = f"Frames at {', '.join(f'{hour:g}' for hour in hours)} h"
        write_report(
            folder / "report.html",
            title,
            _sections(rows, pictures, skipped, notes),
            _methods(len(sources), hours, rows),
        )
    flagged = sum(bool(row["flag"]) for row in rows)
    log.info("%s taken, %d flagged: %s", counted(len(rows), "frame"), flagged, folder / "frames.csv")
    log.info("Report: %s", folder / "report.html")
    log.info("Next: imaging predict MODEL %s", folder / "frames.csv")
    if problems:
        raise UserError(*problems)
    return folder


def _parse_hours(at: float | str | Iterable[float]) -> list[float]:
    """The distinct hours, in order."""
    parts = re.findall(r"[^,;\s]+", at) if isinstance(at, str) else at if isinstance(at, Iterable) else [at]
    try:
        hours = [float(str(part).removesuffix("h")) for part in parts]
    except ValueError:
        hours = []
    if not hours:
        raise UserError(f"--at is '{at}'. Give an hour, or several such as 26,44,68,113.")
    if isinstance(at, str) and re.fullmatch(r"\d+,(\d|25|50|75)", at) and hours[0] > hours[1]:
        raise UserError(
            f"--at {at} could be one hour or two. Write {at.replace(',', '.')} or {hours[1]:g},{hours[0]:g}."
        )
    return sorted(set(hours))


def _methods(videos: int, hours: list[float], rows: list[dict]) -> Methods:
    origins = Counter(TIME_ORIGINS[row["hours_from"]] for row in rows)
    return Methods(
        [
            f"From {counted(videos, 'time-lapse recording')}, the frame nearest to "
            f"{in_words(f'{hour:g}' for hour in hours)} hours after insemination was taken.",
            f"This gave {len(rows):,} of the {counted(videos * len(hours), 'frame')} sought, of which the "
            f"software flagged {sum(bool(row['flag']) for row in rows):,} for review.",
            f"The time was {in_words(f'{how} for {count:,}' for how, count in origins.items())}.",
        ],
        ("av", "rapidocr"),
    )


def _parse_interval(interval: float | str | None) -> float | None:
    """The interval in hours."""
    if interval is None:
        return None
    text, *unit = filter(None, re.split(r"\s*(min|m|h)$", str(interval).strip() or "0"))
    number = parse_number(text)
    if number is None or not 0 < number < math.inf:
        raise UserError(f"--interval is '{interval}'. Give the time between frames, such as 0.25h or 15min.")
    if not unit and number > 2:
        raise UserError(f"--interval {text} could be minutes or hours. Write {text}min or {text}h.")
    return number / 60 if unit in (["min"], ["m"]) else number


def _try_to_take(clock: Clock, at: float, tolerance: float | None) -> Taken | UserError:
    video = clock.video
    try:
        choice, other_lines = clock.choose(at, tolerance)
    except UserError as error:
        return UserError(
            " ".join([str(error), *(f"Note that the {n}." for n in (video.missing, video.doubt) if n)])
        )
    pixels = video.frame(choice.index)
    if pixels is None:
        return UserError(
            video.error or f"Its frame at {at:g} h ({video.name(choice.index)}) is damaged. Export it again."
        )
    lines = read_all_text(pixels)
    stamp, well, other_well = find_time(lines), find_well(lines), find_well(other_lines)
    boxes = [line.box for line in lines + other_lines]  # the engine may miss a line in one frame
    wells = list(dict.fromkeys(found[0] for found in (well, other_well) if found))
    warnings = {
        f"over {FAR} h from the hour asked for": round(abs(choice.hours - at), 6) > FAR,
        "frame shows another time": stamp and abs(stamp.hours - choice.hours) > 0.1,
        "time not found on a second reading": choice.source == "read" and not stamp,
        "time has no decimals": not clock.origin and stamp and stamp.whole_hours,
        f"well is unclear ({' or '.join(wells)})": len(wells) > 1,
        "text erased from the middle of the picture": any(map(middle(pixels, 0.25).overlaps, boxes)),
        video.missing: video.missing,
    }
    shown = dict.fromkeys(line for line in (well and well[1], stamp and stamp.line) if line)
    row = {
        "hours": round(choice.hours, 2),
        "well": wells[0] if wells else "",
        "flag": "; ".join(
            choice.flags + clock.flags + [text for text, applies in warnings.items() if applies]
        ),
        "frame": video.name(choice.index),
        "hours_from": choice.source,
        "text": " | ".join(line.text for line in shown),
    }
    return Taken(row, erase(pixels, boxes), [pixels[line.box.grown(0.3, 0.1).slices] for line in shown])


def _picture(taken: Taken) -> np.ndarray:
    """The saved frame, over the well and the time as they were written. Other text may name a patient."""
    height, width = taken.pixels.shape[:2]
    size = (PICTURE_WIDTH, max(1, round(height * PICTURE_WIDTH / width)))
    parts = [cv2.resize(to_rgb(taken.pixels), size, interpolation=cv2.INTER_AREA)]
    for label in taken.labels:
        width = min(PICTURE_WIDTH, max(1, round(label.shape[1] * STRIP_HEIGHT / label.shape[0])))
        strip = cv2.resize(to_rgb(label), (width, STRIP_HEIGHT), interpolation=cv2.INTER_CUBIC)
        parts.append(np.pad(strip, ((4, 0), (0, PICTURE_WIDTH - width), (0, 0)), constant_values=255))
    return np.vstack(parts)


def _sections(
    rows: list[dict[str, Any]], pictures: list[np.ndarray], skipped: list[dict[str, Any]], notes: list[str]
) -> list[Section]:
    def caption(row: dict[str, Any]) -> str:
        well = f", well {row['well']}" if row["well"] else ""
        lines = [
            row["text"] and f"Read: {row['text']}",
            f"{row['hours']:g} h ({row['hours_from']}){well}, frame {row['frame']}",
            row["video"],
            row["flag"] and f"Flag: {row['flag']}",
        ]
        return "\n".join(filter(None, lines))

    summary = (
        f"{len(rows)} of {counted(len(rows) + len(skipped), 'frame')} could be taken. Each is pictured as it "
        "was saved, with the well and time that were erased from it underneath. Check that these match what "
        "was read, and that no text is left in the frame."
    )
    sections = [Section("Summary", [summary, *notes])]
    if skipped:
        reasons = list(dict.fromkeys((row["video"], row["reason"]) for row in skipped))
        sections.append(Section("Videos without a frame", [Grid(["Video", "Reason"], reasons)]))
    for title, flagged in {"Flagged frames": True, "Frames": False}.items():
        pairs = zip(pictures, rows, strict=True)
        if shown := [(picture, caption(row)) for picture, row in pairs if bool(row["flag"]) == flagged]:
            sections.append(Section(title, [Gallery(shown, PICTURE_WIDTH)]))
    return sections
