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
    """An algorithm, as `--algo` names it: a module, or a class with static methods."""

    @property
    def Config(self) -> type[RunConfig]:
        """The dataclass of the algorithm's settings. Each of its fields is a flag."""

    def build_agent(self, config: Any, encoder: Encoder, model: Any = None) -> BaseAgent:
        """Build an untrained agent. This is called for training, and again to load a checkpoint.

        Args:
            config: The run's settings, an instance of `Config`.
            encoder: Describes the network's input and the actions.
            model: The user's own Model class, or None for the algorithm's.
        """

    def train(self, config: Any, run: Run) -> None:
        """Run the training loop until `run.keep_going()` is false.

        Args:
            config: The run's settings, an instance of `Config`.
            run: Builds the agent, the actor and the replay buffer, and evaluates, logs and saves.
        """


class Player(Stateful, Protocol):
    """What collects experience for a loop. `run.build_actor` returns one: an Actor, or many remote ones.

    Attributes:
        num_envs: The number of environments that it steps.
    """

    num_envs: int

    def collect(self, steps: int, **options: Any) -> Batch:
        """Step the environments, and return the transitions as arrays of `[steps, environments, ...]`.

        Args:
            steps: The number of steps in each environment. The next call continues the same episodes.
            **options: Keywords for the agent's `sample`.
        """

    def play_episodes(self, padded: bool = True) -> Batch:
        """Collect `num_envs` whole episodes, as arrays of `[time, episodes, ...]`.

        The fields are `obs`, `action`, `reward` and `live`, which is false after an episode has ended.

        Args:
            padded: If false, `obs` and `action` have no padding, and hold one row for each real step.
        """

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of every training environment.

        Args:
            name: The attribute's name.
            value: Its new value.
        """


class Callback(Protocol):
    """A function that `train` calls for each row of the log. If it returns True, the run saves and stops.

    A callback that also has a parameter `envs` gets the run's `Player` there.
    """

    def __call__(self, row: Row, agent: TrainedAgent, /) -> object:
        """Look at the run's progress.

        Args:
            row: The numbers in the newest row of `metrics.csv`, by column.
            agent: The policy as it is at this point of training.
        """
