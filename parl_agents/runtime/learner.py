"""The Learner draws batches, counts updates and calls triggers at fixed intervals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from parl_agents.config import COUNT, checked
from parl_agents.errors import InputError


class Learner:
    """Runs updates on a stream of batches, and calls triggers, such as a target network's update.

    Args:
        learn: A function that makes one update from a batch and returns the loss.
        batches: The batches to learn from, usually an endless stream.
        triggers: Pairs of an interval and a function. The function is called with no arguments after every
            `interval` updates.

    Attributes:
        updates: The number of updates so far.
    """

    def __init__(
        self,
        learn: Callable[[Any], float],
        batches: Iterable[Any],
        triggers: Sequence[tuple[int, Callable[[], Any]]] = (),
    ) -> None:
        self.learn = learn
        self.batches = iter(batches)
        self.triggers = [(checked("interval", interval, COUNT), fire) for interval, fire in triggers]
        self.updates = 0

    def run(self, updates: int = 1) -> float:
        """Make updates, and return their mean loss.

        Args:
            updates: The number of updates. Each takes the next batch.
        """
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
        """Return the number of updates, which decides when the triggers are due."""
        return {"updates": self.updates}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Restore the number of updates.

        Args:
            state: What `state_dict` returned.
        """
        self.updates = state["updates"]
