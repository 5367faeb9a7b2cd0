"""The basic types, which every part shares."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

Batch = dict[str, np.ndarray]
# Arrays by name, with a row for each environment: "obs", or "obs/NAME" for the parts of a Dict or Tuple.
Fields = dict[str, np.ndarray]
Row = dict[str, float]  # named numbers, as in a row of metrics.csv
State = dict[str, Any]  # arrays, numbers and text, in dicts and lists


@runtime_checkable
class Stateful(Protocol):
    """What `run.keep` puts in the checkpoint."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...
