"""The interfaces between an algorithm and the rest in one place. docs/extending.md shows them in use."""

from typing import Any, Protocol

from parl_agents.config import RunConfig
from parl_agents.envs.encoder import Encoder
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.run import Run
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.types import Batch, Row, State, Stateful

__all__ = ["Batch", "Callback", "Player", "Recipe", "Row", "State", "Stateful"]


class Recipe(Protocol):
    """What `--algo` names: a module, or a class with static methods. `config` is an instance of `Config`."""

    @property
    def Config(self) -> type[RunConfig]: ...  # its fields are the algorithm's flags

    def build_agent(self, config: Any, encoder: Encoder, model: Any = None) -> BaseAgent: ...

    def train(self, config: Any, run: Run) -> None: ...


class Player(Stateful, Protocol):
    """What `run.build_actor` gives: one Actor, or many remote ones."""

    num_envs: int

    def collect(self, steps: int, **options: Any) -> Batch: ...

    def play_episodes(self, padded: bool = True) -> Batch: ...

    def set_attr(self, name: str, value: Any) -> None: ...  # of every environment that it plays


class Callback(Protocol):
    """Sees each row of the log. Returning True stops the run, saved. A parameter `envs` gets the Player."""

    def __call__(self, row: Row, agent: TrainedAgent, /) -> object: ...
