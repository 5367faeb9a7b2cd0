"""Between an environment and a policy that imitates: one state vector, and images by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parl_agents.data.images import Range, channel_first, image_shape, to_unit
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields, Spaces
from parl_agents.envs.task import Task
from parl_agents.errors import InputError


class ImitationEncoder:
    """`vectors` names the fields that are joined into "state"; `images` gives each picture's range.

    `fingerprint` identifies the demonstrations, so that a run is not resumed on others.
    """

    def __init__(
        self, spaces: Spaces, vectors: Sequence[str], images: Mapping[str, Range], fingerprint: str = ""
    ) -> None:
        self.spaces, self.images, self.fingerprint = spaces, dict(images), fingerprint
        self._vectors = {name: Encoder(Spaces(spaces.fields[name], spaces.action)) for name in vectors}
        self._actions = Encoder(Spaces(spaces.action, spaces.action))
        self.discrete, self.act_dim = self._actions.discrete, self._actions.act_dim
        self.state_dim = sum(encoder.shape[0] for encoder in self._vectors.values())
        self.image_shapes = {name: image_shape(spaces.fields[name].shape) for name in images}

    def check_fits(self, task: Task) -> None:
        Encoder(self.spaces).check_fits(task)

    def encode(self, obs: Fields) -> Fields:
        """A batch of observations: "state" is [batch, columns], an image [batch, channels, height, width]."""
        images = {name: to_unit(channel_first(obs[name]), span) for name, span in self.images.items()}
        return {"state": self.join(obs, len(next(iter(obs.values())))), **images}

    def join(self, obs: Fields, rows: int) -> np.ndarray:
        """The fields that are not images side by side, with discrete ones one-hot."""
        parts = [encoder.encode({"obs": obs[name]}) for name, encoder in self._vectors.items()]
        return np.concatenate([np.empty((rows, 0), np.float32), *parts], axis=1)

    def decode(self, choice: np.ndarray) -> np.ndarray:
        return self._actions.decode(choice)

    def state_dict(self) -> dict[str, Any]:
        return {
            "spaces": self.spaces.to_json(),
            "vectors": list(self._vectors),
            "images": {name: list(span) for name, span in self.images.items()},
            "fingerprint": self.fingerprint,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["fingerprint"] != self.fingerprint:
            raise InputError(
                "these are not the demonstrations that the run began with; "
                "name the original ones with --dataset, or start a new run"
            )

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "ImitationEncoder":
        return cls(Spaces.from_json(state["spaces"]), state["vectors"], state["images"], state["fingerprint"])
