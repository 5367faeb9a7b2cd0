"""fluid's optimisers. They are implemented here because Paddle 3's Adam applies epsilon differently."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import paddle
from paddle import Tensor

from parl_agents.porting.fluid.arithmetic import clip_by_norm
from parl_agents.porting.fluid.executor import overwrite, stored_value
from parl_agents.porting.fluid.graph import Program, Step, Variable, current, stored, unique_name
from parl_agents.porting.fluid.weights import ParamAttr

Clip = Callable[[list[Tensor]], list[Tensor]]
_PLAIN = ParamAttr()


class Optimizer:
    """SGD, and the base of the others. `settings` lists a subclass's arguments in fluid's order."""

    settings: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        *arguments: Any,
        parameter_list: Iterable[Tensor] | None = None,
        regularization: Callable[[Tensor], Tensor] | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        if unknown := set(options) - set(self.settings):
            raise TypeError(f"{type(self).__name__} is covered only without {', '.join(unknown)}")
        given = dict(zip([*self.settings, "parameter_list"], arguments, strict=False)) | options
        self._parameters = list(given.pop("parameter_list", parameter_list) or ())
        self._settings = self.settings | given
        self._rate = learning_rate
        self._regularization = regularization
        self._clip = grad_clip
        self._slots: dict[int, list[Tensor]] = {}  # in dygraph

    def slots(self, shape: list[int]) -> dict[str, tuple[list[int], float]]:
        """The optimiser's state for one parameter: each slot's name in fluid, shape and initial value."""
        return {}

    def change(self, gradient: Tensor, rate: Any, *slots: Tensor, **settings: Any) -> Tensor:
        """Update the slots, and return the amount to subtract from the parameter."""
        return rate * gradient

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> tuple[list[Any], list[Any]]:
        if isinstance(loss, Variable):
            self._record(loss, parameter_list or self._parameters, no_grad_set or ())
            return [], []
        moved = [each for each in parameter_list or self._parameters if each.grad is not None]
        for each in moved:
            if id(each) not in self._slots:
                self._slots[id(each)] = [paddle.full(*slot) for slot in self.slots(each.shape).values()]
        attrs = [getattr(each, "attr", _PLAIN) for each in moved]
        self._apply(moved, attrs, [self._slots[id(each)] for each in moved], self._rate, self._clip)
        return [], []

    def clear_gradients(self) -> None:
        for each in self._parameters:
            each.clear_gradient()

    def current_step_lr(self) -> float:
        return self._rate

    def set_lr(self, value: float) -> None:
        self._rate = value

    def _record(self, loss: Variable, chosen: Iterable[Any], excluded: Iterable[Any]) -> None:
        program = current.main
        reached = _reached_parameters(loss, program, {getattr(each, "name", each) for each in excluded})
        names = {getattr(each, "name", each) for each in chosen}
        moved = [each for each in reached if not names or each.name in names]
        slots = [
            [
                _constant(unique_name(f"{each.name}_{name}"), *slot)
                for name, slot in self.slots(list(each.shape)).items()
            ]
            for each in moved
        ]
        if not isinstance(self._rate, Variable):
            self._rate = _constant(unique_name("learning_rate"), [1], self._rate)
        clip = self._clip or program.clip

        def update(loss: Tensor, parameters: list[Tensor], slots: list[list[Tensor]], rate: Tensor) -> None:
            loss.backward(retain_graph=True)
            self._apply(parameters, [each.attr for each in moved], slots, rate.item(), clip)
            for each in reached:
                stored_value(each.name).clear_gradient(False)

        program.steps.append(Step(update, [loss, moved, slots, self._rate], {}, is_update=True))

    @paddle.no_grad()
    def _apply(
        self,
        parameters: list[Tensor],
        attrs: Sequence[ParamAttr],
        slots: Sequence[list[Tensor]],
        rate: float,
        clip: Clip | None,
    ) -> None:
        gradients = [paddle.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        gradients = clip(gradients) if clip else gradients
        for each, gradient, attr, own in zip(parameters, gradients, attrs, slots, strict=True):
            if decay := attr.regularizer or self._regularization:
                gradient = gradient + decay(each)
            overwrite(each, each - self.change(gradient, rate * attr.learning_rate, *own, **self._settings))


def _constant(name: str, shape: list[int], value: float) -> Variable:
    return stored(name, shape, "float32", lambda: paddle.full(shape, value))


def _update_average(average: Tensor, value: Tensor, decay: float) -> None:
    average.scale_(decay).add_(value * (1 - decay))


def _reached_parameters(loss: Variable, program: Program, excluded: set[str]) -> list[Any]:
    """The parameters that the gradient reaches, going by `stop_gradient` as it is set now."""
    reached = {loss.name}
    for step in reversed(program.steps):
        if any(output.name in reached for output in step.outputs):
            stopped = {each.name for each in step.inputs if each.stop_gradient or each.name in excluded}
            step.stopped = stopped if step.stopped is None else step.stopped & stopped
            reached |= {each.name for each in step.inputs} - stopped
    return [each for each in program.all_parameters() if each.name in reached]


class Momentum(Optimizer):
    settings: ClassVar[dict[str, Any]] = {"momentum": 0.0, "use_nesterov": False}

    def slots(self, shape: list[int]) -> dict[str, tuple[list[int], float]]:
        return {"velocity": (shape, 0)}

    def change(self, gradient: Tensor, rate: Any, *slots: Tensor, **settings: Any) -> Tensor:
        (velocity,) = slots
        momentum = settings["momentum"]
        velocity.scale_(momentum).add_(gradient)
        return rate * (gradient + momentum * velocity if settings["use_nesterov"] else velocity)


class Adam(Optimizer):
    settings: ClassVar[dict[str, Any]] = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}

    def slots(self, shape: list[int]) -> dict[str, tuple[list[int], float]]:
        powers = {f"{beta}_pow_acc": ([1], self._settings[beta]) for beta in ("beta1", "beta2")}
        return {"moment1": (shape, 0), "moment2": (shape, 0), **powers}

    def change(self, gradient: Tensor, rate: Any, *slots: Tensor, **settings: Any) -> Tensor:
        mean, square, power1, power2 = slots
        _update_average(mean, gradient, settings["beta1"])
        _update_average(square, gradient.square(), settings["beta2"])
        rate *= (1 - power2.item()) ** 0.5 / (1 - power1.item())
        power1.scale_(settings["beta1"])
        power2.scale_(settings["beta2"])
        return mean / square.sqrt().scale_(1 / rate, settings["epsilon"] / rate) if rate else 0 * mean


class RMSProp(Optimizer):
    settings: ClassVar[dict[str, Any]] = {"rho": 0.95, "epsilon": 1e-6, "momentum": 0.0, "centered": False}

    def slots(self, shape: list[int]) -> dict[str, tuple[list[int], float]]:
        return dict.fromkeys(["momentum", "mean_square", "mean_grad"], (shape, 0))

    def change(self, gradient: Tensor, rate: Any, *slots: Tensor, **settings: Any) -> Tensor:
        velocity, square, mean = slots
        _update_average(square, gradient.square(), settings["rho"])
        if settings["centered"]:
            _update_average(mean, gradient, settings["rho"])
        spread = (square - mean.square() + settings["epsilon"]).sqrt()
        return velocity.scale_(settings["momentum"]).add_(rate * gradient / spread)


class Adagrad(Optimizer):
    settings: ClassVar[dict[str, Any]] = {"epsilon": 1e-6}

    def slots(self, shape: list[int]) -> dict[str, tuple[list[int], float]]:
        return {"moment": (shape, 0)}

    def change(self, gradient: Tensor, rate: Any, *slots: Tensor, **settings: Any) -> Tensor:
        return rate * gradient / (slots[0].add_(gradient.square()).sqrt() + settings["epsilon"])


def clip_by_global_norm(clip_norm: float) -> Clip:
    def clip(gradients: list[Tensor]) -> list[Tensor]:
        norm = paddle.add_n([each.square().sum() for each in gradients]).sqrt()
        return [each * (clip_norm / norm.clip(min=clip_norm)) for each in gradients]

    return clip


def clip_by_value(max: float, min: float | None = None) -> Clip:
    return lambda gradients: [each.clip(-max if min is None else min, max) for each in gradients]


def set_gradient_clip(clip: Clip) -> None:
    current.main.clip = clip


_KINDS = {"SGD": Optimizer, "Momentum": Momentum, "Adam": Adam, "RMSProp": RMSProp, "Adagrad": Adagrad}
OPTIMIZERS = {name + ending: kind for name, kind in _KINDS.items() for ending in ("", "Optimizer")}
CLIPS = {
    "GradientClipByGlobalNorm": clip_by_global_norm,
    "GradientClipByNorm": lambda clip_norm: lambda all_: [clip_by_norm(each, clip_norm) for each in all_],
    "GradientClipByValue": clip_by_value,
    "set_gradient_clip": set_gradient_clip,
}
_DECAYS = {
    "L1Decay": lambda regularization_coeff=0.0: lambda weight: regularization_coeff * weight.sign(),
    "L2Decay": lambda regularization_coeff=0.0: lambda weight: regularization_coeff * weight,
}
REGULARIZERS = {name + ending: make for name, make in _DECAYS.items() for ending in ("", "Regularizer")}
