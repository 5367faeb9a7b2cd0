"""The Learner draws batches, counts updates and fires triggers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from parl_agents.config import COUNT, checked
from parl_agents.errors import InputError


class Learner:
    """Calls `learn(batch)`, which returns the loss, on the next items of `batches`.

    A trigger is a pair (interval, function). The function is called, with no arguments, once that many
    updates have passed since it was last called.
    """

    def __init__(
        self,
        learn: Callable[[Any], float],
        batches: Iterable[Any],
        triggers: Sequence[tuple[int, Callable[[], Any]]] = (),
    ) -> None:
        self.learn, self.batches = learn, iter(batches)
        self.triggers = [(checked("interval", interval, COUNT), fire) for interval, fire in triggers]
        self.updates = 0

    def run(self, updates: int = 1) -> float:
        """Take `updates` updates and return their mean loss."""
        total = 0.0
        for _ in range(checked("updates", updates, COUNT)):
            batch = next(self.batches, None)
            if batch is None:
                raise InputError(f"the batches ran out after {self.updates} updates; pass an endless stream")
            total += float(self.learn(batch))
            self.updates += 1
            for interval, fire in self.triggers:
                if self.updates % interval == 0:
                    fire()
        return total / updates

    def state_dict(self) -> dict[str, int]:
        """The count of updates, by which the triggers go."""
        return {"updates": self.updates}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Take back what `state_dict` gave."""
        self.updates = state["updates"]
