"""Naming what lies outside a checkpoint, and would keep a resumed run from matching an unbroken one."""

import random
import warnings

import numpy as np

from parl_agents.nn.device import kernel_fingerprint
from parl_agents.nn.values import fingerprint
from parl_agents.runtime.plan import Plan


class Exactness:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def check_start(self) -> None:
        saved = self._plan.resumed.state.get("kernel") if self._plan.resumed else None
        if saved not in (None, kernel_fingerprint()):
            warnings.warn(
                "this process rounds matrix products differently from the one that saved the run: it has "
                "another kernel, processor or device. All that was learned is kept, but not bit for bit. "
                "On AMD, import parl_agents before Paddle computes anything",
                stacklevel=1,
            )
        self._shared_random = _shared_random()

    def check_first_update(self) -> None:
        if not self._plan.actors and _shared_random() != self._shared_random:  # Ray draws from them too
            warnings.warn(
                "something draws from the global generator of NumPy or of `random`, so seeds and resume "
                "will not repeat exactly. Use self.np_random in an environment, and self.rng in an agent",
                stacklevel=1,
            )


def _shared_random() -> int:
    return fingerprint([np.random.get_state(legacy=False), random.getstate()])
