"""Finds the recordings among files and folders: videos, time stacks and folders of frames."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import STACK_FLAG, image_info, open_stack
from imaging.errors import UserError
from imaging.studies.timelapse.names import Series, arrange, parse_name

VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov"}
MOST_PLANES = 30  # more unexplained pages are times
PLANE_FOLDER = re.compile(r"(.*[-_ ])?(f|z|plane|focus)[_ ]?([-+]?\d+)", re.IGNORECASE)
TIME_FOLDER = re.compile(r"(.*[-_ ])?(t|tp|time|timepoint|frame)[-_ ]?(\d+)", re.IGNORECASE)


@dataclass
class Source:
    """A recording of one well: a file, or a `series` of image files in the folder `path`."""

    path: Path
    series: Series | None = None


def find_sources(
    inputs: Sequence[Path], channel: str | None = None, ignore: Path | None = None
) -> tuple[list[Source], list[str]]:
    """Return the recordings at any depth, each once, and notes that name unused files but `ignore`."""
    sources, notes, problems = [], [], []
    for path in inputs:
        if not path.exists():
            problems.append(f"{path} does not exist. Check the path.")
        elif path.is_dir():
            files, others = scan_folder(path, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
            found, unused = _in_folder(path, files, channel)
            sources += found
            others = [file for file in others if not ignore or file.resolve() != ignore.resolve()]
            notes.append(passed_over_note(unused + others, path))
            if not files:
                problems.append(
                    f"{path} holds no AVI or MP4 videos and no images. {notes[-1] or 'Check the path.'}"
                )
        elif path.suffix.lower() in IMAGE_SUFFIXES and _pages(path) == 1:
            sources.append(Source(path, arrange({path: path.stem})[0][0]))
        else:
            sources.append(Source(path))
    if problems or not sources:
        raise UserError(*problems or ["Name at least one video or folder."])
    return list({source.path.resolve(): source for source in sources}.values()), list(filter(None, notes))


def _in_folder(root: Path, files: Sequence[Path], channel: str | None) -> tuple[list[Source], list[Path]]:
    beside_videos = {path.parent for path in files if path.suffix.lower() in VIDEO_SUFFIXES}
    by_folder = defaultdict(list)
    for path in files:
        by_folder[path.parent].append(path)
    whole, unsure = {}, set()  # files that are recordings, and stacks that may be
    for path in files:
        if path.suffix.lower() in VIDEO_SUFFIXES:
            whole[path] = Source(path)
        elif (pages := _pages(path)) > 1:
            roles = {number.role for number in parse_name(path.stem)[1]}
            timed = roles & {"time", "hours"}
            stated = STACK_FLAG not in image_info(path).flags or _has_planes_and_times(path)
            if (
                stated
                or pages > MOST_PLANES
                or (not timed and ("well" in roles or len(by_folder[path.parent]) == 1))
            ):
                whole[path] = Source(path)
            elif not timed:
                unsure.add(path)
    unused = [path for path in files if path not in whole and path.parent in beside_videos]
    stills = [path for path in files if path not in whole and path.parent not in beside_videos]
    for folder, names in _merge_folders(root, stills).items():
        wells, strays = arrange(names, channel)
        unused += strays
        for series in wells:
            if unsure.intersection(series.frames[0]):
                series.doubt = (
                    "files have several pages, which may be planes or times; name each as a video if times"
                )
            whole[series.frames[0][0]] = Source(folder / series.well, series)
    return [whole[path] for path in files if path in whole], unused


def _pages(path: Path) -> int:
    """The time points or unexplained pages of an image file. Damage is reported when a frame is read."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return 1
    try:
        with open_stack(path) as stack:
            return stack.times
    except UserError:
        return 1


def _has_planes_and_times(path: Path) -> bool:
    with open_stack(path) as stack:
        return stack.planes > 1


def _merge_folders(root: Path, files: Sequence[Path]) -> dict[Path, dict[Path, str]]:
    """Each recording's folder, and its files' names, which take in folders such as F-15, F0, F15."""
    siblings: dict[tuple[Path, str, str], dict[Path, int]] = defaultdict(dict)
    for path in files:
        # A folder such as T1 may be a treatment, unless it holds just the planes of one moment.
        roles = {number.role for number in parse_name(path.stem)[1]}
        for folder in path.parents[: len(path.parts) - len(root.parts) - 1]:
            match = PLANE_FOLDER.fullmatch(folder.name)
            if folder == path.parent and roles == {"plane"}:
                match = match or TIME_FOLDER.fullmatch(folder.name)
            if match:
                siblings[folder.parent, match[1] or "", match[2].casefold()][folder] = int(match[3])
    merged = {
        folder: prefix.rstrip("-_ ")
        for (_, prefix, label), members in siblings.items()
        for folder in members
        if len(members) > 1 and (label != "f" or min(members.values()) <= 0)  # F1, F2 may be wells of a plate
    }
    recordings: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path in files:
        folders = path.parents[: len(path.parts) - len(root.parts) - 1][::-1]
        home = root.joinpath(*(merged.get(folder, folder.name) for folder in folders))
        recordings[home][path] = "_".join(
            [*(folder.name for folder in folders if folder in merged), path.stem]
        )
    return recordings
