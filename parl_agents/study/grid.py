"""From `--vary NAME=A,B` and `NAME=LOW..HIGH` to the options of each run."""

import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from parl_agents.algorithms import config_class
from parl_agents.api.sources import KEYWORDS, Options, typed_value
from parl_agents.envs.arguments import as_words
from parl_agents.errors import InputError
from parl_agents.storage import settings_file

MAX_RUNS = 1000
_RANGE = re.compile(r"\s*([-+\d][\d_.eE+-]*?)\s*\.\.\s*([-+.\d][\d_.eE+-]*)\s*")


class Range(NamedTuple):
    low: Any
    high: Any

    @property
    def is_logarithmic(self) -> bool:
        return bool(0 < 10 * self.low <= self.high)


Varied = dict[str, list[Any] | Range]  # an environment's argument is named env_args.KEY


def parse_varied(words: Sequence[str], algo: str) -> Varied:
    texts: dict[str, str] = {}
    for word in words:
        key, _, text = word.partition("=")
        group, dot, argument = key.partition(".")
        name = settings_file.keyword(group) + dot + argument.replace("-", "_")
        if not text.strip():
            raise InputError(f"--vary takes NAME=A,B, such as lr=0.01,0.001; got {word!r}")
        if name in texts:
            raise InputError(f"--vary names {name} twice; give all its values at once, as {name}=A,B")
        texts[name] = text
    algos: Any = _values("algo", texts["algo"], algo) if "algo" in texts else [algo]
    for each in algos:  # all of them must have every setting
        varied = {name: _values(name, text, each) for name, text in texts.items()}
    return varied


def grid(varied: Varied, seeds: Sequence[int]) -> list[Options]:
    """Every combination. Seeds change slowest, so a sweep that is cut short has tried all the settings."""
    if ranges := [name for name, values in varied.items() if isinstance(values, Range)]:
        raise InputError(f"--vary gives {ranges[0]} a range; add --trials N to search it, or list its values")
    axes = {"seed": seeds, **varied}
    check_size(math.prod(map(len, axes.values())))
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    ((name, sharers),) = Counter(folder_name(values).lower() for values in combinations).most_common(1)
    if sharers > 1:  # on Windows and macOS, folder names ignore case
        raise InputError(f"two values of --vary would share the folder {name}; give each a sweep of its own")
    return combinations


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"this sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}; give fewer values or seeds, or "
            "search with --trials"
        )


def with_values(base: Options, values: Options) -> Options:
    options = dict(base)
    for name, value in values.items():
        group, dot, argument = name.partition(".")
        options[group] = {**options.get(group, {}), argument: value} if dot else value
    return options


def in_words(values: Options) -> str:
    return " ".join(as_words(values))


def folder_name(values: Options) -> str:
    """A run's folder, such as lr=0.01,hidden=64x64,seed=2. A hash is added if the name could be ambiguous."""
    shown = {name: "x".join(map(str, v)) if isinstance(v, list) else v for name, v in values.items()}
    seed = shown.pop("seed")
    text = ",".join(f"{name}={value}" for name, value in shown.items())
    safe = re.sub(r"[^\w=,.+-]+", "-", text)[:80]
    if safe != text or any(isinstance(v, str) and not v[:1].isalpha() for v in values.values()):
        safe += f"-{zlib.crc32(repr([v for name, v in values.items() if name != 'seed']).encode()):08x}"
    return f"{safe},seed={seed}".lstrip(",")


def _values(name: str, text: str, algo: str) -> list[Any] | Range:
    known: dict[str, Mapping[str, Any]] = {**config_class(algo).settings(), **KEYWORDS}
    del known["output"]
    group, dot, argument = name.partition(".")
    is_argument = bool(dot) and group in ("env_args", "eval_env_args") and argument.isidentifier()
    span = _RANGE.fullmatch(text)
    listed: Any = settings_file.parse(f"[{', '.join(span.groups()) if span else text}]", f"--vary {name}")
    if is_argument:
        values = settings_file.plain_value(listed)
    else:
        values = [typed_value(name, node, known, algo) for node in listed.value]
    if span:
        if not all(type(value) in (int, float) for value in values) or values[0] >= values[1]:
            raise InputError(f"--vary {name}={text} must go from a lower number to a higher one")
        return Range(*values)
    if not values or (None in values and not is_argument and not known[name]["optional"]):
        raise InputError(f"--vary {name}={text} lacks a value; give them as {name}=A,B")
    if len(set(map(repr, values))) < len(values):
        raise InputError(f"--vary {name} has a value twice; a list goes in brackets, as hidden=[64,64],[256]")
    return values
