"""For a simulator that can exist only once: training and evaluation borrow the same one in turn."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from parl_agents.envs.introspection import get_attribute, has_attribute, set_attribute


class SharedEnv:
    """Holds at most one environment. Asking for another kind closes the one that it has."""

    def __init__(self) -> None:
        self.borrower: object = None  # whose episode the environment is in
        self._make: Callable[[], Any] | None = None
        self._env: Any = None
        self._is_ours = False  # an object that the user passed is theirs to close
        self._originals: dict[str, Any] = {}

    def hold(self, make: Callable[[], Any], is_ours: bool) -> Any:
        if self._make != make:
            self.close()
            self._env = make()
            self._make = make
            self._is_ours = is_ours
        return self._env

    def lend(self, borrower: object, attributes: Mapping[str, Any]) -> None:
        """Lend the environment with the borrower's `attributes`, and undo those that another has set."""
        for name in attributes.keys() - self._originals.keys():
            if has_attribute(self._env, name):  # or else a wrapper has it, and those are not shared
                self._originals[name] = get_attribute(self._env, name)
        for name, original in self._originals.items():
            set_attribute(self._env, name, attributes.get(name, original))
        self.borrower = borrower

    def close(self) -> None:
        if self._env is not None:
            self.lend(None, {})
        env = self._env
        self._env = None
        self._make = None
        self._originals = {}
        if self._is_ours and env is not None:
            env.close()


class Borrowed(gymnasium.Wrapper):
    """Takes the shared environment at each reset. `attributes` are this borrower's own."""

    def __init__(
        self,
        shared: SharedEnv,
        make: Callable[[], gymnasium.Env],
        is_ours: bool,
        attributes: Mapping[str, Any],
    ) -> None:
        super().__init__(shared.hold(make, is_ours))
        self._shared = shared
        self._maker = (make, is_ours)
        self._attributes = attributes

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)

    @property
    def was_interrupted(self) -> bool:
        return self._shared.borrower is not self

    def reset(self, **options: Any) -> Any:
        self.env = self._shared.hold(*self._maker)
        self._shared.lend(self, self._attributes)
        return self.env.reset(**options)

    def close(self) -> None:
        """Do nothing, because the SharedEnv's owner closes the environment."""
