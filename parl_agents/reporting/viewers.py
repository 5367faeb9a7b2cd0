"""A window that shows rendered frames."""

from typing import Any

import numpy as np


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

        self.pygame = pygame
        self.fps = fps
        self.clock = pygame.time.Clock()
        self.screen: Any = None
        pygame.display.init()
        pygame.display.set_caption(title)

    @property
    def is_open(self) -> bool:
        """pygame has one window, so closing any closes all."""
        return self.pygame.display.get_init()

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
