"""Every known trap: a way in which old code fails, or silently goes wrong, on today's libraries.

The launcher and `port` report from this list, and the guide's tables are made from it.
"""

from dataclasses import dataclass

GUIDE = "docs/porting.md"
CHINESE_GUIDE = "docs/porting.zh-CN.md"  # it has the same anchors


@dataclass(frozen=True)
class Trap:
    key: str
    symptom: str  # what the user sees under plain `python`
    problem: str
    fix: str
    adaptation: str = ""  # what the launcher does about it; completes "The launcher ..."
    silent: bool = False

    @property
    def link(self) -> str:
        return f"{GUIDE}#{self.key}"

    @property
    def chinese_link(self) -> str:
        return f"{CHINESE_GUIDE}#{self.key}"

    @property
    def both_links(self) -> str:
        return f"{self.link} (in Chinese: {self.chinese_link})"

    @property
    def row(self) -> str:
        anchor = f'<a id="{self.key}"></a>'
        cells = [anchor + self.symptom, self.problem, self.fix, self.adaptation or "does nothing"]
        return f"| {' | '.join(cells)} |"


_LOUD = [
    Trap(
        "import-parl",
        "`Descriptors cannot be created directly`, `No module named 'zmq'`, or `module 'parl' has no "
        "attribute 'Model'`",
        "A plain `import parl` fails on Paddle 3.",
        "Begin with `from parl_agents.compat import parl`.",
        "imports PARL through compat",
    ),
    Trap(
        "import-gym",
        "`No module named 'gym'`, or `module 'numpy' has no attribute 'bool8'`",
        "gym gets no more releases and fails on NumPy 2.",
        "Use `import gymnasium as gym`.",
        "provides gym's API on top of Gymnasium",
    ),
    Trap(
        "step",
        "`too many values to unpack (expected 4)`",
        "Gymnasium's `step` returns five values.",
        "Write `obs, reward, terminated, truncated, info = env.step(action)`, then "
        "`done = terminated or truncated`.",
        "returns four values, and sets `done` on termination or truncation",
    ),
    Trap(
        "seed",
        "`object has no attribute 'seed'`",
        "Gymnasium has no `env.seed`.",
        "Call `env.reset(seed=seed)` once.",
        "seeds the environment and its next reset",
    ),
    Trap(
        "wrapper-attribute",
        "`object has no attribute '_max_episode_steps'`, or any other attribute of the inner environment",
        "Gymnasium's wrappers do not forward attributes.",
        "Read `env.spec.max_episode_steps` or `env.unwrapped.NAME`; set the limit with "
        "`gym.make(id, max_episode_steps=n)`.",
        "forwards the attribute",
    ),
    Trap(
        "retired-id",
        "`DeprecatedEnv` or `NameNotFound`, for `LunarLander-v2`, `Pendulum-v0` or `Hopper-v2`",
        "This environment id is retired.",
        "Use the newer version. Its scores may differ.",
        "uses the nearest version that still exists",
    ),
    Trap(
        "atari-id",
        "`NameNotFound`, for `PongNoFrameskip-v4`",
        "Atari ids exist only once ale-py is imported.",
        "Add `import ale_py`.",
        "imports ale-py",
    ),
    Trap(
        "old-env-class",
        "`reset() got an unexpected keyword argument 'seed'`, or `must inherit from the gymnasium.Env class`",
        "This environment or wrapper is written for gym's old API.",
        "Give it `reset(self, *, seed=None, options=None)`, returning `obs, info`, and a `step` that returns "
        "five values. `train.py --env module:Class` takes it unchanged.",
        "provides gym's base classes and registry",
    ),
    Trap(
        "old-gym-name",
        "`ImportError` or `AttributeError`, for `classic_control.rendering`, `wrappers.Monitor`, "
        "`wrappers.FrameStack` or `np_random.randint`",
        "Gymnasium has dropped or renamed this part of gym.",
        "Draw with pygame; use `RecordVideo`, `FrameStackObservation`, `GrayscaleObservation` and "
        "`np_random.integers`.",
        "provides the old name",
    ),
    Trap(
        "box-contains",
        "a failed `assert space.contains(action)`",
        "A float32 Box no longer contains a float64 array.",
        "Cast it first: `np.asarray(action, space.dtype)`.",
        "checks shape and bounds only",
    ),
    Trap(
        "parl-env",
        "`No module named 'gym'`, from `parl.env`",
        "PARL's own wrappers import gym and use its old API.",
        "Use Gymnasium's wrappers, or those in `parl_agents.envs.wrappers`.",
        "runs these wrappers on the gym API that it provides",
    ),
    Trap(
        "numpy-integer",
        "a bare `AssertionError`, from `assert isinstance(act_dim, int)`",
        "`Discrete.n` is a NumPy integer now.",
        "Write `int(env.action_space.n)`.",
        "treats the value as an `int`",
    ),
    Trap(
        "zero-d",
        "`too many indices for array: array is 0-dimensional`, from `loss.numpy()[0]`; `axis is expected to "
        "be in range of [0, 0)`, from `paddle.concat`",
        "Reductions and single elements are 0-D now.",
        "Take the number with `.item()`, and join such tensors with `paddle.stack`.",
        "lets a 0-D result act as one of shape [1]",
    ),
    Trap(
        "one-element",
        "`only 0-dimensional arrays can be converted to Python scalars`, or `setting an array element with a "
        "sequence`",
        "An array or tensor of shape [1] no longer counts as a number.",
        "Take the number with `.item()`.",
        "takes the single element",
    ),
    Trap(
        "mixed-types",
        "`Type promotion only support calculations between floating-point numbers`",
        "Arithmetic no longer casts its right tensor to the type of the left.",
        'Cast it yourself: `done.astype("float32")`.',
        "casts as Paddle 2 did, but never a float to an integer",
    ),
    Trap(
        "float64",
        "`Variable dtype not match`, from `set_weights`; `does not match the type of data`, from a layer",
        "A float64 value has reached float32 weights. In NumPy 2, a float64 scalar makes a float32 array "
        "float64.",
        'Cast it: `values.astype("float32")`.',
        "casts the value to float32",
    ),
    Trap(
        "removed-name",
        "`module 'numpy' has no attribute 'float'`; likewise `np.Inf` and `collections.Iterable`",
        "NumPy or Python has removed this name.",
        "Use the name that replaced it.",
        "substitutes the new name",
    ),
    Trap(
        "array-call",
        "`The requested array has an inhomogeneous shape`, `Unable to avoid copy`, or `Use () not None`",
        "NumPy now refuses ragged rows, `np.array(x, copy=False)` where it must copy, and None as a shape.",
        "Pass `dtype=object` for ragged rows, `np.asarray(x)` for `copy=False`, and `()` for None.",
        "builds the array as NumPy 1 did",
    ),
    Trap(
        "version-check",
        'a failed `assert paddle.__version__ == "2.2.0"`',
        "The script insists on an old release.",
        "Delete the check.",
        "skips the check",
    ),
    Trap(
        "from-generator",
        "`type object 'DataLoader' has no attribute 'from_generator'`",
        "Paddle 3 has no `DataLoader.from_generator`.",
        "Loop over the generator, and call `paddle.to_tensor` on each array.",
        "provides a loader that loops over the generator",
    ),
    Trap(
        "sampling-id",
        "`module 'paddle' has no attribute 'fluid'`, from PARL's `CategoricalDistribution.sample`",
        "It calls `paddle.fluid.layers.sampling_id`.",
        "Use `paddle.multinomial(F.softmax(logits))[:, 0]`.",
        "samples with Paddle 3's own functions",
    ),
    Trap(
        "old-ppo",
        "`'tuple' object has no attribute 'shape'`, from PARL's PPO",
        "PARL 2.0's PPO was for continuous actions alone, and its interface has changed.",
        "Pass `continuous_action=True`, return `mean, std` from `policy`, give `learn` its columns as [N], "
        "and take four values from `sample`.",
        "translates the calls",
    ),
    Trap(
        "action-shape",
        "`Action dimension mismatch`",
        "Gymnasium wants an action in the shape of its space, while gym accepted a batch of one.",
        "Drop the extra axis: `action.reshape(env.action_space.shape)`.",
        "reshapes the action",
    ),
    Trap(
        "integer-rate",
        "a bare `AssertionError`, from `PolicyGradient(model, lr=1)`",
        "PARL's algorithms require a float as the learning rate.",
        "Write `lr=1.0`.",
    ),
    Trap(
        "fluid",
        "`No module named 'paddle.fluid'`, or `cannot import name 'layers' from 'parl'`",
        "This is PARL 1.x or `paddle.fluid` code.",
        "Rewrite it for the dynamic graph; `parl-agents port` gives each call's replacement.",
        "runs the program on the dynamic graph",
    ),
    Trap(
        "fluid-call",
        "an import error for fluid, in code that calls `StaticRNN`, `While` or `save_inference_model`",
        "This part of fluid is not covered.",
        "Take the call out, or rewrite the program for the dynamic graph.",
        "reports the call at the start, and stops if the script reaches it",
    ),
    Trap(
        "layer-size",
        "`nn.Linear` needs the size of its input, which `layers.fc` did not",
        "A fluid layer took its size from its first input.",
        "Take the sizes from the launcher's notes.",
        "prints each layer's sizes at its line",
    ),
    Trap(
        "unused-fluid",
        "an import error for fluid, in a script that is otherwise PARL 2.x",
        "An import of `paddle.fluid` or `parl.layers` is left over.",
        "Delete the import.",
        "imports an empty module",
    ),
    Trap(
        "torch-backend",
        "`optimizer got an empty parameter list`",
        "This uses PARL on PyTorch, and compat gives PARL on Paddle.",
        "Translate it with the guide's table from PyTorch to Paddle.",
        "refuses to run the script",
    ),
]
_SILENT = [
    Trap(
        "reset",
        "`obs = env.reset()` gives a pair. On old gym, `obs, info = env.reset()` splits a two-element "
        "observation.",
        "Gymnasium's `reset` returns the observation and an `info`.",
        "Write `obs, info = env.reset()`.",
        "returns the observation alone",
        silent=True,
    ),
    Trap(
        "render",
        "`env.render()` draws nothing.",
        "Gymnasium draws only in the mode given when the environment is made.",
        'Use `gym.make(id, render_mode="human")` or `"rgb_array"`, and `env.render()` with no argument.',
        "draws in the mode asked for",
        silent=True,
    ),
    Trap(
        "compat-wrapper",
        "After an episode of 150 steps, the next is cut at 50 of its 200.",
        "PARL's `CompatWrapper` keeps counting steps across `reset`. On gym 0.26 it also repeats its seed at "
        "every reset.",
        "Drop it, and use `done = terminated or truncated`.",
        "counts each episode from zero, and seeds once",
        silent=True,
    ),
    Trap(
        "action-mapping",
        "Every dimension of the action gets the range of the first.",
        "PARL's `ActionMappingWrapper` reads only `low[0]` and `high[0]`.",
        "Use `gymnasium.wrappers.RescaleAction(env, -1, 1)`.",
        "maps each dimension to its own range",
        silent=True,
    ),
    Trap(
        "set-dir",
        "The contents of the log folder are deleted.",
        "PARL's `logger.set_dir` deletes the folder first, as does `summary` when no folder is set.",
        "Name a new folder for each run, or use Python's `logging`.",
        "deletes nothing, and appends to the log",
        silent=True,
    ),
    Trap(
        "restore",
        "`UserWarning: Skip loading for fc.weight`, then random weights",
        "`agent.restore` skips the weights that do not fit.",
        "Use `agent.alg.model.set_weights(load_file(path))` with safetensors, which checks names and shapes.",
        "raises an error, and loads nothing",
        silent=True,
    ),
    Trap(
        "pickle",
        "Loading a checkpoint runs any code that is stored in it.",
        "`paddle.load` and `agent.restore` read a pickle.",
        "Store safetensors. `python evaluate.py old.ckpt --env ID --model M:Name` reads old files safely.",
        "loads a file only if it holds nothing but arrays and plain values",
        silent=True,
    ),
    Trap(
        "categorical-probs",
        "With [0.1, 0.9], action 1 is drawn 69% of the time, and the entropy is 0.619 instead of 0.325.",
        "`Categorical(probs).sample()` and `.entropy()` read probabilities as logits.",
        "Use `paddle.multinomial(probs)` and `Categorical(probs.log()).entropy()`.",
        "reads rows that sum to 1 as probabilities",
        silent=True,
    ),
    Trap(
        "categorical-logits",
        "With logits [-1, 2], the log-probability of action 1 is +0.693 instead of -0.049.",
        "`Categorical(logits).log_prob` reads logits as unnormalised probabilities.",
        'Use `-F.cross_entropy(logits, action, reduction="none")`.',
        "only warns",
        silent=True,
    ),
    Trap(
        "categorical-shape",
        "The log-probabilities have the shape [N, N], which then broadcasts into the loss.",
        "`Categorical.log_prob` looks up actions of shape [N] in every row.",
        "Write `log_prob(action[:, None])[:, 0]`.",
        "only warns",
        silent=True,
    ),
    Trap(
        "xparl",
        "Anyone who can reach the port can run code. With compat, xparl raises `NotImplementedError`.",
        "xparl, as released on PyPI, unpickles unauthenticated input on all interfaces.",
        "Use Ray's `@ray.remote`, or `python train.py --actors N`.",
        "runs remote classes on Ray, on this machine, and starts no xparl",
        silent=True,
    ),
]
TRAPS = {trap.key: trap for trap in _SILENT + _LOUD}


def table(silent: bool) -> str:
    """The guide's Markdown table of the silent traps, or of those that raise an error."""
    head = ["| Under plain `python` | Cause | Permanent fix | The launcher |", "| --- | --- | --- | --- |"]
    return "\n".join(head + [trap.row for trap in TRAPS.values() if trap.silent == silent])
