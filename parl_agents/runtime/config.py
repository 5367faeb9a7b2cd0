"""The settings that every algorithm has. Each field is also a command-line flag."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

from parl_agents.errors import InputError

MAX_WIDTH = 8192


class Rule(NamedTuple):
    kind: type  # of the value, or of each item of a tuple
    wanted: str
    holds: Callable[[Any], bool] = lambda value: True


COUNT = Rule(int, "a whole number of at least 1", lambda value: value >= 1)
NATURAL = Rule(int, "a whole number of at least 0", lambda value: value >= 0)
NUMBER = Rule(float, "a finite number")
POSITIVE = Rule(float, "a finite number above 0", lambda value: value > 0)
NON_NEGATIVE = Rule(float, "a finite number of at least 0", lambda value: value >= 0)
FRACTION = Rule(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = Rule(float, "at least 0 and below 1", lambda value: 0 <= value < 1)
SWITCH = Rule(bool, "true or false")
TEXT = Rule(str, "text")
DISCOUNT = Rule(float, "above 0 and at most 1", lambda value: 0 < value <= 1)
SEED = Rule(int, "a whole number from 0 to 4294967295", lambda value: 0 <= value < 2**32)
WIDTH = Rule(int, f"whole numbers from 1 to {MAX_WIDTH}", lambda value: 1 <= value <= MAX_WIDTH)
LANES = Rule(int, "a whole number from 1 to 4096", lambda value: 1 <= value <= 4096)


def one_of(*choices: str) -> Rule:
    return Rule(str, " or ".join(choices), lambda value: value in choices)


def setting(default: Any, rule: Rule, help: str, *, resumable: bool = False) -> Any:
    """A checked field. A `resumable` one may be changed on resume, as it does not alter what is learned."""
    many = isinstance(default, tuple)
    metadata = {"rule": rule, "help": help, "resumable": resumable, "many": many, "optional": default is None}
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, value: Any, rule: Rule) -> Any:
    """`value` as a plain Python value of the rule's kind."""
    wider = {int: Integral, float: Real}.get(rule.kind, rule.kind)
    fits = isinstance(value, wider) and isinstance(value, bool) == (rule.kind is bool)
    if not (fits and (rule.kind is not float or math.isfinite(value)) and rule.holds(value)):  # type: ignore[arg-type]
        raise InputError(f"{flag(name)} must be {rule.wanted}, not {value!r}")
    return rule.kind(value)


@dataclass
class RunConfig:
    """An algorithm's Config adds fields, and changes a default by assigning the field again."""

    unit: ClassVar[str] = "steps"  # what eval_every and log_every count

    env: str | None = setting(None, TEXT, "a Gymnasium id, or module:Id for your own", resumable=True)
    wrap: tuple[str, ...] = setting((), TEXT, "a wrapper, as NAME[:ARG]; repeat the flag for more")
    max_episode_steps: int | None = setting(
        None, COUNT, "cut episodes here (default: the environment's limit, or else 10,000)"
    )
    seed: int = setting(0, SEED, "the seed of the weights, the exploration and the environments")
    episodes: int | None = setting(None, COUNT, "the run's total budget in episodes", resumable=True)
    steps: int | None = setting(
        None, COUNT, "the run's total budget in steps (updates, for bc and diffusion)", resumable=True
    )
    early_stop: bool = setting(True, SWITCH, "stop once the target score is reached", resumable=True)
    target: float | None = setting(
        None, NUMBER, "the score that counts as solved (default: the reward threshold)", resumable=True
    )
    score: str = setting(
        "return", one_of("return", "max_reward"), "what an episode scores: return or max_reward"
    )
    lr: float = setting(1e-3, POSITIVE, "the learning rate")
    hidden: tuple[int, ...] = setting((64, 64), WIDTH, "the widths of the hidden layers, such as 64,64")
    eval_every: int = setting(
        10_000, COUNT, "steps (episodes, for pg) between greedy evaluations", resumable=True
    )
    eval_episodes: int = setting(10, COUNT, "episodes in each evaluation", resumable=True)
    log_every: int = setting(1, COUNT, "steps (episodes, for pg) between rows of metrics.csv", resumable=True)
    verbose: bool = setting(False, SWITCH, "print every row of the log, not only evaluations", resumable=True)
    tensorboard: bool = setting(False, SWITCH, "also write TensorBoard event files", resumable=True)
    threads: int = setting(1, LANES, "CPU threads for matrix products; wide networks gain", resumable=True)

    def __post_init__(self) -> None:
        for name, about in self.settings().items():
            value = getattr(self, name)
            if about["many"]:
                items = value if isinstance(value, list | tuple) else [value]
                setattr(self, name, tuple(checked(name, item, about["rule"]) for item in items))
            elif value is not None or not about["optional"]:
                setattr(self, name, checked(name, value, about["rule"]))
        if self.episodes and self.steps:
            raise InputError("give the budget as --episodes or as --steps, not both")

    @classmethod
    def settings(cls) -> dict[str, Mapping[str, Any]]:
        """Each field's rule and help, from the class that first declared it."""
        ancestors = [base for base in cls.__mro__ if issubclass(base, RunConfig)]
        return {
            item.name: item.metadata for base in ancestors[::-1] for item in fields(base) if item.metadata
        }


@dataclass
class OnlineConfig(RunConfig):
    """For algorithms that learn by playing."""

    env: str | None = "CartPole-v1"
    num_envs: int = setting(1, LANES, "copies of the environment, stepped together")
    gamma: float = setting(0.99, DISCOUNT, "the discount")
