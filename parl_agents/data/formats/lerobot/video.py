"""Camera streams in MP4 files."""

import itertools
import struct
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import Damaged
from parl_agents.data.formats.url import Location, Url
from parl_agents.data.source import Clip
from parl_agents.data.specs import ArraySpec
from parl_agents.extras import require

SEEK_FRAMES = 30  # a frame further ahead than this is reached by seeking, not by decoding up to it
DEPTH_CODES = 4095
SMALL_SIDE = 128  # frames up to this size lose visibly at the usual settings, and cost little at better ones


def check_whole(path: Location) -> None:
    """Refuse a truncated file, by the sizes of its MP4 boxes. A decoder may hide the loss."""
    offset, end, boxes = 0, path.stat().st_size, set()
    with path.open("rb", buffering=0) as file:
        while offset + 8 <= end:
            file.seek(offset)
            size, name, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            offset += max(8, {0: end - offset, 1: long_size}.get(size, size))
            boxes.add(name)
    if offset != end or not {b"moov", b"mdat"} <= boxes:
        raise Damaged("it is cut short or is no MP4 video; copy or download it again")


def depth_in_metres(codes: np.ndarray, info: Mapping[str, Any]) -> np.ndarray:
    """Undo the 12-bit quantisation that LeRobot applies to a depth video."""
    near, far = info["video.depth_min"], info["video.depth_max"]
    if info["video.use_log"]:
        shift = info["video.shift"]
        levels = np.geomspace(near + shift, far + shift, DEPTH_CODES + 1) - shift
    else:
        levels = np.linspace(near, far, DEPTH_CODES + 1)
    return levels.astype(np.float32)[codes]


class VideoReader:
    """Frames by time. Reading on from the last frame costs no seek."""

    def __init__(self, path: Location, fps: float) -> None:
        self.path = path
        # Naming the container keeps FFmpeg from following a playlist to other files or hosts.
        source = path.open() if isinstance(path, Url) else str(path)
        self._container = require("av", "lerobot").open(source, format="mp4")
        self._stream = self._container.streams.video[0]
        self._stream.codec_context.options = {"err_detect": "explode"}
        self._period = 1 / max(fps, float(self._stream.average_rate or 0))
        self._frames: Iterator[Any] = iter(())
        self._frame: Any = None

    @property
    def ends(self) -> float:
        """The time at which the video ends, in seconds."""
        if not self._stream.duration:
            return float("inf")
        return float(((self._stream.start_time or 0) + self._stream.duration) * self._stream.time_base)

    def read(self, times: np.ndarray, spec: ArraySpec) -> np.ndarray:
        depth = spec.dtype != np.uint8
        if depth:
            pixels = "gray12le"
        elif spec.shape[2] == 1:
            pixels = "gray"
        else:
            pixels = "rgb24"
        values = np.empty((len(times), *spec.shape), np.uint16 if depth else np.uint8)
        found = self._stream.codec_context.height, self._stream.codec_context.width
        if found != spec.shape[:2]:
            raise Damaged(f"its frames are {found[0]} by {found[1]}, but info.json says {spec.shape[:2]}")
        converter = require("av.video.reformatter", "lerobot").VideoReformatter()
        for row, time in enumerate(times.tolist()):
            values[row] = converter.reformat(self._at(time), format=pixels).to_ndarray().reshape(spec.shape)
        return values

    def _at(self, time: float) -> Any:
        slack, frame = self._period / 4, self._frame
        self._frame = None
        if frame is None or not -slack <= time - frame.time <= SEEK_FRAMES * self._period:
            frame = self._seek(time + slack)
            if frame is None or frame.time > time + slack:
                frame = self._seek(0)  # keyframes are indexed by decoding order, which can mislead
        while frame is not None and frame.time < time - slack:
            frame = next(self._frames, None)
        if frame is None or frame.time > time + slack or frame.is_corrupt:
            raise Damaged(f"it has no intact frame at {time:.4f} s")
        self._frame = frame
        return frame

    def _seek(self, time: float) -> Any:
        self._container.seek(int(time / self._stream.time_base), stream=self._stream)
        self._frames = self._container.decode(self._stream)
        return next(self._frames, None)

    def close(self) -> None:
        self._container.close()


class VideoWriter:
    """H.264 with a keyframe every second frame, as LeRobot has it, so that any frame is quick to reach."""

    def __init__(self, path: Path, spec: ArraySpec, fps: float) -> None:
        self._av = require("av", "lerobot")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = self._av.open(str(path), "w", format="mp4")
        self._rate = Fraction(fps).limit_denominator(1001)
        quality = "10" if max(spec.shape) <= SMALL_SIDE else "18"
        options = {"crf": quality, "g": "2", "bf": "0", "preset": "veryfast"}
        self._stream = self._container.add_stream("libx264", self._rate, options=options)
        codec = self._stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *spec.shape[:2], pixel_format(spec)
        self._frames = self.size = 0

    @property
    def time(self) -> float:
        return float(self._frames / self._rate)

    def append(self, frames: np.ndarray) -> None:
        for pixels in frames:
            frame = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = self._frames, 1 / self._rate
            self._frames += 1
            self._encode(frame)

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            self.size += packet.size
            self._container.mux(packet)

    def close(self) -> None:
        with self._container:  # closed on a full disk too
            self._encode(None)


def copy_clip(clip: Clip, frames: int, path: Path) -> tuple[float, dict[str, str]]:
    """Copy frames as they are encoded, from the keyframe before them on. Returns their start and codec."""
    av, slack = require("av", "lerobot"), 0.25 / clip.fps
    path.parent.mkdir(parents=True, exist_ok=True)
    file = clip.file.open() if isinstance(clip.file, Url) else str(clip.file)
    with av.open(file, format="mp4") as source, av.open(str(path), "w", format="mp4") as copy:
        stream = source.streams.video[0]
        for time in (clip.begins + slack, 0):  # keyframes are indexed by decoding order, which can mislead
            source.seek(int(time / stream.time_base), stream=stream)
            first = next(packets := source.demux(stream))
            if (origin := first.pts) * stream.time_base <= clip.begins + slack:
                break
        output = copy.add_stream_from_template(stream, opaque=True)
        last = (clip.begins + (frames - 1) / clip.fps + slack) / stream.time_base
        for packet in itertools.chain([first], packets):
            if packet.dts is None or packet.dts > last:
                break
            packet.pts, packet.dts, packet.stream = packet.pts - origin, packet.dts - origin, output
            copy.mux(packet)
        codec = {"codec": stream.codec.canonical_name, "pix_fmt": stream.codec_context.pix_fmt}
        return max(clip.begins - float(origin * stream.time_base), 0.0), codec


def pixel_format(spec: ArraySpec) -> str:
    """Players expect yuv420p, but it needs even sides, and it blurs the colours of small frames."""
    odd = spec.shape[0] % 2 or spec.shape[1] % 2
    return "yuv444p" if odd or max(spec.shape) <= SMALL_SIDE else "yuv420p"
