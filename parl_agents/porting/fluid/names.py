"""What each name under `paddle.fluid` stands for."""

from collections import Counter
from types import SimpleNamespace
from typing import Any

import paddle

from parl_agents.porting.fluid import (
    arithmetic,
    dygraph,
    executor,
    graph,
    layers,
    losses,
    optimizers,
    saving,
    schedules,
    tensors,
    weights,
)
from parl_agents.porting.fluid.graph import current


class _Hints:
    """A place or a strategy, which changes no result."""

    ReduceStrategy = SimpleNamespace(Reduce=None, AllReduce=None)

    def __init__(self, *arguments: Any) -> None:
        pass


def _data(name: str, shape: Any, dtype: Any = "float32", lod_level: int = 0) -> graph.Variable:
    return graph.data(name, shape, False, dtype)


_LAYERS = arithmetic.CALLS | tensors.CALLS | losses.CALLS | layers.CALLS | schedules.CALLS
FLUID: dict[str, Any] = {
    "layers": _LAYERS | {"data": graph.data},
    "dygraph": dygraph.NAMES,
    "optimizer": optimizers.OPTIMIZERS,
    "regularizer": optimizers.REGULARIZERS,
    "clip": optimizers.CLIPS,
    "initializer": weights.INITIALIZERS,
    "io": saving.CALLS,
    "unique_name": {"generate": graph.unique_name, "guard": lambda: graph.setting(names=Counter())},
    **{name: dygraph.NAMES[name] for name in dygraph.NAMES if name == "Layer" or name.endswith("_dygraph")},
    **dict.fromkeys(["CPUPlace", "CUDAPlace", "ExecutionStrategy", "BuildStrategy"], _Hints),
    "Program": graph.Program,
    "Variable": graph.Variable,
    "ParamAttr": weights.ParamAttr,
    "Executor": executor.Executor,
    "CompiledProgram": executor.CompiledProgram,
    "program_guard": graph.program_guard,
    "default_main_program": lambda: current.main,
    "default_startup_program": lambda: current.startup,
    "global_scope": executor.Scope,
    "_fetch_var": executor.fetch_var,
    "in_dygraph_mode": lambda: current.is_dynamic,
    "is_compiled_with_cuda": paddle.is_compiled_with_cuda,
    "data": _data,
    "one_hot": graph.operation(lambda input, depth: paddle.nn.functional.one_hot(input, depth)),
}
# fluid's own submodules. A script may reach the same names through them, as in `fluid.layers.nn.fc`.
_FILES = (
    "nn ops tensor loss io control_flow distributions learning_rate_scheduler base layers checkpoint "
    "container framework executor param_attr compiler core"
)


def find(name: str) -> Any:
    """Look up a name such as `paddle.fluid.layers.fc`. A module is a dict; an unsupported name is None."""
    found: Any = FLUID
    for part in name.split(".")[2:]:
        if not isinstance(found, dict):
            return found
        found = found.get(part, found if part in _FILES.split() else None)
    return found
