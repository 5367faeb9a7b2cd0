"""Everything that is decided before a run begins."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from parl_agents.config import RunConfig
from parl_agents.data.episodes import Episodes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import Sample
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.progress import Progress
from parl_agents.storage.folder import RunFolder
from parl_agents.types import State


@dataclass(frozen=True)
class Resumed:
    folder: RunFolder  # already locked
    state: State  # of its last checkpoint


@dataclass(frozen=True)
class Stalled:
    """A run whose algorithm has stalled. Another algorithm continues with its log, budget and best policy."""

    folder: RunFolder  # still locked
    progress: Progress
    header: State


@dataclass(frozen=True)
class RunSpec:
    header: State  # stored in each checkpoint: the names of the algorithm, model and preset, and the settings
    config: RunConfig
    task: EnvFactory | None
    eval_task: EnvFactory | None  # the same, unless the run is evaluated on another
    sample: Sample  # of random play in `task`
    build_agent: Callable[[Encoder], BaseAgent]
    # The rest is how this process runs. None of it is stored, so a resumed run may differ.
    device: str
    hold: ExitStack  # keeps the folder locked until `train` returns
    # Gives the `build_agent` for a checkpoint of an earlier algorithm that stalled.
    builder_for: Callable[[State], Callable[[Encoder], BaseAgent]]
    has_stalled: Callable[[Path], bool] | None = None  # called after each evaluation
    stalled: Stalled | None = None  # the run that this one takes over
    settings_in_force: str = ""
    output: Path | None = None
    resumed: Resumed | None = None
    actors: int = 0
    ray_address: str | None = None
    callbacks: Sequence[Callable[..., object]] = ()
    quiet: bool = False
    episodes: Episodes | None = None
    start: State | None = None  # the checkpoint that --init names
    start_agent: Callable[[Encoder], BaseAgent] | None = None  # builds an agent with its weights

    @property
    def title(self) -> str:
        algo = f"auto ({self.header['algo']})" if self.header["auto"] else self.header["algo"]
        return f"{algo} on {self.task.title if self.task else 'demonstrations'}"
