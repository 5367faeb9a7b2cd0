"""What every agent adds to `parl.Agent`: its own random state, and saves that are whole and checked."""

from typing import Any

import numpy as np
import paddle

from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime import checkpoint
from parl_agents.runtime.checkpoint import State


def tensor(values: Any, dtype: str = "float32") -> paddle.Tensor:
    """Like `paddle.to_tensor`, which in Paddle 3.3 leaks about 100 bytes a call and takes twice as long."""
    array = np.asarray(values, dtype, order="C")
    result = paddle.empty(array.shape, dtype)
    result.get_tensor().set(array, paddle.framework._current_expected_place())
    return result


def draw(prob: np.ndarray, rng: np.random.Generator) -> Any:
    """One action for each row of probabilities."""
    return (prob.cumsum(-1)[..., :-1] <= rng.random((*prob.shape[:-1], 1))).sum(-1)


def class_name(model: Any) -> str:
    """How a checkpoint names a model. The name is only ever shown, never imported."""
    return getattr(model, "__name__", type(model).__name__)


class BaseAgent(parl.Agent):
    """Saves every network and optimiser that is an attribute of the algorithm."""

    def __init__(self, algorithm: Any, seed: int | None = None) -> None:
        super().__init__(algorithm)
        self.rng = np.random.default_rng(seed)

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. Only agents with a memory have anything to do."""

    def save(self, save_path: StrPath) -> None:
        checkpoint.write(save_path, {"model": class_name(type(self.alg.model)), "agent": self.state_dict()})

    def restore(self, save_path: StrPath) -> None:
        """Load a checkpoint of ours, or weights from stock PARL. A mismatch is refused, not skipped."""
        state = checkpoint.read(save_path, skip=["parts"])
        with checkpoint.reading(save_path):
            self.load_state_dict(state["agent"])

    def state_dict(self) -> State:
        state = {
            name: {key: value.numpy() for key, value in tensors.items()}
            for name, tensors in self._tensors().items()
        }
        return {**state, "random": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        groups = {
            name: tensors for name, tensors in self._tensors().items() if name in state or name == "model"
        }
        for name, tensors in groups.items():
            _check_fit(name, tensors, state[name])
        for name, tensors in groups.items():
            for key, value in tensors.items():
                value.set_value(state[name][key].astype(value.numpy().dtype))
        if "random" in state:
            self.rng.bit_generator.state = state["random"]

    def _tensors(self) -> dict[str, dict[str, paddle.Tensor]]:
        owned = vars(self.alg).items()
        groups = {name: part.state_dict() for name, part in owned if isinstance(part, paddle.nn.Layer)}
        # Paddle names an optimiser's state from a process-wide counter, so use the layers' own names.
        stable = {value.name: key for weights in groups.values() for key, value in weights.items()}
        for name, optimizer in owned:
            if isinstance(optimizer, paddle.optimizer.Optimizer):
                trained = [weight for weight in optimizer._parameter_list if not weight.stop_gradient]
                # The moments would otherwise not exist before the first step.
                optimizer._create_accumulators(paddle.base.default_main_program().global_block(), trained)
                groups[name] = {
                    f"{stable[weight]}.{kind}": moment
                    for kind, moments in optimizer._accumulators.items()
                    for weight, moment in moments.items()
                }
        return groups


def _check_fit(name: str, tensors: dict[str, paddle.Tensor], saved: dict[str, np.ndarray]) -> None:
    for key in {**tensors, **saved}:
        here = tuple(tensors[key].shape) if key in tensors else "absent"
        there = saved[key].shape if key in saved else "absent"
        if here != there:
            raise InputError(
                f"the checkpoint does not fit this agent: {name} {key} is {there} in the file and {here} "
                "here. Build the model as it was when saved"
            )
        if not np.isfinite(saved[key]).all():
            raise InputError(f"the checkpoint holds NaN or infinity in {name} {key}; use an earlier one")
