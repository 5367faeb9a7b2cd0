"""The settings that every algorithm has, and the one check of a setting's value. Each is also a flag."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, MISSING, Field, dataclass, field, fields
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

from parl_agents.errors import InputError

MAX_WIDTH = 8192
MAX_EPISODES = 1_000_000  # in one evaluation
MAX_REPEATS = 1_000_000  # updates or passes in one round of learning
MAX_STEPS_AT_ONCE = 100_000_000  # in one batch or rollout
# Keywords and flags of `train` itself, which no setting can share.
TAKEN = {"algo", "preset", "model", "output", "resume", "device", "actors", "ray_address", "callbacks"}
TAKEN |= {"quiet", "json", "help", "config"}


class Rule(NamedTuple):
    """What a setting may be: its type, that in words for the error, and a test of the value."""

    kind: type  # of the value, or of each item of a tuple
    wanted: str
    holds: Callable[[Any], bool] = lambda value: True

    def check(self, label: str, value: Any) -> Any:
        """`value` as a plain Python value of the rule's kind."""
        wider = {int: Integral, float: Real}.get(self.kind, self.kind)
        fits = isinstance(value, wider) and isinstance(value, bool) == (self.kind is bool)
        if not (fits and (self.kind is not float or math.isfinite(value)) and self.holds(value)):  # type: ignore[arg-type]
            raise InputError(f"{label} must be {self.wanted}, not {value!r}")
        return self.kind(value)


def up_to(most: int) -> Rule:
    return Rule(int, f"a whole number from 1 to {most}", lambda value: 1 <= value <= most)


def one_of(*choices: str) -> Rule:
    return Rule(str, " or ".join(choices), lambda value: value in choices)


COUNT = Rule(int, "a whole number of at least 1", lambda value: value >= 1)
NATURAL = Rule(int, "a whole number of at least 0", lambda value: value >= 0)
NUMBER = Rule(float, "a finite number")
POSITIVE = Rule(float, "a finite number above 0", lambda value: value > 0)
BUDGETS = ("episodes", "steps", "minutes")
MINUTES = Rule(float, "minutes, above 0 and at most a million", lambda value: 0 < value <= 1e6)
SECONDS = Rule(float, "seconds, above 0 and at most a million", lambda value: 0 < value <= 1e6)
NON_NEGATIVE = Rule(float, "a finite number of at least 0", lambda value: value >= 0)
FRACTION = Rule(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = Rule(float, "at least 0 and below 1", lambda value: 0 <= value < 1)
SWITCH = Rule(bool, "true or false")
TEXT = Rule(str, "text")
ARGUMENTS = Rule(dict, "a dict with text for keys", lambda value: all(isinstance(key, str) for key in value))
DISCOUNT = Rule(float, "above 0 and at most 1", lambda value: 0 < value <= 1)
SEED = Rule(int, "a whole number from 0 to 4294967295", lambda value: 0 <= value < 2**32)
WIDTH = Rule(int, f"whole numbers from 1 to {MAX_WIDTH}", lambda value: 1 <= value <= MAX_WIDTH)
NUM_ENVS = up_to(65536)
PROCESSES = up_to(4096)
WORKERS = Rule(int, "a whole number from 0 to 256", lambda value: 0 <= value <= 256)
SCORE = Rule(
    str,
    "return, max_reward or info/KEY",
    lambda value: bool(re.fullmatch("return|max_reward|info/.+", value)),
)
_PLAIN_RULES = {bool: SWITCH, int: Rule(int, "a whole number"), float: NUMBER, str: TEXT}


def setting(
    default: Any,
    rule: Rule,
    help: str,
    *,
    resumable: bool = False,
    most: int | None = None,
    before: Any = MISSING,
    shapes: bool = False,
    repeatable: bool = False,
) -> Any:
    """A checked field. A `resumable` one may be changed on resume, as it does not alter what is learned.

    Training refuses a value above `most`; a run that was stored with one still opens. A run that was stored
    without the setting gets `before`, or else the default. One that `shapes` the network or its input
    cannot change when a run starts from another's weights. A `repeatable` one is a tuple only if given twice.
    """
    about = {"rule": rule, "help": help, "resumable": resumable, "most": most, "before": before}
    about |= {"many": isinstance(default, tuple), "optional": default is None, "shapes": shapes}
    about["repeatable"] = repeatable
    return field(default=default, metadata=about)


def policies_setting() -> Any:
    about = "with several agents: shared by those with the same spaces, or separate for each"
    return setting("shared", one_of("shared", "separate"), about, shapes=True)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-").replace("env-args", "env-arg")


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(text) from None
    if not number.is_finite() or number.adjusted() > 30 or number != number.to_integral_value():
        raise ValueError(text)
    return int(number)


def checked(name: str, value: Any, rule: Rule) -> Any:
    """The value of a flag or its keyword. A count may be written as 1e6."""
    is_count = rule.kind is int and isinstance(value, float) and value.is_integer()
    return rule.check(flag(name), int(value) if is_count else value)


@dataclass
class RunConfig:
    """An algorithm's Config adds fields, and changes a default by assigning the field again."""

    unit: ClassVar[str] = "steps"  # what eval_every and log_every count
    plays_several_agents: ClassVar[bool] = False

    env: str | None = setting(None, TEXT, "a Gymnasium id, or module:Id for your own", resumable=True)
    wrap: tuple[str, ...] = setting(
        (), TEXT, "a wrapper, as NAME[:ARG] or module:Name[:ARG]; repeat the flag for more"
    )
    max_episode_steps: int | None = setting(
        None, COUNT, "cut episodes here (default: the environment's limit; if they never end, 10,000)"
    )
    seed: int = setting(0, SEED, "the seed of the weights, the exploration and the environments")
    episodes: int | None = setting(None, COUNT, "the run's total budget in episodes", resumable=True)
    steps: int | None = setting(
        None, COUNT, "the run's total budget in steps (updates, for bc, diffusion and iql)", resumable=True
    )
    early_stop: bool = setting(True, SWITCH, "stop once the target score is reached", resumable=True)
    target: float | None = setting(
        None, NUMBER, "the score that counts as solved (default: the reward threshold)", resumable=True
    )
    score: str = setting(
        "return", SCORE, "what an episode scores: return, max_reward, or info/KEY from its last info"
    )
    lr: float = setting(1e-3, POSITIVE, "the learning rate")
    hidden: tuple[int, ...] = setting(
        (64, 64), WIDTH, "the widths of the hidden layers, such as 64,64", shapes=True
    )
    eval_every: int | None = setting(
        10_000,
        COUNT,
        "steps (episodes, for pg) between greedy evaluations; ppo, dqn, sac and td3 let the gap grow",
        resumable=True,
    )
    eval_episodes: int = setting(10, COUNT, "episodes in each evaluation", resumable=True, most=MAX_EPISODES)
    log_every: int = setting(1, COUNT, "steps (episodes, for pg) between rows of metrics.csv", resumable=True)
    verbose: bool = setting(False, SWITCH, "print every row of the log, not only evaluations", resumable=True)
    tensorboard: bool = setting(False, SWITCH, "also write TensorBoard event files", resumable=True)
    visualdl: bool = setting(False, SWITCH, "also write the log for VisualDL", resumable=True)
    threads: int = setting(
        1, PROCESSES, "CPU threads for each matrix product; for more than two cores", resumable=True
    )
    _: KW_ONLY
    minutes: float | None = setting(
        None, MINUTES, "the run's total budget in time; with --steps, whichever ends first", resumable=True
    )
    env_args: Mapping[str, Any] | None = setting(
        None,
        ARGUMENTS,
        "an argument of the environment's constructor; repeat the flag for more",
        resumable=True,
    )
    eval_env: str | None = setting(None, TEXT, "evaluate on this environment instead", resumable=True)
    eval_env_args: Mapping[str, Any] | None = setting(
        None, ARGUMENTS, "an argument for evaluation alone, such as held-out data", resumable=True
    )
    workers: int = setting(0, WORKERS, "step the environments in N subprocesses", resumable=True)
    single_env: bool = setting(False, SWITCH, "for a simulator that can exist only once")
    mask: bool | None = setting(
        None, SWITCH, "play only the actions that the environment allows (default: if it offers a mask)"
    )
    max_env_errors: int = setting(
        0,
        NATURAL,
        "this many failures of the environment cost an episode each, and not the run",
        resumable=True,
    )
    step_timeout: float | None = setting(
        None, SECONDS, "seconds after which a step or reset counts as a failure", resumable=True
    )
    init: str | None = setting(None, TEXT, "start from the weights and statistics of this run or checkpoint")
    save_every: int | None = setting(
        None, COUNT, "keep a numbered policy after every N steps (episodes, for pg)", resumable=True
    )

    def __post_init__(self) -> None:
        for name, about in self.settings().items():
            value = getattr(self, name)
            if about["repeatable"] and isinstance(value, list | tuple) and len(value) < 2:
                value = value[0] if value else None
                setattr(self, name, value)
            if about["many"] or (about["repeatable"] and isinstance(value, list | tuple)):
                items = value if isinstance(value, list | tuple) else [value]
                setattr(self, name, tuple(checked(name, item, about["rule"]) for item in items))
            elif value is not None or not (about["optional"] or getattr(type(self), name) is None):
                setattr(self, name, checked(name, value, about["rule"]))
        if self.episodes and self.steps:
            raise InputError("give the budget as --episodes or as --steps, not both")

    @property
    def budget(self) -> tuple[str, int]:
        """What the budget counts, and how many. Of two budgets, the one that is not time."""
        if self.minutes and not (self.episodes or self.steps):
            return "seconds", math.ceil(60 * self.minutes)
        return ("episodes", self.episodes) if self.episodes else ("steps", self.steps or 0)

    def is_spent(self, totals: Mapping[str, Any]) -> bool:
        """Whether a run with these episodes, steps and seconds has reached a budget."""
        return spent_share({name: getattr(self, name) for name in BUDGETS}, totals) >= 1

    @classmethod
    def for_start(cls, start: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that suit the checkpoint of another algorithm, if this one can start from that."""
        raise InputError(
            f"--init names a policy of {start['algo']}, whose networks this algorithm has no place for; "
            "leave out --algo. Only ppo starts from another algorithm, which is bc"
        )

    def check_limits(self, names: Iterable[str]) -> None:
        """Refuse those of the named settings that are too large to train with."""
        for name in names:
            most, value = self.settings()[name]["most"], getattr(self, name)
            if most is not None and value is not None and value > most:
                raise InputError(f"{flag(name)} must be at most {most:,}, not {value:,}")

    @classmethod
    def settings(cls) -> dict[str, Mapping[str, Any]]:
        """Each field's rule and help. A field that no class declared with `setting` goes by its type."""
        ancestors = [base for base in cls.__mro__ if issubclass(base, RunConfig)]
        declared = {
            item.name: item.metadata for base in ancestors[::-1] for item in fields(base) if item.metadata
        }
        found = {item.name: declared.get(item.name) or _inferred(item) for item in fields(cls)}
        return {name: about for name, about in found.items() if about}


@dataclass
class OnlineConfig(RunConfig):
    """The base of the Config of an algorithm that learns by playing. Each field is a flag."""

    scales_values: ClassVar[bool] = False  # whether it normalises its values itself, in place of the rewards

    env: str | None = "CartPole-v1"
    num_envs: int = setting(1, NUM_ENVS, "copies of the environment, stepped together")
    gamma: float = setting(0.99, DISCOUNT, "the discount")
    _: KW_ONLY
    auto_scale: bool = setting(
        True, SWITCH, "bring observations, actions and rewards to unit scale", before=False
    )

    def for_agents(self, roster: Any) -> dict[str, Any]:
        """The settings that suit a team or a game, given its `Roster`."""
        return {}

    def for_num_envs(self, size: int) -> dict[str, Any]:
        """The settings that suit this many environments, where they are for another number."""
        if self.unit != "episodes":
            return {"num_envs": size}
        if size <= self.num_envs:  # whole episodes can be played one after another
            return {}
        growth = size // self.num_envs
        return {"num_envs": size} | ({"episodes": self.episodes * growth} if self.episodes else {})


@dataclass
class AutoConfig(OnlineConfig):
    """What may be set under --algo auto. Whichever algorithm it chooses gets the settings that are given."""

    plays_several_agents: ClassVar[bool] = True

    steps: int | None = 300_000
    eval_every: int | None = None
    log_every: int = 1000
    policies: str = policies_setting()


@dataclass
class ReplayConfig(OnlineConfig):
    """For algorithms that learn from replay. Steps count all environments together."""

    batch_size: int = setting(64, COUNT, "steps in each update", most=MAX_STEPS_AT_ONCE)
    max_grad_norm: float = setting(10.0, POSITIVE, "the limit on the norm of all gradients together")
    buffer_size: int = setting(100_000, COUNT, "transitions kept for replay")
    learning_starts: int = setting(1000, NATURAL, "steps of random play before the first update")
    train_every: int = setting(16, COUNT, "steps between rounds of learning", most=MAX_STEPS_AT_ONCE)
    gradient_steps: int = setting(8, COUNT, "updates in each round", most=MAX_REPEATS)
    hindsight: int = setting(
        0,
        NATURAL,
        "copies of each step with a goal that was reached later (default: 4, given goals)",
        most=100,
    )

    def for_goals(self) -> dict[str, Any]:
        """The settings that suit a goal-conditioned environment."""
        # The later actions of a longer return pursued another goal, and each step has more to teach.
        return {
            "hindsight": 4,
            "n_step": 1,
            "gradient_steps": max(self.gradient_steps, self.train_every // 2),
        }


@dataclass
class ControlConfig(ReplayConfig):
    """For those with continuous actions, a pair of critics and targets that follow slowly."""

    env: str | None = "Pendulum-v1"
    steps: int | None = 100_000
    num_envs: int = 8
    lr: float = 2e-3
    hidden: tuple[int, ...] = (128, 128)
    eval_every: int | None = None
    log_every: int = 1000
    batch_size: int = 128
    max_grad_norm: float = 1000.0
    buffer_size: int = 1_000_000
    gradient_steps: int = 4
    n_step: int = setting(3, COUNT, "rewards summed before bootstrapping", most=10_000)
    tau: float = setting(0.02, DISCOUNT, "how far the targets move towards the networks in each update")
    persistence: float = setting(0.0, BELOW_ONE, "the correlation of exploration noise from step to step")


def spent_share(settings: Mapping[str, Any], totals: Mapping[str, Any]) -> float:
    """Of the budget that is nearest its end. `totals` holds episodes, steps and seconds."""
    counts = {"episodes": totals["episodes"], "steps": totals["steps"], "minutes": totals["seconds"] / 60}
    return float(max(counts[name] / settings[name] for name in BUDGETS if settings.get(name)))


def check_names_are_free(kind: type[RunConfig], algorithm: str) -> None:
    if clashes := sorted(TAKEN & kind.settings().keys()):
        raise InputError(f"{algorithm} has a setting {clashes[0]}, but train has that flag itself; rename it")


def _inferred(item: Field[Any]) -> Mapping[str, Any]:
    annotation = item.type.__name__ if isinstance(item.type, type) else str(item.type)
    kinds = [kind for kind in _PLAIN_RULES if kind.__name__ in re.findall(r"\w+", annotation)]
    is_list = isinstance(item.default, tuple)
    if len(kinds) != 1 or item.default is MISSING or (is_list != ("tuple" in annotation.lower())):
        return {}
    return setting(item.default, _PLAIN_RULES[kinds[0]], "").metadata
