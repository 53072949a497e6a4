"""The frames of a video file or a folder, by number."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from imaging.data.images import IMAGE_SUFFIXES, list_files, read_image
from imaging.errors import UserError, some

log = logging.getLogger(__name__)
VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov"}
CACHED_PIXELS = 200_000_000


class Video(Protocol):
    missing: str  # why frames seem to be missing, or nothing

    def __len__(self) -> int: ...

    def frame(self, index: int) -> np.ndarray | None:
        """Upright grey or RGB pixels, or None if the frame is damaged."""

    def name(self, index: int) -> str:
        """What a person would look for: a file's name, or a number from 1."""


def find_videos(inputs: Sequence[Path]) -> list[Path]:
    """Video files and folders of frames, at any depth, each once."""
    videos, problems = [], []
    for source in inputs:
        if not source.is_dir():
            videos.append(source)
            problems += [] if source.exists() else [f"{source} does not exist. Check the path."]
            continue
        files = list_files(source, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
        beside_videos = {path.parent for path in files if not _is_image(path)}
        stills = {path for path in files if _is_image(path) and path.parent in beside_videos}
        if stills:
            log.warning("Images beside videos are not taken as frames: %s", some(sorted(stills)))
        videos += [path.parent if _is_image(path) else path for path in files if path not in stills]
        problems += [] if files else [f"{source} holds no AVI or MP4 videos and no images. Check the path."]
    if problems or not videos:
        raise UserError(*problems or ["Name at least one video or folder."])
    return list({path.resolve(): path for path in dict.fromkeys(videos)}.values())


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    if path.is_dir() or _is_image(path):
        yield _Images([file for file in list_files(path) if file.parent == path] if path.is_dir() else [path])
        return
    import av

    try:
        # Naming the formats keeps out playlists, which would open other files or addresses.
        options = {"format_whitelist": "avi,mov"}
        with av.open(str(path.absolute()), options=options) as container:
            yield _File(container)
    except (av.FFmpegError, EOFError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"It is damaged or not a video ({cause}). Export it again as AVI or MP4.") from None


class _Images:
    def __init__(self, files: list[Path]) -> None:
        self.files = files
        numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
        steps = sorted(after - before for before, after in pairwise(numbers))
        skips = steps and steps[0] == steps[len(steps) // 2] == 1 < steps[-1]
        self.missing = "file numbers have gaps" if skips else ""

    def __len__(self) -> int:
        return len(self.files)

    def frame(self, index: int) -> np.ndarray | None:
        try:
            return read_image(self.files[index])
        except UserError as error:
            log.warning("%s", error)
            return None

    def name(self, index: int) -> str:
        return self.files[index].name


class _File:
    """Holds the undecoded packets and counts on from a key frame, since a container's seeking is inexact."""

    def __init__(self, container: Any) -> None:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise EOFError("no pictures in a known format")
        self.decoder = stream.codec_context
        self.decoder.options = {"err_detect": "explode"}  # or damage is painted over
        self.decoder.thread_count = 1
        self.packets = [packet for packet in container.demux(stream) if packet.size]
        shown = [packet.pts for packet in self.packets if not packet.is_discard]
        if not shown:
            raise EOFError("no whole frame")
        self.count = len(shown)
        self.missing = ""
        if len(self.packets) < stream.frames:
            self.missing = f"file holds {len(self.packets)} of its {stream.frames} frames"
        # AVI does not say in which order frames are shown, so reordered ones are counted from the start.
        unordered = None in shown or (container.format.name == "avi" and self.decoder.has_b_frames)
        self.order = [] if unordered else sorted(shown)
        self.keys = {  # frame to packet
            bisect_left(self.order, packet.pts): number
            for number, packet in enumerate(self.packets)
            if packet.is_keyframe and self.order
        } | {0: 0}
        self.cache: dict[int, Any] = {}
        self.decoding: Iterator[Any] = iter(())
        self.next = 0
        self.first_damage = self.count

    def __len__(self) -> int:
        return self.count

    def name(self, index: int) -> str:
        return str(index + 1)

    def frame(self, index: int) -> np.ndarray | None:
        key = max(key for key in self.keys if key <= index)
        if index not in self.cache and not self._decode(key, index) and index < self.first_damage:
            # Some files mark frames as keys that cannot be started from.
            if not self._decode(0, index, afresh=True):
                self.first_damage = self.next
                return None
            self.keys = {0: 0}
        if (frame := self.cache.get(index)) is None:
            return None
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))

    def _decode(self, key: int, index: int, afresh: bool = False) -> bool:
        if afresh or not key < self.next <= index:
            self.decoding, self.next = self._decode_from(key), key
        for frame in self.decoding:
            if self.order and frame.pts != self.order[self.next]:
                break
            if 0 < key == self.next and not frame.key_frame:
                break
            while len(self.cache) > CACHED_PIXELS / (frame.width * frame.height):
                del self.cache[next(iter(self.cache))]
            self.cache[self.next] = frame
            self.next += 1
            if self.next > index:
                return True
        self.decoding = iter(())
        return False

    def _decode_from(self, key: int) -> Iterator[Any]:
        """Stops at the first damage, which the frames up to the next key frame inherit."""
        import av

        self.decoder.flush_buffers()
        # Packets stored after a key frame but shown before it belong to the frames before.
        packets = (each for each in self.packets[self.keys[key] :] if not key or each.pts >= self.order[key])
        with suppress(av.FFmpegError):
            for packet in chain(packets, [None]):
                if packet is not None and packet.is_corrupt:
                    return
                for frame in self.decoder.decode(packet):
                    if frame.is_corrupt:
                        return
                    yield frame
