"""The two spaces that were more lenient in gym."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parl_agents.porting.notes import called_by_user, note


class _LikeItsBase(type):
    """So that a Box inside a Dict, or from one of Gymnasium's wrappers, is a `gym.spaces.Box` too."""

    def __instancecheck__(cls, instance: Any) -> bool:
        is_ours = cls.__module__ == __name__
        return isinstance(instance, cls.__mro__[1]) if is_ours else super().__instancecheck__(instance)


class Box(spaces.Box, metaclass=_LikeItsBase):
    def contains(self, x: Any) -> bool:
        if isinstance(x, np.ndarray) and x.dtype.kind in "iuf" and not np.can_cast(x.dtype, self.dtype):
            note("box-contains")
            return x.shape == self.shape and bool(np.all((x >= self.low) & (x <= self.high)))
        return super().contains(x)


class Discrete(spaces.Discrete, metaclass=_LikeItsBase):
    @property
    def n(self) -> Any:
        if called_by_user():
            note("numpy-integer")
            return int(vars(self)["n"])
        return vars(self)["n"]

    @n.setter
    def n(self, value: Any) -> None:
        vars(self)["n"] = value


def make_lenient(space: Any) -> None:
    """Make one of Gymnasium's spaces behave as gym's did, in place."""
    for kind in (Box, Discrete):
        if type(space) is kind.__mro__[1]:
            space.__class__ = kind
    parts = getattr(space, "spaces", ())
    for part in parts.values() if isinstance(parts, dict) else parts:
        make_lenient(part)
