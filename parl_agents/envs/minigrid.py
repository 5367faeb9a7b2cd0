"""MiniGrid's observations hold a sentence, which a network here cannot read."""

import warnings
from typing import Any

import gymnasium
from gymnasium.spaces import Dict

KEY = "mission"


def without_mission(env: gymnasium.Env) -> gymnasium.Env:
    space = env.observation_space
    has_mission = isinstance(space, Dict) and type(space.spaces.get(KEY)).__name__.endswith("MissionSpace")
    return _WithoutMission(env) if has_mission else env


class _WithoutMission(gymnasium.ObservationWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = Dict([item for item in env.observation_space.items() if item[0] != KEY])
        self._first: str | None = None

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        self._first = self._first or observation[KEY]
        if observation[KEY] != self._first:
            warnings.warn(
                "the mission changes between episodes, and the policy does not see it; turn it into numbers "
                "with --wrap minigrid.wrappers:FlatObsWrapper",
                stacklevel=1,
            )
        return {key: value for key, value in observation.items() if key != KEY}
