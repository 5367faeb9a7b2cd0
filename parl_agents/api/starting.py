"""--init: a new run's agent, with the weights and statistics of a stored one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.config import RunConfig, flag
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.naming import is_same_code
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.multi_agent.team import policy_states
from parl_agents.types import State

Build = Callable[[Encoder], BaseAgent]


def started_from(checkpoint: State, header: State, recipe: Any, config: RunConfig, build: Build) -> Build:
    """Wrap `build` to load the checkpoint's weights. Optimisers, schedules, replay and seeds start afresh."""
    is_same_algo = is_same_code(checkpoint["algo"], header["algo"])
    if header["model"] and not is_same_algo:
        raise InputError(
            f"--init gives its layers to the built-in model of {header['algo']}; leave out --model"
        )

    def build_started(encoder: Encoder) -> BaseAgent:
        start = _policy_for(encoder, checkpoint)
        stored = Encoder.from_state_dict(start["encoder"])
        if (theirs := stored.spaces.describe()) != (ours := encoder.spaces.describe()):
            raise InputError(f"--init does not fit: it was trained on {theirs}, and this run has {ours}")
        if ("obs" in stored.statistics) != ("obs" in encoder.statistics):
            had = "with" if "obs" in stored.statistics else "without"
            raise InputError(f"--init does not fit: it was trained {had} --wrap ObsNorm; do the same here")
        if not is_same_algo:
            return recipe.start_from(start, stored, encoder, config, build)
        _check_settings(start["config"], config)
        _take_statistics(stored, encoder, is_online=start["config"].get("dataset") is None)
        agent = build(encoder)
        agent.start_from(start["agent"] | {"encoder": start["encoder"]})
        return agent

    return build_started


def _policy_for(encoder: Encoder, checkpoint: State) -> State:
    """The checkpoint's policy for the agents that this encoder serves."""
    policies = {tuple(each["encoder"].get("agents", ())): each for each in policy_states(checkpoint)}
    if tuple(encoder.agents) not in policies:
        *theirs, ours = (", ".join(agents) or "a single agent" for agents in [*policies, encoder.agents])
        raise InputError(f"--init does not fit: it has a policy for {'; '.join(theirs)}, and none for {ours}")
    return policies[tuple(encoder.agents)]


def _check_settings(stored: State, config: RunConfig) -> None:
    for name, about in config.settings().items():
        value = getattr(config, name)
        value = list(value) if isinstance(value, tuple) else value
        if name == "encoder" and is_same_code(str(stored.get(name, value)), str(value)):
            continue
        if about["shapes"] and stored.get(name, value) != value:
            raise InputError(
                f"--init does not fit: its network has {flag(name)} {stored[name]}, not {value}; leave out "
                "that setting"
            )


def _take_statistics(stored: Encoder, encoder: Encoder, is_online: bool) -> None:
    if list(stored.observed) != list(encoder.observed):
        raise InputError(
            f"--init does not fit: it observes {', '.join(stored.observed)}, and this run "
            f"{', '.join(encoder.observed)}; give them in that order"
        )
    theirs, ours = stored.actions, encoder.actions
    if is_online and not (np.array_equal(theirs.low, ours.low) and np.array_equal(theirs.high, ours.high)):
        raise InputError(
            f"--init does not fit: its actions are {theirs.space}, and this run's are {ours.space}"
        )
    state = stored.state_dict()
    own = encoder.state_dict()
    of_this_run = "reward_discount", "reward_unit", "rewards", "critic_width", "profile"
    state |= {name: own[name] for name in of_this_run}
    if own["reward_discount"] is None:
        state["statistics"].pop("return", None)
    encoder.load_state_dict(state)
