"""Environments as engineers bring them. Each has a known best score."""

import multiprocessing
import os
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from tests.toys import Match


class Tuned(Match):
    """Pays `pay` for a match, and shows the sign times `gain`, plus `shift`."""

    observation_space = Box(-np.inf, np.inf, (2,))

    def __init__(self, pay=1.0, gain=1.0, shift=0.0, flip=False):
        self.pay, self.gain, self.shift, self.flip = pay, gain, shift, flip

    def show(self):
        return super().show() * np.float32(self.gain) + np.float32(self.shift)

    def earned(self, action):
        return self.pay * (action == self.sign ^ self.flip)


class Panel(Match):
    """Each of four parts of the action earns a quarter for following the sign."""

    action_space = Dict(
        [
            ("valves", MultiBinary(2)),
            ("drive", Tuple((Discrete(3, start=-1), Box(16, 26, (1,))))),
            ("gears", MultiDiscrete([2, 4], start=[1, 0])),
        ]
    )

    def earned(self, action):
        turn, heat = action["drive"]
        right = [action["valves"].tolist() == [self.sign, 1], turn == 2 * self.sign - 1]
        right += [action["gears"].tolist() == [1 + self.sign, 3], (heat[0] > 21) == self.sign]
        return sum(right) / 4


class Switches(Match):
    action_space = MultiDiscrete([2, 3])

    def earned(self, action):
        return float(action.tolist() == [self.sign, 2 * self.sign])


class Orders(Match):
    action_space = Box(100, 140, (2,), np.int32)

    def earned(self, action):
        return 1 - abs(action - (110 + 20 * self.sign)).mean() / 20


class Gated(Match):
    """Of four actions a higher one pays more. Two are forbidden, and the observation does not say which."""

    action_space = Discrete(4)

    def show(self):
        self.allowed = self.np_random.permutation([True, True, False, False])
        return super().show()

    def action_masks(self):
        return self.allowed

    def earned(self, action):
        assert self.allowed[action], "a forbidden action was played"
        return float(action == np.flatnonzero(self.allowed)[-1])


class GatedByInfo(Gated):
    action_masks = property()  # as if it had none

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.allowed.astype(np.int8)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.allowed.tolist()}


class GatedByObservation(Gated):
    action_masks = property()
    observation_space = Dict(action_mask=Box(0, 1, (4,)), sign=Match.observation_space)

    def show(self):
        return {"sign": super().show(), "action_mask": self.allowed.astype(np.float32)}


class GatedScreen(Gated):
    observation_space = Box(0, 255, (8, 10, 3), np.uint8)

    def show(self):
        super().show()
        return self.np_random.integers(256, size=(8, 10, 3), dtype=np.uint8)


class GatedPanel(Panel):
    def action_masks(self):
        return {"gears": ([True, True], [not self.sign, True, False, True]), "drive": ([1, 0, 1], None)}

    def earned(self, action):
        assert action["drive"][0] != 0 and action["gears"][1] != 2 and (action["gears"][1] or not self.sign)
        return super().earned(action)


class Cue(Match):
    """Only the first observation shows the sign, and only the last action is paid."""

    def step(self, action):
        self.rounds += 1
        ended = self.rounds == 5
        return np.zeros(2, np.float32), 5.0 * (ended and action == self.sign), ended, False, {}


class Rover(Match):
    """The sign is the side of a dot in the camera's last row, unless the gauge says to swap them."""

    observation_space = Dict(gauge=Box(0, 5000, (1,)), camera=Box(0, 255, (10, 10, 1), np.uint8))

    def show(self):
        swap, camera = int(self.np_random.integers(2)), np.zeros((10, 10, 1), np.uint8)
        camera[-1, 9 * (self.sign ^ swap)] = 255
        return {"gauge": np.float32([3000 + 1000 * swap]), "camera": camera}


class Codes(Match):
    """A grid of small codes in a space of bytes, as MiniGrid has."""

    observation_space = Box(0, 255, (4, 4, 3), np.uint8)

    def show(self):
        grid = np.ones((4, 4, 3), np.uint8)
        grid[3, 3, 0] = 4 + self.sign
        return grid


class Depth(Match):
    """Millimetres, and a channel of unit scale."""

    observation_space = Box(0, 9000, (10, 8, 2))

    def show(self):
        picture = self.np_random.uniform([4000, 0], [4010, 1], (10, 8, 2)).astype(np.float32)
        picture[:, 4 * self.sign : 4 + 4 * self.sign, 0] += 500
        return picture


class Licensed(Match):
    """Refuses to exist twice."""

    alive: ClassVar = []

    def __init__(self, pay=1.0):
        if self.alive:
            raise RuntimeError("the licence is in use")
        self.alive.append(self)
        self.pay = pay

    def earned(self, action):
        return self.pay * super().earned(action)

    def close(self):
        self.alive.remove(self)


class Tracked(Match):
    """Leaves the id of each process that steps it in the current folder."""

    def step(self, action):
        Path(f"{os.getpid()}.pid").touch()
        return super().step(action)


class Lengthy(Match):
    """In a worker, takes 1.5 s over each of its first 8 steps once the folder "run" has a checkpoint."""

    slow_steps = 0

    def step(self, action):
        if multiprocessing.parent_process() and Path("run/last.safetensors").exists() and self.slow_steps < 8:
            self.slow_steps += 1
            Path("slowed").touch()
            time.sleep(1.5)
        return super().step(action)


class Trader(Match):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"round": self.rounds} | ({"bonus": 8} if self.sign else {})
