"""Where rendered frames go: a window, or a video file."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic, refuse_existing

MAX_FRAMES = 5000


class WindowClosed(Exception):
    """The user closed the window."""


def has_display() -> bool:
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")


class Window:
    def __init__(self, title: str, fps: float) -> None:
        import pygame

        self.pygame, self.fps, self.clock = pygame, fps, pygame.time.Clock()
        self.screen: Any = None
        pygame.display.set_caption(title)

    def show(self, frame: np.ndarray) -> None:
        pygame = self.pygame
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        if self.screen is None:
            zoom = max(1, 480 // max(picture.get_size()))
            self.screen = pygame.display.set_mode([side * zoom for side in picture.get_size()])
        self.screen.blit(pygame.transform.scale(picture, self.screen.get_size()), (0, 0))
        pygame.display.flip()
        self.clock.tick(self.fps)
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise WindowClosed

    def close(self) -> None:
        self.pygame.display.quit()


class Video:
    """Holds the first MAX_FRAMES frames, and writes them on `close`."""

    def __init__(self, path: Path, fps: float, overwrite: bool) -> None:
        self.is_gif = path.suffix.lower() == ".gif"
        if not self.is_gif:
            if path.suffix.lower() != ".mp4":
                raise InputError(f"--video must end in .gif or .mp4, not {path.name!r}")
            require("av", "video")
        refuse_existing(path, overwrite)
        self.path, self.fps, self.overwrite = path, fps, overwrite
        self.frames: list[Image.Image] = []
        self.seen = 0

    def show(self, frame: np.ndarray) -> None:
        self.seen += 1
        if self.seen <= MAX_FRAMES:
            picture = Image.fromarray(frame).convert("RGB")
            self.frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE) if self.is_gif else picture)

    def close(self) -> None:
        with atomic(self.path, self.overwrite) as draft:
            if self.is_gif:
                # Browsers slow down a GIF whose frames last under 20 ms.
                duration = max(20, round(100 / self.fps) * 10)
                self.frames[0].save(
                    draft, save_all=True, append_images=self.frames[1:], duration=duration, loop=0
                )
            else:
                self._write_mp4(draft)
        if self.seen > MAX_FRAMES:
            print(f"The video holds the first {MAX_FRAMES:,} of {self.seen:,} frames.", file=sys.stderr)

    def _write_mp4(self, path: Path) -> None:
        av = require("av", "video")
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", rate=round(self.fps))
            stream.width, stream.height = (
                side + side % 2 for side in self.frames[0].size
            )  # H.264 needs even
            for picture in self.frames:
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
            container.mux(stream.encode())
