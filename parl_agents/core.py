"""The interfaces between an algorithm and the rest. docs/extending.md shows them in use."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from parl_agents.config import RunConfig
    from parl_agents.envs.encoder import Encoder
    from parl_agents.runtime.agent import BaseAgent
    from parl_agents.runtime.run import Run
    from parl_agents.runtime.trained import TrainedAgent

Batch = dict[str, np.ndarray]
Row = dict[str, float]  # named numbers, as in a row of metrics.csv
State = dict[str, Any]  # arrays, numbers and text, in dicts and lists


class Recipe(Protocol):
    """What `--algo` names: a module, or a class with static methods. `config` is an instance of `Config`."""

    @property
    def Config(self) -> "type[RunConfig]": ...  # its fields are the algorithm's flags

    def build_agent(self, config: Any, encoder: "Encoder", model: Any = None) -> "BaseAgent": ...

    def train(self, config: Any, run: "Run") -> None: ...


@runtime_checkable
class Stateful(Protocol):
    """What `run.keep` puts in the checkpoint."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Player(Stateful, Protocol):
    """What `run.build_actor` gives: one Actor, or many remote ones. Batches are [time, lanes, ...]."""

    num_envs: int

    def collect(self, steps: int, **options: Any) -> Batch: ...

    def play_episodes(self, padded: bool = True) -> Batch: ...

    def take_tally(self) -> tuple[int, list[Row]]: ...  # steps taken, and the numbers of each ended episode


class Callback(Protocol):
    """Sees each row of the log. Returning True stops the run, saved."""

    def __call__(self, row: Row, agent: "TrainedAgent", /) -> object: ...
