"""When a run ends: at its budget, once solved, on a signal, or because a callback says so."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from parl_agents.config import RunConfig
from parl_agents.console import say
from parl_agents.envs.lookup import has_parameter
from parl_agents.runtime.multi_agent.team import Trained
from parl_agents.runtime.progress import Progress
from parl_agents.runtime.signals import StopRequest
from parl_agents.types import Row


class Stopper:
    def __init__(self, config: RunConfig, progress: Progress) -> None:
        self._config = config
        self._progress = progress
        self._request = StopRequest()
        self._stopped_by_callback = False
        self.patience = self._request.patience
        self.check_budget()

    @property
    def signal(self) -> int | None:
        return self._request.signal

    @property
    def is_solved(self) -> bool:
        return self._progress.solved and self._config.early_stop

    @property
    def is_over(self) -> bool:
        return self.is_solved or self._stopped_by_callback or self._is_spent

    @property
    def should_stop(self) -> bool:
        return bool(self.signal) or self.is_over or self._progress.stalled

    @property
    def was_asked_to_stop(self) -> bool:
        return bool(self.signal) or self._stopped_by_callback

    def check_budget(self) -> None:
        """Call this once in each iteration, so that the time budget cannot run out in the middle of one."""
        self._is_spent = self._config.is_spent(vars(self._progress))

    def listen(self, cleanup: ExitStack) -> None:
        cleanup.enter_context(self._request.listening())

    def ask(
        self, callbacks: Sequence[Callable[..., object]], row: Row, trained: Trained, envs: object
    ) -> None:
        for callback in callbacks:
            keywords = {"envs": envs} if has_parameter(callback, "envs") else {}
            answer = callback(dict(row), trained, **keywords)
            # Only True stops the run, as a lambda may return some other truthy value by accident.
            self._stopped_by_callback |= answer is True or answer is np.True_

    def explain_completion(self, quiet: bool) -> None:
        more = "--no-early-stop" if self.is_solved else "a larger --episodes, --steps or --minutes"
        if not quiet and self.is_over:
            say(f"This run is already complete. To train it further, add {more}.")
