"""Whatever would keep a resumed run from matching an unbroken one is refused or named."""

import random
import warnings

import numpy as np

from parl_agents.errors import InputError
from parl_agents.nn.device import kernel_fingerprint
from parl_agents.nn.values import fingerprint
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.plan import Plan


class Exactness:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._has_learned = plan, False
        self._named: set[str] = set()

    def check_start(self, agent: BaseAgent) -> None:
        self._check_holdings(agent, may_refuse=True)
        saved = self._plan.resumed.state.get("kernel") if self._plan.resumed else None
        if saved not in (None, kernel_fingerprint()):
            warnings.warn(
                "this process rounds matrix products differently from the one that saved the run: it has "
                "another kernel, processor or device. All that was learned is kept, but not bit for bit. "
                "On AMD, import parl_agents before Paddle computes anything",
                stacklevel=1,
            )
        self._shared_random = _shared_random()

    def check_update(self, agent: BaseAgent) -> None:
        """Much only shows once the agent has learned, so look again after the first update."""
        if self._has_learned:
            return
        self._has_learned = True
        self._check_holdings(agent, may_refuse=True)
        if not self._plan.actors and _shared_random() != self._shared_random:  # Ray draws from them too
            warnings.warn(
                "something draws from the global generator of NumPy or of `random`, so seeds and resume "
                "will not repeat exactly. Use self.np_random in an environment, and self.rng in an agent",
                stacklevel=1,
            )

    def check_end(self, agent: BaseAgent) -> None:
        self._check_holdings(agent, may_refuse=False)

    def _check_holdings(self, agent: BaseAgent, may_refuse: bool) -> None:
        if found := [item for item in agent.unsaveable() if item not in self._named]:
            self._named.update(found)
            message = (
                f"a checkpoint cannot bring back {'; '.join(found)}. Create it in __init__, and give it "
                "state_dict and load_state_dict; or, if it holds no state, name it in its owner's class: "
                'unsaved = ("NAME",)'
            )
            # A Model or a copied folder with such an attribute trained in the first release, and still must.
            if may_refuse and ":" in self._plan.header["algo"]:
                raise InputError(message)
            warnings.warn(message, stacklevel=1)


def _shared_random() -> int:
    return fingerprint([np.random.get_state(legacy=False), random.getstate()])
