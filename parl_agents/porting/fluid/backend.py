"""Switching PARL to its 1.x backend. PARL 2.2.1 still ships it, and it runs unchanged on our fluid."""

import importlib
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parl_agents.compat import parl
from parl_agents.porting.fluid import dygraph, parl_1_1, saving
from parl_agents.porting.fluid.executor import CompiledProgram, program_of
from parl_agents.porting.fluid.graph import Program
from parl_agents.porting.launch.patching import around

Original = Callable[..., Any]


def patch() -> None:
    dygraph.disable_dygraph()
    paddle.enable_static = dygraph.disable_dygraph
    paddle.disable_static = dygraph.enable_dygraph
    around(paddle.Tensor, "backward")(dygraph.backward)

    with warnings.catch_warnings():  # these modules turn every warning on
        warnings.simplefilter("ignore", SyntaxWarning)
        core = importlib.import_module("parl.core.fluid")
        algorithms = importlib.import_module("parl.algorithms.fluid")
    parl.Model, parl.Algorithm, parl.Agent = core.Model, core.Algorithm, core.Agent
    parl.compile = importlib.import_module("parl.core.fluid.plutils.compiler").compile
    parl.layers, parl.plutils = core.layers, core.plutils
    vars(parl.algorithms).update({name: kind for name, kind in vars(algorithms).items() if name[0].isupper()})

    parl_1_1.patch(core, algorithms)
    around(core.Agent, "save")(_save)
    around(core.Agent, "restore")(_restore)
    parl.utils.action_mapping = parl.utils.rl_utils.action_mapping = action_mapping
    parl.utils.check_version_for_fluid = lambda: None


def action_mapping(model_output_act: Any, low_bound: Any, high_bound: Any) -> np.ndarray:
    """Rescales an action from the range -1 to 1 to the given bounds."""
    action = low_bound + (model_output_act + 1.0) * (high_bound - low_bound) / 2
    return np.clip(action, low_bound, high_bound)


# PARL 1.3 saved one file, and 1.4 a folder with a file for each program. A script may expect either.
def _save(original: Original, agent: Any, save_path: Any, program: Any = None) -> None:
    is_folder = os.path.isdir(save_path) or not os.path.basename(save_path)
    if os.path.isfile(save_path) or not (is_folder or program or _has_other_weights(agent)):
        saving.save_params(None, "", program or agent.learn_program, save_path)
    else:
        original(agent, save_path, program)


def _restore(original: Original, agent: Any, save_path: Any, program: Any = None) -> None:
    if os.path.isdir(save_path):
        original(agent, save_path, program)
    else:
        saving.load_params(None, "", program or agent.learn_program, save_path)


def _has_other_weights(agent: Any) -> bool:
    """Whether its `learn_program` is missing, or lacks weights that another of its programs has."""
    weights = {
        name: {each.name for each in program_of(value).all_parameters()}
        for name, value in vars(agent).items()
        if isinstance(value, Program | CompiledProgram)
    }
    return weights.get("learn_program") != set().union(*weights.values())
