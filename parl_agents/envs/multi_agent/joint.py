"""PettingZoo's two APIs behind Gymnasium's, so that seeding, workers, failures and resume need nothing new.

A joint observation and a joint action have a part for each agent. The reward is the mean over the agents.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from parl_agents.envs.actions import Actions, first_option
from parl_agents.envs.multi_agent.roster import (
    ACTING,
    RETURN,
    REWARD,
    STATE,
    STATUS,
    TERMINATED,
    TRUNCATED,
    Roster,
    errors_name,
)
from parl_agents.envs.outcomes import INFO, info_numbers, one_number
from parl_agents.envs.spaces import Spaces, assemble
from parl_agents.errors import EnvFault, NotFinite
from parl_agents.extras import require

MASK = "action_mask"
LARGEST_STATE = 10_000  # values; a critic that is given more takes longer than it gains


def is_multi_agent(env: Any) -> bool:
    """PettingZoo's spaces are methods, which take an agent."""
    return callable(getattr(env, "action_space", None)) and hasattr(env, "step")


def joint_env(env: Any) -> "JointEnv":
    if not hasattr(env, "last"):
        return ParallelJointEnv(env)
    if getattr(env, "metadata", {}).get("is_parallelizable"):
        return ParallelJointEnv(require("pettingzoo.utils", "pettingzoo").aec_to_parallel(env))
    return TurnBasedJointEnv(env)


class JointEnv(gymnasium.Env):
    """`inner` is the PettingZoo environment. The actions of agents that are not acting are ignored."""

    def __init__(self, inner: Any, takes_turns: bool, state_size: int = 0) -> None:
        self.inner = inner
        self.metadata = getattr(inner, "metadata", {})
        self.render_mode = getattr(inner, "render_mode", None)
        self._names = _names_of(inner)
        self._columns = {agent: column for column, agent in enumerate(self._names)}
        spaces = {name: _spaces_of(inner, agent) for agent, name in self._names.items()}
        self.roster = Roster(
            spaces, {name: agent for agent, name in self._names.items()}, takes_turns, state_size
        )
        self._blanks = {name: _blank(each) for name, each in spaces.items()}
        parts = [(name, each.observation) for name, each in spaces.items()]
        parts.append((STATUS, Box(-np.inf, np.inf, (4, len(spaces)), np.float64)))
        if state_size:
            parts.append((STATE, Box(-np.inf, np.inf, (state_size,), np.float64)))
        self.observation_space = Dict(parts)
        self.action_space = Dict([(name, each.action) for name, each in spaces.items()])
        self.actions = {name: Actions(spaces[name]) for name in sorted(spaces)}
        self.masks: dict[str, Any] = {}  # of the agents that are acting, as they give them; None for none
        self.masked = {name for name, blank in self._blanks.items() if _mask_in(blank) is not None}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._obs = dict(self._blanks)
        self._infos: dict[str, Any] = {}
        self._returns = {RETURN + name: 0.0 for name in self._names.values()}
        self._next_status()
        # PettingZoo gives an environment no generator, so many make a new one from each reset's seed.
        self._begin(int(self.np_random.integers(2**31)) if seed is None else seed)
        if not self.masks:
            raise EnvFault("no agent can act after reset(); it must fill `agents`")
        self._status[REWARD] = 0
        return dict(self._obs), {}

    def step(self, action: Mapping[str, Any]) -> tuple[Any, float, bool, bool, dict]:
        self._next_status()
        self._advance(action)
        reward = sum(self._status[REWARD].tolist()) / len(self._names)
        is_over = not self.masks
        is_cut = is_over and bool(self._status[TRUNCATED].any())
        return dict(self._obs), reward, is_over and not is_cut, is_cut, self._info()

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()

    def _begin(self, seed: int) -> None:
        raise NotImplementedError

    def _advance(self, action: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _next_status(self) -> None:
        self._status = self._obs[STATUS] = np.zeros((4, len(self._names)))
        self.masks = {}

    def _column(self, agent: Any) -> int:
        if agent not in self._columns:
            raise EnvFault(f"the agent {agent!r} is not in possible_agents; list every agent that may appear")
        return self._columns[agent]

    def _add_reward(self, agent: Any, reward: Any) -> None:
        column = self._column(agent)
        name = self._names[agent]
        reward = one_number(reward, f"the reward of {name}")
        if not math.isfinite(reward):
            raise NotFinite(f"the environment gave {name} a NaN or infinite reward; mend its step()")
        self._status[REWARD, column] += reward
        self._returns[RETURN + name] += reward

    def _end(self, agent: Any, is_terminal: bool) -> None:
        self._status[TERMINATED if is_terminal else TRUNCATED, self._column(agent)] = 1

    def _set_acting(self, agent: Any, obs: Any, info: Any) -> None:
        """Mark the agent as acting next, with this observation."""
        self._status[ACTING, self._column(agent)] = 1
        name = self._names[agent]
        if obs is None:
            raise EnvFault(f"{name} is in `agents` but has no observation; give it one, or take it out")
        self._obs[name] = obs
        self.masks[name] = _mask_in(obs, info)
        if self.masks[name] is not None:
            self.masked.add(name)

    def _record_info(self, agent: Any, info: Any) -> None:
        if info and agent in self._names:
            self._infos[self._names[agent]] = info_numbers(info)

    def _info(self) -> dict[str, Any]:
        """Each agent's return so far, and for each number in the agents' latest infos, its mean."""
        values = defaultdict(list)
        for numbers in self._infos.values():
            for key, value in numbers.items():
                values[key.removeprefix(INFO)].append(value)
        # A flag on which all agree stays a flag.
        means = {key: each[0] if len(set(each)) == 1 else np.mean(each) for key, each in values.items()}
        return self._returns | means


class ParallelJointEnv(JointEnv):
    def __init__(self, inner: Any) -> None:
        super().__init__(inner, takes_turns=False, state_size=_state_size(inner))

    def _begin(self, seed: int) -> None:
        result = self.inner.reset(seed=seed)
        obs, infos = (result, {}) if isinstance(result, Mapping) else result
        self._set_all_acting(list(self.inner.agents), obs, infos)

    def _advance(self, action: Mapping[str, Any]) -> None:
        result = self.inner.step({agent: action[self._names[agent]] for agent in self._acting})
        if not (isinstance(result, tuple) and [isinstance(part, Mapping) for part in result] == [True] * 5):
            raise EnvFault(
                "step() must return observations, rewards, terminations, truncations and infos, each as a "
                "dict by agent"
            )
        obs, rewards, terminations, truncations, infos = result
        for agent, reward in rewards.items():
            self._add_reward(agent, reward)
        going_on = [
            agent for agent in self.inner.agents if not (terminations.get(agent) or truncations.get(agent))
        ]
        for agent in self._acting:
            if agent not in going_on:
                self._end(agent, is_terminal=terminations.get(agent) or not truncations.get(agent))
                if obs.get(agent) is not None:
                    self._obs[self._names[agent]] = obs[agent]
        for agent, info in infos.items():
            self._record_info(agent, info)
        self._set_all_acting(going_on, obs, infos)

    def _set_all_acting(self, acting: list[Any], obs: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self._acting = acting
        for agent in acting:
            self._set_acting(agent, obs.get(agent), infos.get(agent))
        if acting and self.roster.state_size:  # with no agents left, many cannot give a state
            self._obs[STATE] = _flat_state(self.inner)


class TurnBasedJointEnv(JointEnv):
    """One step is one move. As in `last()`, an agent's rewards accumulate until its next turn."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner, takes_turns=True)

    def _begin(self, seed: int) -> None:
        self.inner.reset(seed=seed)
        self._find_mover()

    def _advance(self, action: Mapping[str, Any]) -> None:
        self.inner.step(action[self._names[self._mover]])
        self._find_mover()

    def _find_mover(self) -> None:
        """Advance to the next agent that can act. Finished agents have their turns first, and pass."""
        finished = set()
        while self.inner.agents:
            agent = self._mover = self.inner.agent_selection
            if agent in finished:
                raise EnvFault(
                    f"{agent} has finished, and still has the turn after step(None); for a finished agent, "
                    "step must call self._was_dead_step(action)"
                )
            obs, reward, terminated, truncated, info = self.inner.last()
            self._add_reward(agent, reward)
            self._record_info(agent, info)
            if not (terminated or truncated):
                self._set_acting(agent, obs, info)
                return
            self._end(agent, terminated)
            finished.add(agent)
            self.inner.step(None)


def _names_of(env: Any) -> dict[Any, str]:
    agents = list(getattr(env, "possible_agents", None) or ())
    if not agents:
        raise EnvFault("the environment needs possible_agents: a list of every agent that may appear")
    names = [str(agent) for agent in agents]
    for name in names:
        if names.count(name) > 1 or not name.isprintable() or name in (STATUS, STATE):
            raise EnvFault(f"{name!r} in possible_agents does not name just one agent; give it another name")
    return dict(zip(agents, names, strict=True))


def _spaces_of(env: Any, agent: Any) -> Spaces:
    with errors_name(agent):
        return Spaces(env.observation_space(agent), env.action_space(agent))


def _blank(spaces: Spaces) -> Any:
    """Return a placeholder observation, for an agent that has had none yet."""
    parts = {}
    for name, space in spaces.fields.items():
        zeros = np.zeros(space.shape, space.dtype)
        parts[name] = (
            zeros.clip(space.low, space.high) if isinstance(space, Box) else zeros + first_option(space)
        )
    return assemble(spaces.observation, parts, "obs")


def _mask_in(*places: Any) -> Any:
    return next((place[MASK] for place in places if isinstance(place, dict) and MASK in place), None)


def _state_size(env: Any) -> int:
    """Find the state's size by calling `state()`, as `state_space` does not show whether that works."""
    bare = getattr(env, "unwrapped", env)
    method = getattr(type(bare), "state", None)
    if not callable(method) or method.__module__ == "pettingzoo.utils.env":
        return 0
    env.reset(seed=0)
    try:
        size = len(_flat_state(env)) if callable(bare.state) else 0
    except NotImplementedError:
        return 0
    return size if size <= LARGEST_STATE else 0


def _flat_state(env: Any) -> np.ndarray:
    state = np.concatenate([[], *_arrays(env.state())])
    if state.dtype.kind != "f":
        raise EnvFault("state() must give numbers, as an array or in a dict, list or tuple")
    return state


def _arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _arrays(part)
    elif value is not None:
        yield np.ravel(value)
