"""Once the image encoders are frozen, each frame goes through them once, and not in every batch."""

import numpy as np
import paddle

from parl_agents.data.windows import WindowDataset
from parl_agents.imitation.cameras import augmented
from parl_agents.imitation.config import ImitationConfig
from parl_agents.nn.modes import Modes
from parl_agents.nn.tensors import tensor

FRAMES_AT_ONCE = 64
VIEWS = 4


class Features:
    """Cached features of a few augmented views of each frame. The first view is the unchanged frame."""

    def __init__(
        self, windows: WindowDataset, encoders: dict[str, paddle.nn.Layer], config: ImitationConfig
    ) -> None:
        self._windows = windows
        self._encoders = encoders
        self._config = config
        self._views = VIEWS if config.shift or config.color_jitter else 1
        self._values: dict[tuple[str, str], np.ndarray] = {}

    def take(self, camera: str, field: str, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For [windows, observed steps], a row for each window."""
        if (camera, field) not in self._values:
            self._values[camera, field] = self._encode(self._encoders[camera], field)
        views = rng.integers(self._views, size=steps.shape)
        return self._values[camera, field][views, steps].reshape(len(steps), -1)

    def _encode(self, encoder: paddle.nn.Layer, field: str) -> np.ndarray:
        rng = np.random.default_rng(0)
        total = self._windows.total_steps
        blocks = []
        with paddle.no_grad(), Modes([encoder]).evaluating():
            for start in range(0, total, FRAMES_AT_ONCE):
                frames = self._windows.take(field, np.arange(start, min(start + FRAMES_AT_ONCE, total)))
                views = [frames, *(augmented(frames, self._config, rng) for _ in range(self._views - 1))]
                blocks.append(np.stack([encoder(tensor(view)).numpy() for view in views]))
        return np.concatenate(blocks, axis=1)
