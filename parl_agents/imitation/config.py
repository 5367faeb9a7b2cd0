"""The settings of every algorithm that learns from demonstrations."""

import math
import os
import re
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from parl_agents.config import BELOW_ONE, COUNT, NATURAL, SWITCH, TEXT, Rule, RunConfig, setting, up_to
from parl_agents.data.formats.url import is_url
from parl_agents.data.windows import check_horizons
from parl_agents.errors import InputError
from parl_agents.files import user_path
from parl_agents.redaction import has_hidden

IN_MEMORY = "<given in Python>"  # stored as the dataset of a run that was handed its episodes
HORIZON = up_to(1024)
BATCH = up_to(65536)
ENCODERS = ("keypoints", "resnet18", "stacked")
ENCODER = Rule(str, f"{', '.join(ENCODERS)} or module:Name", lambda value: value in ENCODERS or ":" in value)
NAME = Rule(str, "a name", bool)
SHIFT = Rule(float, "a share from 0 to 0.4", lambda value: 0 <= value <= 0.4)
WARMUP_STEPS = 100
FINAL_RATE = 0.02


def _absolute(path: Any) -> Any:
    """Make a local path absolute, so that the run can be resumed from any folder."""
    if not isinstance(path, str | os.PathLike) or path == IN_MEMORY or is_url(path) or has_hidden(path):
        return path
    return os.path.abspath(user_path(path))


@dataclass
class ImitationConfig(RunConfig):
    # False for offline RL, which needs next observations and cannot be scored by a validation loss.
    imitates: ClassVar[bool] = True

    dataset: str | tuple[str, ...] | None = setting(
        None, TEXT, "the demonstrations, in any layout; repeat for more", resumable=True, repeatable=True
    )
    observe: tuple[str, ...] = setting(
        (),
        TEXT,
        "a dataset field that the policy sees, as [ENV_FIELD=]FIELD[:FIRST-LAST]; repeat for more",
        shapes=True,
    )
    validation: float = setting(0.1, BELOW_ONE, "the share of the episodes held out for the validation loss")
    obs_horizon: int = setting(1, HORIZON, "recent observations that the policy sees", shapes=True)
    pred_horizon: int = setting(1, HORIZON, "actions that the policy predicts at once", shapes=True)
    action_horizon: int = setting(1, HORIZON, "actions that the policy takes before it predicts again")
    frame: str = setting(
        "world",
        TEXT,
        "the network's coordinates: world, which detects rotations; raw, which does not; or pusht",
        shapes=True,
    )
    batch_size: int = setting(256, BATCH, "steps in each update")
    decay_steps: int | None = setting(
        None, COUNT, "updates over which the learning rate falls to 2% (default: it stays constant)"
    )
    log_every: int = 100
    _: KW_ONLY
    split: str | None = setting(None, TEXT, "learn from one split of the dataset, such as train")
    exclude_episodes: str | None = setting(None, TEXT, "episodes not to learn from, such as 3,7-9")
    trim_idle: bool = setting(
        True, SWITCH, "leave out the steps before each episode's motion starts", before=False
    )
    by_task: bool | None = setting(
        None, SWITCH, "tell the policy each step's task (default: if the dataset has several)", before=False
    )
    task: str | None = setting(None, TEXT, "of several tasks, the one to score in --env", resumable=True)
    relative_to: str | None = setting(
        None, NAME, "learn the first actions as offsets from an observed FIELD[:FIRST-LAST]", shapes=True
    )
    angles: tuple[str, ...] = setting(
        (),
        NAME,
        "angles in radians, observed or in the action, as FIELD[:FIRST-LAST]; repeat for more",
        shapes=True,
    )
    encoder: str = setting(
        "keypoints",
        ENCODER,
        f"the image encoder: {', '.join(ENCODERS)}, or module:Name",
        before="stacked",
        shapes=True,
    )
    encoder_weights: str | None = setting(
        None, NAME, "pretrained encoder weights: a .safetensors or .pdparams file, or hf://OWNER/MODEL"
    )
    freeze_after: int | None = setting(None, NATURAL, "freeze the encoder after N updates; 0 never trains it")
    resolution: int = setting(
        96, COUNT, "shrink frames until their longer side is at most this", before=1 << 16, shapes=True
    )
    shift: float = setting(0.04, SHIFT, "in training, move frames by up to this share of a side", before=0.0)
    color_jitter: float = setting(
        0.0, BELOW_ONE, "in training, vary the brightness, contrast and colour of frames by up to this share"
    )
    camera_steps: int | None = setting(
        None, HORIZON, "use camera frames from only the last N observed steps (default: all)", shapes=True
    )
    own_encoder: ClassVar[Any] = None  # the user's class that `encoder` names; it is never stored

    def __post_init__(self) -> None:
        several = isinstance(self.dataset, list | tuple)
        self.dataset = tuple(map(_absolute, self.dataset or ())) if several else _absolute(self.dataset)
        if not isinstance(excluded := self.exclude_episodes, str | None):  # Python callers may give numbers
            self.exclude_episodes = (
                ",".join(map(str, np.ravel([*excluded] if np.iterable(excluded) else excluded))) or None
            )
        super().__post_init__()
        check_horizons(self.pred_horizon, self.obs_horizon, self.action_horizon)
        if self.episodes:
            raise InputError("learning from demonstrations plays no episodes; give the budget as --steps")
        if self.task is not None and self.by_task is False:
            raise InputError("--task needs a policy that is told its task; give --by-task")
        if (self.relative_to or self.angles) and self.frame not in ("world", "raw"):
            raise InputError(
                f"--frame {self.frame} has coordinates of its own; for others, add --frame world"
            )
        if self.encoder_weights and self.encoder in ("keypoints", "stacked"):
            raise InputError("--encoder-weights are for --encoder resnet18, or for an encoder of your own")

    @property
    def fields_besides_observations(self) -> list[str]:
        """The other fields of a dataset that imitation reads."""
        return ["action"] if self.by_task is False else ["action", "task"]

    @property
    def action_angles(self) -> list[str]:
        return [text for text in self.angles if re.match(r"action($|[/:])", text)]

    @property
    def state_angles(self) -> list[str]:
        return [text for text in self.angles if text not in self.action_angles]

    @property
    def seen_steps(self) -> int:
        """The number of observed steps whose camera frames the policy sees."""
        return min(self.camera_steps or self.obs_horizon, self.obs_horizon)

    def learning_rate(self, update: int) -> float:
        """A short warm-up, then half a cosine. It ignores the budget, so a run can be extended."""
        progress = min(update / self.decay_steps, 1) if self.decay_steps else 0
        decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return self.lr * min((update + 1) / WARMUP_STEPS, 1) * decay
