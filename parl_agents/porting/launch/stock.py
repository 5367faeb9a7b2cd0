"""Patches for PARL itself, mostly where it would go wrong without an error."""

import importlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import paddle

from parl_agents.compat import parl
from parl_agents.envs.legacy import five_values, with_info
from parl_agents.errors import InputError
from parl_agents.porting.launch import old_paddle, ppo, remote
from parl_agents.porting.launch.patching import around
from parl_agents.porting.notes import note
from parl_agents.porting.restoring import restore
from parl_agents.storage.fluid import is_fluid
from parl_agents.storage.folder import FLUID_WEIGHTS

Original = Callable[..., Any]


def patch() -> None:
    xparl = sys.modules["parl.remote"] = parl.remote = ModuleType("parl.remote")
    xparl.__path__ = [os.path.join(parl.__path__[0], "remote")]  # for its exceptions
    for module in (parl, xparl):
        vars(module).update(remote_class=remote.remote_class, connect=remote.connect)
    if not old_paddle.is_chosen:
        parl.layers, parl.compile = map(importlib.import_module, ["parl.layers", "parl.compile"])

    around(parl.Agent, "restore")(_restore)
    importlib.import_module("parl.core.paddle.policy_distribution").CategoricalDistribution.sample = _sample
    for bridge in (ppo.sample, ppo.predict, ppo.learn):
        around(parl.algorithms.PPO, bridge.__name__)(bridge)
    logger = parl.utils.logger
    logger.shutil = SimpleNamespace(rmtree=lambda *arguments, **options: note("set-dir"))
    logger._set_file = _append_to_log
    # PARL finds this machine's address by connecting to a public one, to print a command with it.
    parl.utils.get_ip_address = parl.utils.machine_info.get_ip_address = lambda: "127.0.0.1"


def patch_wrappers() -> None:
    wrappers = sys.modules["parl.env"]
    wrappers.CompatWrapper.reset = _reset
    wrappers.CompatWrapper.step = _step
    wrappers.CompatWrapper.seed = _seed
    around(wrappers.ActionMappingWrapper, "__init__")(_map_each_action)


def _restore(original: Original, agent: Any, save_path: str, model: Any = None) -> None:
    model = agent.alg.model if model is None else model
    file = Path(save_path) if isinstance(save_path, str | os.PathLike) else None  # or a buffer
    if file and ((file / FLUID_WEIGHTS).is_file() or (file.is_file() and is_fluid(file))):
        return restore(model, save_path)
    stored = paddle.load(save_path)
    have, need = (
        {name: list(getattr(value, "shape", [])) for name, value in state.items()}
        for state in (stored, model.state_dict())
    )
    misfits = [
        f"{name} is {have.get(name, 'absent')} in the file and {need.get(name, 'absent')} in the model"
        for name in need | have
        if have.get(name) != need.get(name)
    ]
    if misfits:
        note("restore")
        raise InputError(
            f"{save_path} does not fit this model: {'; '.join(misfits[:4])}. Build the model as it was saved"
        )
    model.set_state_dict(stored)


def _sample(distribution: Any) -> paddle.Tensor:
    note("sampling-id")
    return paddle.multinomial(paddle.nn.functional.softmax(distribution.logits))[:, 0]


def _append_to_log(path: str) -> None:
    logger = parl.utils.logger
    handler = logger._FILE_HANDLER = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logger._Formatter(datefmt="%m-%d %H:%M:%S"))
    logger._logger.addHandler(handler)


# Replacements for CompatWrapper's methods. They accept results in gym's form and in Gymnasium's.
def _seed(wrapper: Any, random_seed: int) -> None:
    wrapper.random_seed = random_seed
    if hasattr(wrapper.env, "seed"):
        wrapper.env.seed(random_seed)
        wrapper.random_seed = "without_setting"


def _reset(wrapper: Any, **options: Any) -> Any:
    note("compat-wrapper")
    if wrapper.random_seed != "without_setting":
        options["seed"] = wrapper.random_seed
        wrapper.random_seed = "without_setting"
    wrapper.count_ep_step = 0
    return with_info(wrapper.env.reset(**options), wrapper.observation_space)[0]


def _step(wrapper: Any, action: Any) -> Any:
    obs, reward, terminated, truncated, info = five_values(wrapper.env.step(action))
    wrapper.count_ep_step += 1
    wrapper._elapsed_steps = getattr(wrapper.env, "_elapsed_steps", wrapper.count_ep_step)
    at_limit = wrapper.count_ep_step >= vars(wrapper).get("_max_episode_steps", np.inf)
    return obs, reward, terminated or truncated or at_limit, info


def _map_each_action(original: Original, wrapper: Any, env: Any) -> None:
    original(wrapper, env)
    low, high = env.action_space.low, env.action_space.high
    if np.ptp(low) or np.ptp(high):
        note("action-mapping")
        wrapper.low_bound, wrapper.high_bound = low, high
