"""For a simulator that can exist only once: every pool borrows the same copy."""

from collections.abc import Callable
from typing import Any

import gymnasium


class Slot:
    """Holds at most one environment. Asking for another kind closes the one that it has."""

    def __init__(self) -> None:
        self.player: Borrowed | None = None  # whose episode the environment is in
        self._held: tuple[Callable[[], gymnasium.Env], gymnasium.Env, bool] | None = None

    def hold(self, make: Callable[[], gymnasium.Env], is_ours: bool) -> gymnasium.Env:
        if self._held is None or self._held[0] != make:
            self.close()
            self._held = make, make(), is_ours
        return self._held[1]

    def close(self) -> None:
        held, self._held, self.player = self._held, None, None
        if held and held[2]:  # an object that the user passed is theirs to close
            held[1].close()


class Borrowed(gymnasium.Wrapper):
    def __init__(self, slot: Slot, make: Callable[[], gymnasium.Env], is_ours: bool) -> None:
        super().__init__(slot.hold(make, is_ours))
        self._slot, self._maker = slot, (make, is_ours)

    @property
    def was_interrupted(self) -> bool:
        """Whether another has reset the environment since this one did."""
        return self._slot.player is not self

    def reset(self, **options: Any) -> Any:
        self.env = self._slot.hold(*self._maker)
        self._slot.player = self
        return self.env.reset(**options)

    def close(self) -> None:
        """The slot's owner does that."""
