"""Random generators of every kind: their state, and private streams of the ones that a program shares."""

import pickle
import random
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Behind the functions of `np.random` and `random`. Neither has a public name for it.
GLOBAL_GENERATORS = (np.random.mtrand._rand, random._inst)  # type: ignore[attr-defined]
# Runs take their seeds from here up, so that `evaluate`, which counts from small ones, plays new episodes.
FIRST_RUN_SEED, SEED_LIMIT = 1_000_000, 2**31


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(FIRST_RUN_SEED, SEED_LIMIT, count).tolist()


def derived_seed(*origin: Any) -> int:
    """A new seed that depends on nothing but these plain values."""
    return FIRST_RUN_SEED + zlib.crc32(repr(origin).encode()) % (SEED_LIMIT - FIRST_RUN_SEED)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif "key" in state["state"]:  # NumPy reads a list ten times sooner than an array
        generator.set_state({**state, "state": {**state["state"], "key": state["state"]["key"].tolist()}})
    else:
        generator.set_state(state)


def reseed(generator: Any, seeds: np.random.Generator) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seeds.integers(2**63)).state
    else:
        generator.seed(int(seeds.integers(2**32)))


def fingerprint(state: Any) -> int:
    return zlib.crc32(
        np.ascontiguousarray(state).data if isinstance(state, np.ndarray) else pickle.dumps(state)
    )


def seed_globals(seed: int, generators: Sequence[Any] = GLOBAL_GENERATORS) -> None:
    seeds = np.random.default_rng([seed, len(GLOBAL_GENERATORS)])
    for generator in generators:
        reseed(generator, seeds)


class PrivateStreams:
    """Inside `with`, these shared generators continue streams of their own. Outside, nothing has moved."""

    def __init__(self, seed: int, generators: Sequence[Any] = GLOBAL_GENERATORS) -> None:
        self.generators, self.states = generators, list[Any]()
        self._seed: int | None = seed
        self._as_seeded: list[Any] = []
        self._was_used = False

    def seed(self, seed: int) -> None:
        self._was_used, self._seed = self.was_used(), seed

    def fingerprints(self) -> list[int]:
        return list(map(fingerprint, self.states))

    def was_used(self) -> bool:
        return self._was_used or self.fingerprints() != list(map(fingerprint, self._as_seeded))

    def __enter__(self) -> None:
        self._swap()
        if self._seed is not None:
            seed_globals(self._seed, self.generators)
            self._seed, self._as_seeded = None, list(map(state_of, self.generators))

    def __exit__(self, *details: Any) -> None:
        self._swap()

    def _swap(self) -> None:
        waiting, self.states = self.states, list(map(state_of, self.generators))
        for generator, state in zip(self.generators, waiting, strict=False):
            set_state(generator, state)
