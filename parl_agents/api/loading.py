"""From a checkpoint to an agent."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from parl_agents.algorithms import AlgorithmSource, recipe
from parl_agents.api import sb3
from parl_agents.api.settings import stored_config
from parl_agents.compat import parl
from parl_agents.config import RunConfig, checked, up_to
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.config import ImitationConfig
from parl_agents.naming import name_of, resolve
from parl_agents.nn.agent_state import AgentState
from parl_agents.nn.device import select_device
from parl_agents.redaction import has_hidden
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.multi_agent.team import Trained, policy_states, together
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import checkpoint, fluid, own_code
from parl_agents.storage.folder import BEST, LAST, NUMBERED, policy_file
from parl_agents.storage.paths import reveal_paths
from parl_agents.storage.sb3 import located
from parl_agents.types import State

BUILT_IN_POLICY = "parl_agents.algorithms.policy_gradient.model:PolicyModel"


def load_agent(
    path: StrPath,
    *,
    algo: AlgorithmSource | None = None,
    model: Any = None,
    device: str | None = None,
    mask: bool | None = None,
    encoder: Any = None,
    replan_every: int | None = None,
) -> Any:
    """Load a trained policy, as an agent that takes the environment's observations and returns its actions.

    ```python
    import gymnasium as gym
    from parl_agents import load_agent

    agent = load_agent("runs/cartpole")
    obs, info = gym.make("CartPole-v1").reset()
    action = agent.predict(obs)
    ```

    The result is a `TrainedAgent`, or a `Team` if the run trained on a PettingZoo environment.

    Args:
        path: A run folder, which means its best policy, or a checkpoint file. The file may also come from
            PARL's own `Agent.save`, or from Stable-Baselines3.
        algo: Your own algorithm, if the run used one. A checkpoint never imports code by itself.
        model: Your own Model class, if the run used one. A file from PARL's `Agent.save` needs it too.
        device: Where to compute, such as "cpu" or "gpu". By default, Paddle's device stays as it is.
        mask: Whether the agent keeps to an action mask. By default, it does if it was trained with one.
        encoder: Your own image encoder, if the run used one.
        replan_every: For a policy that predicts chunks of continuous actions, the steps between new
            chunks. Overlapping chunks are blended. By default, each chunk is followed to its end.
    """
    return replanning(agent_from(read_policy(path, model), algo, model, device, mask, encoder), replan_every)


def replanning(trained: Trained, every: int | None) -> Trained:
    """The policy, set to predict a new action chunk at this interval."""
    if every is None:
        return trained
    agent = getattr(trained, "agent", None)
    if not isinstance(agent, ImitationAgent) or agent.discrete or agent.config.action_horizon == 1:
        raise InputError(
            "--replan-every is for a policy that acts in chunks of continuous actions; leave it out"
        )
    assert isinstance(trained, TrainedAgent)
    agent = copy.copy(agent)  # leave the caller's agent unchanged
    agent.replan_every = checked("replan_every", every, up_to(agent.config.action_horizon))
    agent.reset(agent.config.seed)
    return TrainedAgent(agent, trained.encoder, trained.header).with_task(trained.task)


def give_encoder(config: RunConfig, given: Any) -> None:
    """Put the user's image encoder into the config. A name that a run has stored is never imported."""
    if isinstance(config, ImitationConfig) and ":" in config.encoder:
        config.own_encoder = resolve(given, "--encoder")  # type: ignore[misc]


def read_policy(path: StrPath, model: Any) -> State:
    if found := located(path):
        return sb3.as_checkpoint(*found, builder_for)
    file = policy_file(path)
    try:
        state = checkpoint.read(file, skip=["parts"])
    except checkpoint.Damaged as error:
        if file.name == BEST and file.with_name(LAST).exists():
            raise checkpoint.Damaged(f"{error}, such as {file.with_name(LAST)}") from error
        raise
    if state.get("progress", {}).get("steps") == 0:
        raise InputError(f"{file} was saved before any training; continue its run with --resume")
    if "algo" not in state:
        return _describe_bare_weights(file, state, model)
    run = file.parent.parent if file.parent.name == NUMBERED else file.parent
    if has_hidden(state["config"]) and (run / LAST).is_file():
        with suppress(checkpoint.Damaged):  # the paths stay hidden, and the user is asked for them
            state["config"] = reveal_paths(state["config"], checkpoint.read_header(run / LAST)["config"])
    return state


def own_model(state: State, model: Any) -> Any:
    """The user's Model, or None if `model` only confirms that bare weights belong to the built-in policy."""
    return None if not state["model"] and model and name_of(model) == BUILT_IN_POLICY else model


def agent_from(
    state: State,
    algo: AlgorithmSource | None,
    model: Any,
    device: str | None,
    mask: bool | None = None,
    own_encoder: Any = None,
) -> Trained:
    if device is not None:
        select_device(device)
    model = own_model(state, model)
    own_code.require_named(state, algo=algo, model=model, encoder=own_encoder)
    own_code.check_model(state, model)
    own_code.check_encoder(state, own_encoder)
    algo = own_code.algorithm_for(state, algo)
    config = stored_config(algo, state)
    give_encoder(config, own_encoder)
    header = {
        "algo": state["algo"],
        "config": asdict(config),
        "model": state["model"],
        "preset": state["preset"],
        "traits": state.get("traits"),
    }
    policies = []
    for stored in policy_states(state):
        encoder = Encoder.from_state_dict(stored["encoder"] | ({} if mask is None else {"masked": mask}))
        if mask and not encoder.actions.counts:
            raise InputError("a mask needs a policy of discrete actions; leave out --mask")
        agent = build_agent(recipe(algo).build_agent, config, resolve(model, "--model"), encoder)
        agent.load_state_dict(stored["agent"])
        policies.append(TrainedAgent(agent, encoder, header))
        policies[-1].eval()
    return together(policies)


def build_agent(
    build: Callable[..., BaseAgent], config: RunConfig, model: Any, encoder: Encoder
) -> BaseAgent:
    """Call a recipe's `build_agent`, and check that a run can use the agent."""
    agent = build(config, encoder, model)
    if not isinstance(agent, BaseAgent):
        raise InputError(
            f"build_agent gave a {type(agent).__name__}; derive the agent from "
            "parl_agents.runtime.agent.BaseAgent, which is a parl.Agent that can be saved whole"
        )
    if inspect.unwrap(type(agent).predict) is parl.Agent.predict:
        raise InputError(
            f"{type(agent).__name__} lacks predict(obs), which gives the greedy action for each row"
        )
    if isinstance(model, type) and not any(isinstance(layer, model) for layer in AgentState(agent).layers()):
        raise InputError(
            f"this algorithm's build_agent does not use the model {model.__name__}; leave out --model"
        )
    agent.mark_as_built()
    return agent


def builder_for(state: State) -> Callable[[Encoder], BaseAgent]:
    """A function that builds the agent of a checkpoint. Its algorithm and Model must be built-in ones."""
    return partial(build_agent, recipe(state["algo"]).build_agent, stored_config(state["algo"], state), None)


def _describe_bare_weights(file: Path, state: State, model: Any) -> State:
    """A file from `agent.save` names no algorithm: read it as a softmax policy, sized by its matrices."""
    weights = state["agent"]["model"]
    is_fluid = state.get("from_fluid")
    matrices = [value for value in weights.values() if value.ndim == 2]
    is_built_in = name_of(model) == BUILT_IN_POLICY if model else state.get("model") == "PolicyModel"
    if not (model or is_built_in):
        raise InputError(
            f"{file} holds only weights ({'from PARL 1.x' if is_fluid else ', '.join(weights)}), and does "
            "not say what lies between the layers. Name the model's class with --model module:Name. For "
            f"PARL's CartPole tutorial, with tanh and a softmax, that is --model {BUILT_IN_POLICY}"
        )
    if is_built_in:
        layers = [f"fc{n}" for n in range(1, len(matrices) + 1)]
        if set(weights) != {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}:
            raise InputError(
                f"{file} holds the weights {', '.join(weights)}, which are not those of the built-in policy "
                "(fc1, fc2, ...). Name its class with --model module:Name, or use agent.restore"
            )
        matrices = [weights[f"{layer}.weight"] for layer in layers]
    if not matrices:
        raise InputError(f"{file} holds no Linear layer to tell its sizes by; use agent.restore")
    spaces = Spaces(Box(-np.inf, np.inf, matrices[0].shape[:1]), Discrete(matrices[-1].shape[1]))
    described: State = {
        "algo": "pg",
        "config": {"env": None, "wrap": [], "hidden": [matrix.shape[1] for matrix in matrices[:-1]]},
        "model": None if is_built_in else name_of(model),
        "preset": None,
        "encoder": Encoder(spaces).state_dict(),
    }
    if is_fluid and not is_built_in:  # the file has no names, so it takes the Model's
        config = stored_config("pg", described)
        model_class = resolve(model, "--model")
        built = build_agent(recipe("pg").build_agent, config, model_class, Encoder(spaces))
        return described | {"agent": {"model": fluid.renamed(weights, built.alg.model.state_dict(), file)}}
    return described | {"agent": state["agent"]}
