"""The settings that algorithms share, and how a setting's value is checked. Each setting is also a flag."""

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
BUDGETS = ("episodes", "steps", "minutes")
# Keywords and flags of `train` itself, which no setting can share.
TAKEN = {"algo", "preset", "model", "output", "resume", "device", "actors", "ray_address", "callbacks"}
TAKEN |= {"quiet", "json", "help", "config"}


class Rule(NamedTuple):
    """The values that a setting accepts.

    Attributes:
        kind: The type of the value, or of each item if the setting is a tuple.
        wanted: The accepted values in words. It completes the error message "--flag must be ...".
        holds: A function that returns whether a value of that type is accepted.
    """

    kind: type  # of the value, or of each item of a tuple
    wanted: str
    holds: Callable[[Any], bool] = lambda value: True

    def check(self, label: str, value: Any) -> Any:
        """Return `value` as a plain Python value of the rule's type, or raise an error that names `label`."""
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
"""The rule for a whole number of at least 1."""
NATURAL = Rule(int, "a whole number of at least 0", lambda value: value >= 0)
"""The rule for a whole number of at least 0."""
NUMBER = Rule(float, "a finite number")
"""The rule for any finite number."""
POSITIVE = Rule(float, "a finite number above 0", lambda value: value > 0)
"""The rule for a finite number above 0."""
MINUTES = Rule(float, "minutes, above 0 and at most a million", lambda value: 0 < value <= 1e6)
SECONDS = Rule(float, "seconds, above 0 and at most a million", lambda value: 0 < value <= 1e6)
NON_NEGATIVE = Rule(float, "a finite number of at least 0", lambda value: value >= 0)
"""The rule for a finite number of at least 0."""
FRACTION = Rule(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
"""The rule for a number from 0 to 1, both included."""
BELOW_ONE = Rule(float, "at least 0 and below 1", lambda value: 0 <= value < 1)
"""The rule for a number that is at least 0 and below 1."""
SWITCH = Rule(bool, "true or false")
"""The rule for True or False. Its flags are `--NAME` and `--no-NAME`."""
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
    """Declare a field of a Config. It becomes a checked keyword of `train`, and a flag.

    ```python
    @dataclass
    class Config(OnlineConfig):
        entropy_coef: float = setting(0.01, NON_NEGATIVE, "the weight of the entropy bonus")
    ```

    Args:
        default: The default value. A tuple makes the setting a list of values, and None makes it optional.
        rule: The values that are accepted, such as `COUNT` or `POSITIVE`.
        help: The text that `--help` shows.
        resumable: Whether a resumed run may change the value.
        most: The largest value that training accepts. A run that was stored with a larger one still opens.
        before: The value for runs that were stored before the setting existed. If omitted, `default`.
        shapes: Whether the setting shapes the network or its input. If so, it cannot change when a run
            starts from another run's weights.
        repeatable: Whether the flag may be repeated. The value is a tuple only if there are two or more.
    """
    about = {
        "rule": rule,
        "help": help,
        "resumable": resumable,
        "most": most,
        "before": before,
        "many": isinstance(default, tuple),
        "optional": default is None,
        "shapes": shapes,
        "repeatable": repeatable,
    }
    return field(default=default, metadata=about)


def policies_setting() -> Any:
    about = "with several agents: shared (one policy for agents with the same spaces) or separate (one each)"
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
    """Check the value of a flag or keyword against its rule. A whole number may be a float, such as 1e6."""
    is_count = rule.kind is int and isinstance(value, float) and value.is_integer()
    return rule.check(flag(name), int(value) if is_count else value)


@dataclass
class RunConfig:
    """The settings of every run. A subclass adds fields, and changes a default by declaring it again."""

    unit: ClassVar[str] = "steps"  # what eval_every and log_every count
    plays_several_agents: ClassVar[bool] = False

    env: str | None = setting(None, TEXT, "a Gymnasium id, or module:Id for your own", resumable=True)
    wrap: tuple[str, ...] = setting(
        (), TEXT, "a wrapper, as NAME[:ARG] or module:Name[:ARG]; repeat the flag for more"
    )
    max_episode_steps: int | None = setting(
        None,
        COUNT,
        "truncate episodes at N steps (default: the environment's limit; if they never end, 10,000)",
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
        "return", SCORE, "score episodes by return, max_reward, or info/KEY (a number in the last info)"
    )
    lr: float = setting(1e-3, POSITIVE, "the learning rate")
    hidden: tuple[int, ...] = setting(
        (64, 64), WIDTH, "the widths of the hidden layers, such as 64,64", shapes=True
    )
    eval_every: int | None = setting(
        10_000,
        COUNT,
        "steps (episodes, for pg) between evaluations; if unset, the interval grows with training",
        resumable=True,
    )
    eval_episodes: int = setting(10, COUNT, "episodes in each evaluation", resumable=True, most=MAX_EPISODES)
    log_every: int = setting(1, COUNT, "steps (episodes, for pg) between rows of metrics.csv", resumable=True)
    verbose: bool = setting(False, SWITCH, "print every row of the log, not only evaluations", resumable=True)
    tensorboard: bool = setting(False, SWITCH, "also write TensorBoard event files", resumable=True)
    visualdl: bool = setting(False, SWITCH, "also write the log for VisualDL", resumable=True)
    threads: int = setting(
        1, PROCESSES, "CPU threads for each matrix product; try more with over two cores", resumable=True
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
        None, ARGUMENTS, "like --env-arg, for the evaluation environment only", resumable=True
    )
    workers: int = setting(0, WORKERS, "step the environments in N subprocesses", resumable=True)
    single_env: bool = setting(
        False, SWITCH, "use one instance for training and evaluation, if the simulator can exist only once"
    )
    mask: bool | None = setting(
        None, SWITCH, "keep to the environment's action mask (default: if it has one)"
    )
    max_env_errors: int = setting(
        0,
        NATURAL,
        "survive up to N failures of the environment; each loses one episode",
        resumable=True,
    )
    step_timeout: float | None = setting(
        None, SECONDS, "seconds after which a step or reset counts as a failure", resumable=True
    )
    init: str | None = setting(None, TEXT, "start from the weights and statistics of this run or checkpoint")
    save_every: int | None = setting(
        None, COUNT, "save a numbered checkpoint every N steps (episodes, for pg)", resumable=True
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
        """The budget's unit and amount. A budget in steps or episodes comes before one in time."""
        if self.minutes and not (self.episodes or self.steps):
            return "seconds", math.ceil(60 * self.minutes)
        return ("episodes", self.episodes) if self.episodes else ("steps", self.steps or 0)

    def is_spent(self, totals: Mapping[str, Any]) -> bool:
        """Whether a run with these episodes, steps and seconds has reached a budget."""
        return spent_share({name: getattr(self, name) for name in BUDGETS}, totals) >= 1

    @classmethod
    def for_start(cls, start: Mapping[str, Any]) -> dict[str, Any]:
        """The settings for starting from another algorithm's checkpoint. By default, that is refused."""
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
        """Each setting's metadata, by name. A field declared without `setting` gets a rule from its type."""
        ancestors = [base for base in cls.__mro__ if issubclass(base, RunConfig)]
        declared = {
            item.name: item.metadata for base in ancestors[::-1] for item in fields(base) if item.metadata
        }
        found = {item.name: declared.get(item.name) or _inferred(item) for item in fields(cls)}
        return {name: about for name, about in found.items() if about}


@dataclass
class OnlineConfig(RunConfig):
    """The base class for the Config of an algorithm that learns by interacting with an environment.

    Derive a dataclass from it, and declare more fields with `setting`. Each field is a flag, and a keyword of
    `train`. It also has the fields that every algorithm shares, such as `steps`, `lr`, `hidden` and `seed`,
    which `train` explains.

    Attributes:
        env: The name of the environment.
        num_envs: The number of environments that are stepped together.
        gamma: The discount factor.
        auto_scale: Whether observations, actions and rewards are normalised.
    """

    scales_values: ClassVar[bool] = False  # whether it normalises value targets in place of rewards

    env: str | None = "CartPole-v1"
    num_envs: int = setting(1, NUM_ENVS, "copies of the environment, stepped together")
    gamma: float = setting(0.99, DISCOUNT, "the discount")
    _: KW_ONLY
    auto_scale: bool = setting(True, SWITCH, "normalise observations, actions and rewards", before=False)

    def for_agents(self, roster: Any) -> dict[str, Any]:
        """The settings that suit a team or a game, given its `Roster`."""
        return {}

    def for_num_envs(self, size: int) -> dict[str, Any]:
        """The settings to change when there are `size` environments in place of `num_envs`."""
        if self.unit != "episodes":
            return {"num_envs": size}
        if size <= self.num_envs:  # whole episodes can be played one after another
            return {}
        changes = {"num_envs": size}
        if self.episodes:  # each update takes more episodes, so the budget grows too
            changes["episodes"] = self.episodes * (size // self.num_envs)
        return changes


@dataclass
class AutoConfig(OnlineConfig):
    """The settings that --algo auto accepts. Those that the user gives go to the chosen algorithm."""

    plays_several_agents: ClassVar[bool] = True

    steps: int | None = 300_000
    eval_every: int | None = None
    log_every: int = 1000
    policies: str = policies_setting()


@dataclass
class ReplayConfig(OnlineConfig):
    """For algorithms that learn from replay. Steps count all environments together."""

    batch_size: int = setting(64, COUNT, "transitions in each minibatch", most=MAX_STEPS_AT_ONCE)
    max_grad_norm: float = setting(10.0, POSITIVE, "clip the global norm of the gradients to this")
    buffer_size: int = setting(100_000, COUNT, "transitions kept for replay")
    learning_starts: int = setting(1000, NATURAL, "steps of random actions before the first update")
    train_every: int = setting(16, COUNT, "steps between rounds of updates", most=MAX_STEPS_AT_ONCE)
    gradient_steps: int = setting(8, COUNT, "updates in each round", most=MAX_REPEATS)
    hindsight: int = setting(
        0,
        NATURAL,
        "hindsight replay: relabelled goals for each transition; 4 is used if the environment has goals",
        most=100,
    )

    def for_goals(self) -> dict[str, Any]:
        """The settings that suit a goal-conditioned environment."""
        # An n-step return would include actions that pursued another goal.
        # Relabelling gives more data for each step, which is worth more updates.
        return {
            "hindsight": 4,
            "n_step": 1,
            "gradient_steps": max(self.gradient_steps, self.train_every // 2),
        }


@dataclass
class ControlConfig(ReplayConfig):
    """For off-policy algorithms with continuous actions, twin critics and Polyak-averaged targets."""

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
    tau: float = setting(0.02, DISCOUNT, "the rate of the Polyak update of the target networks")
    persistence: float = setting(0.0, BELOW_ONE, "the correlation of exploration noise from step to step")


def spent_share(settings: Mapping[str, Any], totals: Mapping[str, Any]) -> float:
    """The used share of the budget that is nearest its end. `totals` holds episodes, steps and seconds."""
    counts = {"episodes": totals["episodes"], "steps": totals["steps"], "minutes": totals["seconds"] / 60}
    return float(max(counts[name] / settings[name] for name in BUDGETS if settings.get(name)))


def check_names_are_free(kind: type[RunConfig], algorithm: str) -> None:
    if clashes := sorted(TAKEN & kind.settings().keys()):
        raise InputError(f"{algorithm} has a setting {clashes[0]}, but train has that flag itself; rename it")


def _inferred(item: Field[Any]) -> Mapping[str, Any]:
    """The metadata of a plain field, from its annotation. It is empty if the field cannot be a flag."""
    annotation = item.type.__name__ if isinstance(item.type, type) else str(item.type)
    kinds = [kind for kind in _PLAIN_RULES if kind.__name__ in re.findall(r"\w+", annotation)]
    is_list = isinstance(item.default, tuple)
    if len(kinds) != 1 or item.default is MISSING or (is_list != ("tuple" in annotation.lower())):
        return {}
    return setting(item.default, _PLAIN_RULES[kinds[0]], "").metadata
