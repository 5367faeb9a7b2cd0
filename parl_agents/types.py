"""The basic types, which every part shares."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

Batch = dict[str, np.ndarray]
"""NumPy arrays by name, such as "obs" and "action", that share their leading axes."""
# Arrays by name, with a row for each environment: "obs", or "obs/NAME" for the parts of a Dict or Tuple.
Fields = dict[str, np.ndarray]
Row = dict[str, float]
"""Numbers by name, as in a row of `metrics.csv`."""
State = dict[str, Any]
"""What a checkpoint can hold: NumPy arrays, numbers and text, nested in dicts and lists."""


@runtime_checkable
class Stateful(Protocol):
    """An object that `run.keep` can save in the checkpoint, and restore when the run is resumed."""

    def state_dict(self) -> State:
        """Return everything that is needed to restore the object."""

    def load_state_dict(self, state: State) -> None:
        """Restore the object.

        Args:
            state: What `state_dict` returned.
        """
