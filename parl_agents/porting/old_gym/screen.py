"""Where `env.render()` shows its frames."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.console import say
from parl_agents.envs.lookup import quiet_pygame
from parl_agents.reporting.viewers import Window, WindowClosed, has_display


@functools.cache
def _can_show() -> bool:
    quiet_pygame()
    if not has_display():
        say("note: there is no display, so the frames that the script renders are not shown")
        return False
    return True


class Screen:
    def __init__(self, title: str) -> None:
        self._title = title
        self.isopen = True
        self._window: Window | None = None

    def show(self, draw: Callable[[], np.ndarray], fps: float = 60) -> bool:
        """Show a frame. If the user closes the window, the script goes on without one."""
        if self.isopen and _can_show():
            if self._window is None or not self._window.is_open:
                self._window = Window(self._title, fps)
            try:
                self._window.show(draw())
            except WindowClosed:
                self.isopen = False
                self.close()
        return self.isopen

    def close(self) -> None:
        if self._window:
            self._window.close()
        self._window = None

    def __reduce__(self) -> Any:
        return Screen, (self._title,)
