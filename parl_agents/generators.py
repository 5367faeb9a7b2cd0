"""Saving, restoring and seeding random generators, and isolating the global ones."""

import pickle
import random
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# The generators behind the functions of `np.random` and `random`. Neither has a public name.
GLOBAL_GENERATORS = (np.random.mtrand._rand, random._inst)  # type: ignore[attr-defined]
# Training draws its seeds from here up. `evaluate` counts from 0, so its episodes are new ones.
FIRST_RUN_SEED = 1_000_000
SEED_LIMIT = 2**31
_SMALL_BITS = np.random.SFC64(0)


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
    elif "key" in state["state"]:  # NumPy reads a list ten times faster than an array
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
    """Isolates global generators. Inside `with`, they continue a private stream, and on exit are restored."""

    def __init__(self, seed: int, generators: Sequence[Any] = GLOBAL_GENERATORS) -> None:
        self.generators = generators
        self._parked: list[Any] = [None] * len(generators)  # the streams that are not in use
        self._seed: int | None = seed  # applied at the next entry
        self._as_seeded: list[int] = []  # the fingerprints just after seeding
        self._was_used = False

    def seed(self, seed: int) -> None:
        self._was_used = self.was_used()
        self._seed = seed

    def states(self) -> list[Any]:
        with self:
            return list(map(state_of, self.generators))

    def set_states(self, states: Sequence[Any]) -> None:
        with self:
            for generator, state in zip(self.generators, states, strict=False):
                set_state(generator, state)

    def fingerprints(self) -> list[int]:
        return list(map(fingerprint, self.states()))

    def was_used(self) -> bool:
        return self._was_used or (self._seed is None and self.fingerprints() != self._as_seeded)

    def __enter__(self) -> None:
        self._swap()
        if self._seed is not None:
            seed_globals(self._seed, self.generators)
            self._seed = None
            if not self._was_used:
                self._as_seeded = [fingerprint(state_of(generator)) for generator in self.generators]

    def __exit__(self, *details: Any) -> None:
        self._swap()

    def _swap(self) -> None:
        self._parked = list(map(_exchange, self.generators, self._parked))


def _exchange(generator: Any, stream: Any) -> Any:
    """Give the generator that stream, if any, and return the one that it had."""
    if generator is GLOBAL_GENERATORS[0]:
        return _exchange_numpys(*stream or (np.random.MT19937(0), None))
    former = state_of(generator)
    if stream is not None:
        set_state(generator, stream)
    return former


def _exchange_numpys(bits: np.random.BitGenerator, spare: Any) -> tuple[np.random.BitGenerator, Any]:
    """Swap the bit generator of `np.random`. Copying its state would take longer than a simple step.

    NumPy draws normal values in pairs, and caches the `spare` one. That can only be read or set together with
    a bit generator's state, so a bit generator with a small state stands in meanwhile.
    """
    generator: Any = GLOBAL_GENERATORS[0]
    former_bits, generator._bit_generator = generator._bit_generator, _SMALL_BITS
    former_spare = generator.get_state(legacy=False)
    np.random.set_bit_generator(bits)  # type: ignore[attr-defined]
    if spare and spare["has_gauss"]:
        generator._bit_generator = _SMALL_BITS
        generator.set_state(spare)
        generator._bit_generator = bits
    return former_bits, former_spare
