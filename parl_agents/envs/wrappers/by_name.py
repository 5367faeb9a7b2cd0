"""Wrappers from text, as `--wrap NAME[:ARG]` and a checkpoint name them."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym

from parl_agents.config import FRACTION, Rule, up_to
from parl_agents.envs.arguments import literal
from parl_agents.envs.wrappers.atari import (
    MAX_NOOPS,
    EpisodicLife,
    EveryFrame,
    FireReset,
    NoopReset,
    Ram,
    action_names,
    is_atari,
    own_frameskip,
)
from parl_agents.envs.wrappers.frames import MAX_FRAMES, FrameStack, MaxAndSkip
from parl_agents.envs.wrappers.images import MAX_SIZE, ObsTranspose, ScaledFloatFrame, WarpFrame
from parl_agents.envs.wrappers.normalization import ClipReward, ObsNorm, RewardNorm
from parl_agents.errors import EnvCrash, InputError
from parl_agents.naming import name_of, resolve

# NAME[:ARG], module:Name[:ARG], or a function from an environment to the wrapped one.
WrapperSource = str | Callable[[gym.Env], gym.Env]
Parsed = tuple[Any, Any]

# Each wrapper that can be named, with the rule for its argument if it takes one.
_ARGUMENT_RULES: dict[type, Rule | None] = {
    NoopReset: up_to(MAX_NOOPS),
    MaxAndSkip: up_to(MAX_FRAMES),
    EpisodicLife: None,
    FireReset: None,
    WarpFrame: up_to(MAX_SIZE),
    ScaledFloatFrame: None,
    ClipReward: None,
    FrameStack: up_to(MAX_FRAMES),
    ObsTranspose: None,
    ObsNorm: None,
    RewardNorm: FRACTION,
    Ram: None,
}
_CLASSES = {wrapper.__name__: wrapper for wrapper in _ARGUMENT_RULES}
_NAMES = {name.lower(): name for name in ["atari", *_CLASSES]}
_TRAINING_ONLY = {"ClipReward", "RewardNorm", "EpisodicLife"}


def is_outside(name: str) -> bool:
    """Whether a wrapper's name refers to the user's code. A number after the first colon means a built-in."""
    head, _, rest = name.partition(":")
    return bool(rest) and head not in _CLASSES and isinstance(_number(rest.partition(":")[0]), str)


def as_list(wrappers: Any) -> list[WrapperSource]:
    if isinstance(wrappers, list | tuple):
        return list(wrappers)
    return [] if wrappers is None else [wrappers]


def parse_wrappers(specs: Sequence[WrapperSource]) -> list[Parsed]:
    """Check a list of wrappers, and return a pair of a name and an argument for each.

    The name is a class name, "atari", or the user's own callable. The argument is None if none is given.

    Args:
        specs: The wrappers, as for `wrap`.
    """
    if isinstance(specs, str) or not all(isinstance(spec, str) or callable(spec) for spec in specs):
        raise InputError(f'wrappers are a list of names or classes, such as ["FrameStack:4"]; got {specs!r}')
    parsed = [_parse(spec) for spec in specs]
    for once in ("atari", "ObsNorm", "RewardNorm"):
        if sum(name == once for name, _ in parsed) > 1:
            raise InputError(f"the wrapper {once} is listed more than once; keep one")
    return parsed


def wrap(env: gym.Env, specs: Sequence[WrapperSource], training: bool = True) -> gym.Env:
    """Apply a list of wrappers to an environment. The first is innermost.

    Args:
        env: The environment to wrap.
        specs: The wrappers. Each is `"NAME[:ARG]"`, `"module:Name[:ARG]"`, or a class or function that takes
            an environment.
        training: If false, wrap for evaluation. That leaves out `ClipReward`, `RewardNorm` and
            `EpisodicLife`, so that rewards are unchanged and games are whole. It also leaves out `ObsNorm`,
            because a trained agent applies its own statistics.
    """
    listed: list[Parsed] = []
    for name, argument in parse_wrappers(specs):
        listed += _atari_stack(env, argument) if name == "atari" else [(name, argument)]

    lives_were_episodes = False
    for name, argument in listed:
        if name == "ObsNorm" and not training:  # the agent has the run's statistics, and applies them
            continue
        if callable(name):
            env = _wrap_in_users(env, name, argument)
        elif name in _TRAINING_ONLY and not training:
            lives_were_episodes |= name == "EpisodicLife"
        elif name == "FireReset":
            env = FireReset(env, on_life_loss=lives_were_episodes)
        else:
            wrapper = EveryFrame if name == "EveryFrame" else _CLASSES[name]
            env = wrapper(env) if argument is None else wrapper(env, argument)
    return env


def _wrap_in_users(env: gym.Env, wrapper: Callable[..., Any], argument: Any) -> gym.Env:
    arguments = [env] if argument is None else [env, argument]
    try:
        inspect.signature(wrapper).bind(*arguments)
    except TypeError as error:
        called = "Name(env)" if argument is None else f"Name(env, {argument!r})"
        raise InputError(
            f"the wrapper {name_of(wrapper)} cannot be called as {called} ({error}); "
            "--wrap module:Name:ARG passes one argument, and a function of your own can pass more"
        ) from error
    try:
        wrapped = wrapper(*arguments)
    except Exception as error:
        raise EnvCrash(f"the wrapper {name_of(wrapper)} raised the exception above") from error
    if not isinstance(wrapped, gym.vector.VectorEnv if isinstance(env, gym.vector.VectorEnv) else gym.Env):
        raise InputError(
            f"the wrapper {name_of(wrapper)} gave a {type(wrapped).__name__}; it must return a Gymnasium "
            "environment of the kind that it is given, as a Wrapper or a VectorWrapper does"
        )
    return wrapped


def _parse(spec: WrapperSource) -> Parsed:
    if not isinstance(spec, str):
        return spec, None
    if is_outside(spec):
        module, name, *argument = spec.split(":", 2)
        found = resolve(f"{module}:{name}", "--wrap")
        if not callable(found):
            raise InputError(
                f"--wrap {spec} names a {type(found).__name__}; name a wrapper class or function"
            )
        return found, literal(argument[0]) if argument else None
    written, colon, text = spec.partition(":")
    key = written.strip().replace("-", "").replace("_", "").lower()
    if key not in _NAMES:
        nearest = difflib.get_close_matches(key, _NAMES, n=1)
        hint = f" Did you mean {_NAMES[nearest[0]]}?" if nearest else ""
        if key == "runningmeanstd":
            hint = " RunningMeanStd is the statistic behind ObsNorm and RewardNorm; name one of those."
        raise InputError(f"unknown wrapper {written!r}.{hint} The wrappers are: {', '.join(_NAMES.values())}")
    name = _NAMES[key]
    if not colon:
        return name, None
    rule = _ARGUMENT_RULES[WarpFrame if name == "atari" else _CLASSES[name]]
    if rule is None:
        raise InputError(f"the wrapper {name} takes no argument; write {name}, not {spec}")
    return name, rule.check(f"the argument of {name}", _number(text))


def _number(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _atari_stack(env: gym.Env, size: int | None) -> list[Parsed]:
    if not is_atari(env):
        raise InputError(
            "the atari wrappers need an Atari game, such as PongNoFrameskip-v4 or ALE/Pong-v5, not "
            f"{type(env.unwrapped).__name__}. "
            "For other images, name WarpFrame, ScaledFloatFrame and FrameStack."
        )
    skip = own_frameskip(env)
    if not isinstance(skip, int):
        raise InputError(
            f"this game already skips a random number of frames (frameskip={skip}), and the atari wrappers "
            "skip a fixed number. Use an id such as PongNoFrameskip-v4 or ALE/Pong-v5."
        )
    # A game that skips frames itself hides the flickering ones, so MaxAndSkip takes its skip over.
    stack: list[Parsed] = [("EveryFrame", None)] if skip > 1 else []
    stack += [("NoopReset", None), ("MaxAndSkip", skip if skip > 1 else None), ("EpisodicLife", None)]
    if "FIRE" in action_names(env):
        stack.append(("FireReset", None))
    stack.append(("WarpFrame", size))
    return stack + [(name, None) for name in ("ScaledFloatFrame", "ClipReward", "FrameStack")]
