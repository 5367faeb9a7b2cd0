"""What takes the place of each call of fluid and PARL 1.x. `x` is the call's first argument."""

import ast
import re

from parl_agents.porting.sources import Script

_SAME_IN_PADDLE = (
    "abs ceil cos erf exp floor log reciprocal round rsqrt sign sin sqrt square tanh atan acos asin pow clip "
    "scale cast concat stack unstack transpose matmul gather gather_nd cumsum slice zeros ones zeros_like "
    "ones_like topk mean expand_as less_than less_equal greater_than greater_equal equal not_equal shape "
    "logical_and logical_or logical_not logical_xor"
)
_SAME_IN_FUNCTIONAL = "relu relu6 elu selu gelu swish sigmoid softplus softsign softmax log_softmax mse_loss"
_OF_PROGRAMS = (
    "Program program_guard Executor CompiledProgram compile default_main_program default_startup_program "
    "ExecutionStrategy BuildStrategy"
)
_NO_PROGRAM = "Delete it. Call the algorithm's methods on tensors where the data arrives."
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "mod": "%"}
_SCHEDULES = {
    "piecewise": "PiecewiseDecay",
    "polynomial": "PolynomialDecay",
    "exponential": "ExponentialDecay",
    "natural_exp": "NaturalExpDecay",
    "inverse_time": "InverseTimeDecay",
}
_CODE = {
    **{name: f"`paddle.{name}`" for name in _SAME_IN_PADDLE.split()},
    **{name: f"`F.{name}`" for name in _SAME_IN_FUNCTIONAL.split()},
    **{
        f"reduce_{name}": f"`x.{name}(axis=dim, keepdim=keep_dim)`"
        for name in ("sum", "mean", "max", "min", "prod", "all", "any")
    },
    **{f"elementwise_{name}": f"`x {sign} y`; for `axis=0`, `y[:, None]`" for name, sign in _SIGNS.items()},
    **{
        f"{name}_decay": f"`paddle.optimizer.lr.{kind}`, and call its `step()` after each update"
        for name, kind in _SCHEDULES.items()
    },
    **{name: f"`x.{name}(axis)`; the old default was axis 0" for name in ("argmax", "argmin")},
    **{name: f"`x.{name}(axes)`" for name in ("squeeze", "unsqueeze")},
    **dict.fromkeys(["sum", "sums"], "`paddle.add_n`"),
    "to_variable": "`paddle.to_tensor(array)`",
    "data": "`paddle.to_tensor(array, dtype)` where the data arrives. Mind that [N, 1] * [N] is now [N, N]",
    **dict.fromkeys(["save_params", "save_persistables", "save_dygraph"], "`agent.save(path)`"),
    **dict.fromkeys(
        ["load_params", "load_persistables"],
        "`agent.restore(path)`, or for a 1.x file `parl_agents.porting.restore(model, path)`",
    ),
    **dict.fromkeys(["batch_norm", "BatchNorm"], "`nn.BatchNorm1D(size)` or `nn.BatchNorm2D(channels)`"),
    **dict.fromkeys(
        ["pool2d", "Pool2D"], "`F.max_pool2d(x, size, stride)` or `F.avg_pool2d`; the stride was 1"
    ),
    **dict.fromkeys(["dropout", "Dropout"], '`nn.Dropout(p, mode="downscale_in_infer")`'),
    **{name: f"`nn.{name}`" for name in ("Layer", "Sequential", "LayerList")},
    **{name: f"`nn.{name}`, and apply its `act` in `forward`" for name in ("Linear", "Conv2D")},
    **{f"GradientClipBy{name}": f"`nn.ClipGradBy{name}`" for name in ("GlobalNorm", "Norm", "Value")},
    **{name: f"`weight_decay=paddle.regularizer.{name}(coefficient)`" for name in ("L1Decay", "L2Decay")},
    **{
        name: f"`paddle.optimizer.{name}(lr, parameters=...)` once, in `__init__`, for the model's "
        "`parameters()` or those of `parameter_list`"
        for name in ("SGD", "Momentum", "Adam", "RMSProp", "Adagrad")
    },
    **{name: f"`nn.initializer.{name}`" for name in ("Constant", "Uniform", "TruncatedNormal")},
    "Normal": "`paddle.distribution.Normal` with `rsample()`, or as an initialiser `nn.initializer.Normal`",
    "Xavier": "`nn.initializer.XavierUniform`",
    "MSRA": "`nn.initializer.KaimingUniform`",
    "NumpyArray": "`nn.initializer.Assign`",
    "ParamAttr": "`paddle.ParamAttr`, given as `weight_attr`",
    "elementwise_min": "`paddle.minimum(x, y)`",
    "elementwise_max": "`paddle.maximum(x, y)`",
    "one_hot": "`F.one_hot(x.flatten(), n)`, as the old one dropped the last axis of [N, 1]",
    "cross_entropy": "`-paddle.take_along_axis(probs, label, axis=1).log()`; `F.cross_entropy` takes logits",
    "softmax_with_cross_entropy": '`F.cross_entropy(logits, label, reduction="none")`',
    "sigmoid_cross_entropy_with_logits": '`F.binary_cross_entropy_with_logits(x, label, reduction="none")`',
    "square_error_cost": "`(x - label) ** 2`, with both in one shape",
    "smooth_l1": '`F.smooth_l1_loss(x, y, reduction="none")`, summed over each row',
    "huber_loss": '`F.smooth_l1_loss(x, label, reduction="none", delta=delta)`',
    "leaky_relu": "`F.leaky_relu(x, 0.02)`",
    "logsigmoid": "`F.log_sigmoid`",
    "l2_normalize": "`F.normalize(x, axis=axis)`",
    "clip_by_norm": "`x * max_norm / x.norm().clip(min=max_norm)`",
    "mul": "`x.flatten(1) @ y`",
    "reshape": "`x.reshape(shape)`",
    "flatten": "`x.flatten(1)`",
    "split": "`x.split(sections, axis=dim)`; the old default was -1",
    "expand": "`x.tile(expand_times)`",
    "reverse": "`x.flip(axis)`",
    "range": "`paddle.arange`",
    "assign": "`paddle.to_tensor(array)`, or `output.set_value(x)`",
    "fill_constant": "`paddle.full(shape, value, dtype)`",
    "fill_constant_batch_size_like": "`paddle.full([len(x), *shape[1:]], value, dtype)`",
    "gaussian_random": "`mean + std * paddle.randn(shape)`",
    "gaussian_random_batch_size_like": "`mean + std * paddle.randn([len(x), *shape[1:]])`",
    "uniform_random": "`paddle.uniform(shape, min=min, max=max)`",
    "uniform_random_batch_size_like": "`paddle.uniform([len(x), *shape[1:]], min=min, max=max)`",
    "sampling_id": "`paddle.multinomial(x)[:, 0]`",
    "embedding": "`nn.Embedding(*size)`, on indices without their last axis of 1",
    "create_parameter": "`self.create_parameter(shape)`, and use it without calling it",
    "create_global_var": "`paddle.full(shape, value, dtype)`",
    "set_gradient_clip": "`grad_clip=` in the optimiser",
    "load_dygraph": "`model.set_state_dict(paddle.load(path + '.pdparams'))`",
    "no_grad": "`paddle.no_grad()`",
    "is_compiled_with_cuda": "`paddle.is_compiled_with_cuda()`",
    "action_mapping": "`low + (action + 1) * (high - low) / 2`",
}
_WORDS = {
    **dict.fromkeys(_OF_PROGRAMS.split(), _NO_PROGRAM),
    **dict.fromkeys(
        ["guard", "enable_dygraph", "disable_dygraph", "in_dygraph_mode", "generate"],
        "Delete it; the dynamic graph is always on.",
    ),
    **dict.fromkeys(["CPUPlace", "CUDAPlace"], "Delete it, or call `paddle.set_device`."),
    **dict.fromkeys(["global_scope", "_fetch_var"], "Read the weight itself, with `.numpy()`."),
    "Variable": "Write `paddle.Tensor`.",
}
IMPORTS = "Import `paddle`, `paddle.nn as nn` and `paddle.nn.functional as F` in its place."
METHODS = {
    "build_program": "Delete this method. What it builds is called directly in `predict` and `learn`.",
    "run": "Call the method of `self.alg` that this program held, on `paddle.to_tensor` of each fed array, "
    "and take `.numpy()` of its result.",
    "minimize": "Write `optimizer.clear_grad()`, `loss.backward()` and `optimizer.step()`.",
    "sync_params_to": "Write `sync_weights_to(target, decay)`.",
    "stop_gradient": "Write `x = x.detach()`, before any use of it.",
    "__init__": "Begin this with `super().__init__()`.",
}
_COLUMNS = "Its `learn` takes `reward` and `terminal` as float32 [N, 1]"
_SYNCS = "It syncs the target itself, so delete your call after it."
STOCK = {
    "PolicyGradient": "Give today's `learn` its `action` and `reward` as [N, 1].",
    **dict.fromkeys(
        ["DQN", "DDQN"],
        f"Leave out `act_dim`, and rename the Model's `value` to `forward`. {_COLUMNS}.",
    ),
    "DDPG": f"Give the Model `get_critic_params`, and do not squeeze its `value`. {_COLUMNS}. {_SYNCS}",
    **dict.fromkeys(
        ["SAC", "TD3"],
        "Today's takes one Model, with `policy`, two `value`s of [N, 1], `get_actor_params` and "
        f"`get_critic_params`, and no `max_action`. {_COLUMNS}. {_SYNCS}",
    ),
}


def replacement(name: str, call: ast.AST | None = None, source: Script | None = None) -> str | None:
    """The advice for a dotted name, if any. Given the `call`, it quotes a layer's actual arguments."""
    last = re.sub("(Optimizer|Initializer|Regularizer)$", "", name.rpartition(".")[2])
    if last in ("fc", "conv2d"):
        return _layer(last, call, source)
    return f"Write {_CODE[last]}." if last in _CODE else _WORDS.get(last)


def _layer(kind: str, call: ast.AST | None, source: Script | None) -> str:
    order = ["size"] if kind == "fc" else ["num_filters", "filter_size", "stride", "padding"]
    given = {}
    if isinstance(call, ast.Call) and source:
        # fluid's function takes the input first. PARL's takes none, and returns a layer.
        takes_input = source.name_of(call.func).startswith("paddle.")
        nodes = dict(zip(order, call.args[1:] if takes_input else call.args, strict=False))
        nodes |= {word.arg or "": word.value for word in call.keywords}
        given = {name: source.text_of(node) for name, node in nodes.items()}
    sizes = ", ".join(given.get(name, {"stride": "1", "padding": "0"}.get(name, name)) for name in order)
    act = given.get("act", "None").strip("'\"")
    applied = "" if act == "None" else f", and apply `F.{act}` to its output"
    layer = f"nn.Linear(INPUTS, {sizes})" if kind == "fc" else f"nn.Conv2D(INPUTS, {sizes})"
    if "param_attr" in given:
        layer = layer.removesuffix(")") + ", weight_attr=...)"
    return f"Write `{layer}`{applied}. `parl-agents run` prints INPUTS at this line."
