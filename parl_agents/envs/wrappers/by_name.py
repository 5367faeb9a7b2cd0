"""Wrappers from text, as `--wrap NAME[:ARG]` and a checkpoint name them."""

import difflib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym

from parl_agents.envs.wrappers.atari import (
    MAX_NOOPS,
    EpisodicLife,
    EveryFrame,
    FireReset,
    NoopReset,
    Ram,
    action_names,
    own_frameskip,
)
from parl_agents.envs.wrappers.base import checked_count, checked_discount
from parl_agents.envs.wrappers.frames import MAX_FRAMES, FrameStack, MaxAndSkip
from parl_agents.envs.wrappers.images import MAX_SIZE, ObsTranspose, ScaledFloatFrame, WarpFrame
from parl_agents.envs.wrappers.normalization import ClipReward, ObsNorm, RewardNorm
from parl_agents.errors import InputError

Parsed = tuple[str, float | int | None]

# Each wrapper that can be named, with the check of its argument if it takes one.
_ARGUMENT_CHECKS: dict[type, Callable[[str, Any], float | int] | None] = {
    NoopReset: partial(checked_count, most=MAX_NOOPS),
    MaxAndSkip: partial(checked_count, most=MAX_FRAMES),
    EpisodicLife: None,
    FireReset: None,
    WarpFrame: partial(checked_count, most=MAX_SIZE),
    ScaledFloatFrame: None,
    ClipReward: None,
    FrameStack: partial(checked_count, most=MAX_FRAMES),
    ObsTranspose: None,
    ObsNorm: None,
    RewardNorm: checked_discount,
    Ram: None,
}
_CLASSES = {wrapper.__name__: wrapper for wrapper in _ARGUMENT_CHECKS}
_NAMES = {name.lower(): name for name in ["atari", *_CLASSES]}
_TRAINING_ONLY = {"ClipReward", "RewardNorm", "EpisodicLife"}


def parse_wrappers(specs: Sequence[str]) -> list[Parsed]:
    """Check `NAME[:ARG]` strings, and give each one's class name (or "atari") and argument (or None)."""
    if isinstance(specs, str) or not all(isinstance(spec, str) for spec in specs):
        raise InputError(f'wrappers are a list of names, such as ["FrameStack:4"]; got {specs!r}')
    parsed = [_parse(spec) for spec in specs]
    for once in ("atari", "ObsNorm", "RewardNorm"):
        if sum(name == once for name, _ in parsed) > 1:
            raise InputError(f"the wrapper {once} is listed more than once; keep one")
    return parsed


def wrap(env: gym.Env, specs: Sequence[str], training: bool = True) -> gym.Env:
    """Apply wrappers by name, the first innermost. Evaluation gets whole games and raw rewards."""
    listed: list[Parsed] = []
    for name, argument in parse_wrappers(specs):
        listed += _atari_stack(env) if name == "atari" else [(name, argument)]

    lives_were_episodes = False
    for name, argument in listed:
        if name in _TRAINING_ONLY and not training:
            lives_were_episodes |= name == "EpisodicLife"
        elif name == "FireReset":
            env = FireReset(env, on_life_loss=lives_were_episodes)
        else:
            wrapper = EveryFrame if name == "EveryFrame" else _CLASSES[name]
            env = wrapper(env) if argument is None else wrapper(env, argument)
    return env


def _parse(spec: str) -> Parsed:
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
    check = None if name == "atari" else _ARGUMENT_CHECKS[_CLASSES[name]]
    if check is None:
        raise InputError(f"the wrapper {name} takes no argument; write {name}, not {spec}")
    return name, check(f"the argument of {name}", _number(text))


def _number(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _atari_stack(env: gym.Env) -> list[Parsed]:
    if not hasattr(env.unwrapped, "ale"):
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
    return stack + [(name, None) for name in ("WarpFrame", "ScaledFloatFrame", "ClipReward", "FrameStack")]
