"""Takes from each time-lapse video the frame nearest an hour, without its burnt-in text."""

import logging
import math
import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from imaging.data.images import distinct_names, to_rgb, write_png
from imaging.data.tables import parse_number, write_table
from imaging.errors import UserError, some
from imaging.evaluation.report import Gallery, Grid, Section, counted, write_report
from imaging.files import PathLike
from imaging.progress import progress
from imaging.runs.outputs import choose_output, claim_output
from imaging.studies.timelapse.ocr import Line, erase, middle, read_all_text, read_text
from imaging.studies.timelapse.timeline import COUNT_INSTEAD, Choice, NoTimestamps, count_to, search
from imaging.studies.timelapse.timestamps import TimeReader, find_time, find_well
from imaging.studies.timelapse.video import Video, find_videos, open_video

log = logging.getLogger(__name__)
FAR = 0.5  # hours
PICTURE_WIDTH = 280
STRIP_HEIGHT = 30


@dataclass
class Taken:
    row: dict[str, Any]
    pixels: np.ndarray  # without text
    labels: list[np.ndarray]  # the well and the time, as they were written


def frames(
    *videos: PathLike,
    at: float = 113,
    out: PathLike | None = None,
    start: float | None = None,
    interval: float | str | None = None,
    tolerance: float | None = None,
) -> Path:
    """Writes frames.csv, images/ and report.html, and returns their folder.

    All times are hours, but `interval` may also be text such as "15min". Videos that give no frame are
    listed in skipped.csv, and a UserError is raised after the rest are written.
    """
    pace = _check_options(at, start, interval, tolerance)
    folder = choose_output(out, "frames")
    paths = find_videos([Path(video) for video in videos])
    if not all(map(find_spec, ("av", "onnxruntime", "rapidocr"))):
        raise UserError(
            "Reading videos and their text needs the 'frames' extra. "
            'In the project\'s folder, run: pip install ".[frames]"'
        )
    # A folder keeps its whole name: the .10 of 1.10 is not an extension.
    names = distinct_names([Path(f"{os.path.abspath(path)}{'.png' * path.is_dir()}") for path in paths])  # noqa: PTH100
    rows, pictures, skipped = [], [], {}
    with claim_output(folder):
        for path, name in zip(progress("Videos", paths), names, strict=True):
            try:
                with open_video(path) as video:
                    taken = _take(video, at, pace, tolerance)
            except UserError as error:
                skipped[path.as_posix()] = str(error)
                continue
            rows.append({"video": path.as_posix(), "image": f"images/{name}.png"} | taken.row)
            write_png(folder / rows[-1]["image"], taken.pixels)
            pictures.append(_picture(taken))
        problems = [f"{video}: {reason}" for video, reason in skipped.items()]
        if not rows:
            raise UserError(*problems)
        write_table(folder / "frames.csv", rows)
        if skipped:
            write_table(folder / "skipped.csv", [{"video": v, "reason": r} for v, r in skipped.items()])
        write_report(folder / "report.html", f"Frames at {at:g} h", _sections(rows, pictures, skipped))
    flagged = sum(bool(row["flag"]) for row in rows)
    log.info("%s taken, %d flagged: %s", counted(len(rows), "frame"), flagged, folder / "frames.csv")
    log.info("Report: %s", folder / "report.html")
    log.info("Next: imaging predict MODEL %s", folder / "frames.csv")
    if problems:
        raise UserError(*problems)
    return folder


def _check_options(
    at: float, start: float | None, interval: float | str | None, tolerance: float | None
) -> tuple[float, float] | None:
    """The start and the interval in hours, if frames are to be counted."""
    for name, hours in {"at": at, "start": start, "tolerance": tolerance}.items():
        if hours is not None and not 0 <= hours < math.inf:
            raise UserError(f"--{name} is {hours}. Give a number of hours, 0 or more.")
    if start is None and interval is None:
        return None
    if start is None or interval is None:
        raise UserError("Give both --start, the hour of the first frame, and --interval, such as 15min.")
    text, *unit = filter(None, re.split(r"\s*(min|m|h)$", str(interval).strip() or "0"))
    number = parse_number(text)
    if number is None or not 0 < number < math.inf:
        raise UserError(f"--interval is '{interval}'. Give the time between frames, such as 0.25h or 15min.")
    if not unit and number > 2:
        raise UserError(f"--interval {text} could be minutes or hours. Write {text}min or {text}h.")
    return start, number / 60 if unit in (["min"], ["m"]) else number


def _take(video: Video, at: float, pace: tuple[float, float] | None, tolerance: float | None) -> Taken:
    try:
        choice, other_lines = _choose(video, at, pace, tolerance)
    except UserError as error:
        raise UserError(f"{error} Note that the {video.missing}." if video.missing else str(error)) from None
    pixels = video.frame(choice.index)
    if pixels is None:
        raise UserError(f"Its frame at {at:g} h ({video.name(choice.index)}) is damaged. Export it again.")
    lines = read_all_text(pixels)
    stamp, well, other_well = find_time(lines), find_well(lines), find_well(other_lines)
    boxes = [line.box for line in lines + other_lines]  # the engine may miss a line in one frame
    wells = list(dict.fromkeys(found[0] for found in (well, other_well) if found))
    warnings = {
        f"over {FAR} h from the hour asked for": round(abs(choice.hours - at), 6) > FAR,
        "frame shows another time": stamp and abs(stamp.hours - choice.hours) > 0.1,
        "time not found on a second reading": choice.source == "read" and not stamp,
        "time has no decimals": not pace and stamp and stamp.whole_hours,
        f"well is unclear ({' or '.join(wells)})": len(wells) > 1,
        "text erased from the middle of the picture": any(map(middle(pixels, 0.25).overlaps, boxes)),
        video.missing: video.missing,
    }
    shown = dict.fromkeys(line for line in (well and well[1], stamp and stamp.line) if line)
    row = {
        "hours": round(choice.hours, 2),
        "well": wells[0] if wells else "",
        "flag": "; ".join(choice.flags + [text for text, applies in warnings.items() if applies]),
        "frame": video.name(choice.index),
        "hours_from": choice.source,
        "text": " | ".join(line.text for line in shown),
    }
    return Taken(row, erase(pixels, boxes), [pixels[line.box.grown(0.3, 0.1).slices] for line in shown])


def _choose(
    video: Video, at: float, pace: tuple[float, float] | None, tolerance: float | None
) -> tuple[Choice, list[Line]]:
    """The frame, and the text of another one, to compare."""
    if pace:
        if video.missing:
            raise UserError("Its frames cannot be counted, as some are missing. Export it again.")
        choice = count_to(at, len(video), *pace, tolerance)
        other = video.frame((choice.index + len(video) // 2) % len(video))
        return choice, [] if other is None else read_text(other)
    reader = TimeReader()

    def read(index: int) -> float | None:
        pixels = video.frame(index)
        return None if pixels is None else reader.read(pixels)

    try:
        return search(at, len(video), read, tolerance), reader.lines
    except NoTimestamps:
        seen = some(f"'{line.text}'" for line in reader.lines) or "no text"
        raise UserError(
            f"No single time such as '113.0 h' was found in its frames, which show {seen}. "
            f"Export it again with the time, or {COUNT_INSTEAD}."
        ) from None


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
    rows: list[dict[str, Any]], pictures: list[np.ndarray], skipped: dict[str, str]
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
        f"{len(rows)} of {counted(len(rows) + len(skipped), 'video')} gave a frame. Each is pictured as it "
        "was saved, with the well and time that were erased from it underneath. Check that these match what "
        "was read, and that no text is left in the frame."
    )
    sections = [Section("Summary", [summary])]
    if skipped:
        sections.append(Section("Videos without a frame", [Grid(["Video", "Reason"], list(skipped.items()))]))
    for title, flagged in {"Flagged frames": True, "Frames": False}.items():
        pairs = zip(pictures, rows, strict=True)
        if shown := [(picture, caption(row)) for picture, row in pairs if bool(row["flag"]) == flagged]:
            sections.append(Section(title, [Gallery(shown, PICTURE_WIDTH)]))
    return sections
