"""Rendered frames to a GIF or an MP4, written as they come."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic

SHORTEST_DELAY = 2  # in hundredths of a second; browsers slow down a GIF with shorter ones
LONGEST_DELAY = 65535


@contextmanager
def recording(path: Path, fps: float, overwrite: bool) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that takes each frame. The file appears only if the block ends without an error."""
    kind: Any = {".gif": _Gif, ".mp4": _Mp4}.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"--video must end in .gif or .mp4, not {path.name!r}")
    with atomic(path, overwrite) as draft, closing(kind(draft, fps)) as writer:
        yield writer.add


class _Gif:
    """Writes frames as they come, where Pillow's `save` holds them all. The next frame sets each delay."""

    def __init__(self, path: Path, fps: float) -> None:
        self._file = path.open("wb")
        self._fps = fps
        self._seen = 0  # frames
        self._written_until = 0  # in hundredths of a second
        self._waiting: Image.Image | None = None
        self._shown: Image.Image | None = None

    def add(self, frame: np.ndarray) -> None:
        if self._waiting is None or self._delay() >= SHORTEST_DELAY:  # or else this frame is dropped
            self._write()
            picture = Image.fromarray(frame)
            self._waiting = picture if self._shown is None else picture.resize(self._shown.size)
        self._seen += 1

    def close(self) -> None:
        with self._file:
            self._write()
            self._file.write(b";")

    def _delay(self) -> int:
        return round(100 * self._seen / self._fps) - self._written_until

    def _write(self) -> None:
        if (picture := self._waiting) is None:
            return
        delay = min(max(self._delay(), SHORTEST_DELAY), LONGEST_DELAY)
        changed = (0, 0, *picture.size)
        if self._shown is not None:
            changed = ImageChops.difference(picture, self._shown).getbbox() or (0, 0, 1, 1)
        patch = picture.crop(changed)
        # The slower method is exact for few colours, so that a patch leaves no seam on a plain background.
        patch = patch.quantize(
            method=Image.Quantize.MEDIANCUT if patch.getcolors(1024) else Image.Quantize.FASTOCTREE
        )
        if self._shown is None:
            self._file.writelines(GifImagePlugin.getheader(patch, info={"loop": 0})[0])
        chunks = GifImagePlugin.getdata(patch, changed[:2], duration=10 * delay, include_color_table=True)
        self._file.writelines(chunks)
        chunks.clear()  # some releases of Pillow keep this list for the next call
        self._shown = picture
        self._written_until += delay


class _Mp4:
    def __init__(self, path: Path, fps: float) -> None:
        self._av = require("av", "video")
        self._rate = Fraction(float(fps)).limit_denominator(1001)
        self._container = self._av.open(str(path), "w")
        self._stream: Any = None

    def add(self, frame: np.ndarray) -> None:
        if self._stream is None:
            self._stream = self._container.add_stream("h264", rate=self._rate)
            # H.264 needs even sides.
            codec = self._stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in frame.shape[:2])
        picture = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode())
