"""Environment wrappers. docs/wrappers.md lists them, with their arguments."""

from parl_agents.envs.wrappers.atari import EpisodicLife, FireReset, NoopReset, Ram
from parl_agents.envs.wrappers.by_name import parse_wrappers, wrap
from parl_agents.envs.wrappers.frames import FrameStack, MaxAndSkip
from parl_agents.envs.wrappers.images import ObsTranspose, ScaledFloatFrame, WarpFrame
from parl_agents.envs.wrappers.normalization import ClipReward, ObsNorm, RewardNorm
from parl_agents.transforms.normalization import RunningMeanStd

__all__ = [
    "ClipReward",
    "EpisodicLife",
    "FireReset",
    "FrameStack",
    "MaxAndSkip",
    "NoopReset",
    "ObsNorm",
    "ObsTranspose",
    "Ram",
    "RewardNorm",
    "RunningMeanStd",
    "ScaledFloatFrame",
    "WarpFrame",
    "parse_wrappers",
    "wrap",
]
