"""gym's random generators, which had the methods of NumPy's RandomState."""

from typing import Any

import numpy as np

from parl_agents.porting.notes import note


class Generator(np.random.Generator):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.random.RandomState, name):
            raise AttributeError(name)
        note("old-gym-name", f"`np_random.{name}` is RandomState's.")
        return self._reseed if name == "seed" else getattr(np.random.RandomState(self.bit_generator), name)

    def _reseed(self, seed: int | None = None) -> None:
        self.bit_generator.state = np.random.PCG64(seed).state

    def __reduce__(self) -> Any:
        return Generator, (self.bit_generator,)


def np_random(seed: int | None = None) -> tuple[Generator, int]:
    seed = create_seed(seed)
    return Generator(np.random.PCG64(seed)), seed


def create_seed(a: int | None = None, max_bytes: int = 8) -> int:
    return int(np.random.default_rng().integers(2**31) if a is None else a) % 256**max_bytes


def hash_seed(seed: int | None = None, max_bytes: int = 8) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) % 256**max_bytes
