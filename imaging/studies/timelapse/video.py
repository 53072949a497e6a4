"""The frames of a video file, a time stack or a folder, by number."""

import logging
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import Stack, open_stack, read_image, sharpest
from imaging.errors import UserError
from imaging.studies.timelapse.names import Series

log = logging.getLogger(__name__)
CACHED_PIXELS = 200_000_000


class Video:
    """The time points of one well, counted from 0."""

    missing = ""  # why frames seem to be missing
    doubt = ""  # why they may not be one well's time points, in order
    error = ""  # why the last unreadable frame was so, if known
    interval: float | None = None  # hours between frames, if the file states it

    def __len__(self) -> int:
        raise NotImplementedError

    def frame(self, index: int) -> np.ndarray | None:
        """Return upright grey or RGB pixels, or None if the frame is damaged."""
        raise NotImplementedError

    def name(self, index: int) -> str:
        """Return what a person would look for: a file's name, or a number from 1."""
        return str(index + 1)


@contextmanager
def open_video(path: Path, series: Series | None = None, channel: str | None = None) -> Iterator[Video]:
    """Open a video file or a time stack, or else the `series` of image files in the folder `path`."""
    if series:
        yield _Images(path, series, channel)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        with open_stack(path, channel) as stack:
            yield _Stack(stack)
    else:
        import av

        try:
            # Naming the formats keeps out playlists, which would open other files or addresses.
            with av.open(str(path.absolute()), options={"format_whitelist": "avi,mov"}) as container:
                yield _File(container)
        except (av.FFmpegError, EOFError) as error:
            cause = getattr(error, "strerror", error)
            raise UserError(
                f"It is damaged or not a video ({cause}). Export it again as AVI or MP4."
            ) from None


class _Images(Video):
    """Of the focal planes of a time point, gives the sharpest."""

    def __init__(self, folder: Path, series: Series, channel: str | None) -> None:
        if series.problem:
            raise UserError(series.problem)
        self.folder, self.frames, self.channel, self.doubt = folder, series.frames, channel, series.doubt
        self.missing = "file numbers have gaps" if series.has_gaps else ""
        self.chosen: dict[int, Path] = {}

    def __len__(self) -> int:
        return len(self.frames)

    def frame(self, index: int) -> np.ndarray | None:
        planes = {}
        for file in self.frames[index]:
            try:
                planes[file] = read_image(file, self.channel)
            except UserError as error:
                log.warning("%s", error)
                self.error = str(error)
        if not planes:
            return None
        best = sharpest(planes.values())
        self.chosen[index] = next(file for file, pixels in planes.items() if pixels is best)
        return best

    def name(self, index: int) -> str:
        file = self.chosen.get(index, self.frames[index][0])
        in_one_folder = len({plane.parent for planes in self.frames for plane in planes}) == 1
        depth = next(depth for depth, each in enumerate(file.parents) if self.folder.is_relative_to(each))
        return file.name if in_one_folder else file.relative_to(file.parents[depth]).as_posix()


class _Stack(Video):
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.interval = stack.interval / 3600 if stack.interval else None

    def __len__(self) -> int:
        return self.stack.times

    def frame(self, index: int) -> np.ndarray | None:
        try:
            return self.stack.read(index)
        except UserError as error:
            self.error = str(error)
            return None


class _File(Video):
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
