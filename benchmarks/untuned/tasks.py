"""Tasks as users write them, and the two lists. Both sides of the comparison import this."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Problem(gym.Env):
    """A subclass gives `begin`, `advance` and `observe`. Observations declare no bounds, as is common."""

    length, width = 100, 1

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (self.width,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.begin(self.np_random)
        return np.array(self.observe(), np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.time += 1
        reward, terminated = self.advance(action, self.np_random)
        obs = np.array(self.observe(), np.float32)
        return obs, float(reward), bool(terminated), self.time >= self.length, {}

    def begin(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        """The reward, and whether the episode has terminated."""
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError


class Boiler(Problem):
    """Real units and a fixed cost: hold a temperature in kelvins with up to 9,000 watts."""

    length, width, action_space = 120, 3, Box(0, 9000, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.kelvins, self.wanted = rng.uniform(310, 350, 2)
        self.draw = rng.uniform(0.01, 0.03)

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        self.draw = np.clip(self.draw + rng.normal(0, 0.002), 0.01, 0.03)
        self.kelvins += action[0] / 3000 - self.draw * (self.kelvins - 285)
        return -2000 - 30 * abs(self.kelvins - self.wanted), False

    def observe(self) -> Any:
        return self.kelvins, self.wanted, self.draw


class Pricing(Problem):
    """Noise, and choices with no future: one of ten prices for each customer."""

    length, width, action_space = 50, 3, Discrete(10)

    def begin(self, rng: np.random.Generator) -> None:
        self.customer = rng.uniform(20_000, 120_000), rng.integers(18, 80), rng.integers(2)

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        income, _, is_in_hurry = self.customer
        price, limit = 20 + 15 * action, income / 1000 + 40 * is_in_hurry + rng.normal(0, 15)
        self.begin(rng)
        return price * (price <= limit), False

    def observe(self) -> Any:
        return self.customer


class Reservoir(Problem):
    """A long horizon: keep the spring's water for the autumn's prices."""

    length, width, action_space = 365, 4, Box(0, 4e5, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.volume = rng.uniform(0, 5e6)

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        season = math.sin(2 * math.pi * self.time / 365)
        released = min(float(action[0]), self.volume)
        self.volume = min(self.volume - released + 1e5 * (1 + season) * rng.uniform(0.5, 1.5), 2.5e7)
        return released * 0.02 * (1.2 - season), False

    def observe(self) -> Any:
        angle = 2 * math.pi * self.time / 365
        return self.volume, self.time, math.sin(angle), math.cos(angle)


class Courier(Problem):
    """A rare reward among penalties: fetch a parcel and deliver it, where a wrong attempt costs."""

    length, width, action_space = 80, 5, Discrete(5)
    moves = np.array([[0, 1], [0, -1], [1, 0], [-1, 0], [0, 0]])

    def begin(self, rng: np.random.Generator) -> None:
        self.place, self.target = rng.integers(5, size=(2, 2))
        self.is_loaded = False

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        self.place = (self.place + self.moves[action]).clip(0, 4)
        if action < 4:
            return -1, False
        if (self.place != self.target).any():
            return -5, False
        if self.is_loaded:
            return 50, True
        self.is_loaded, self.target = True, rng.integers(5, size=2)
        return -1, False

    def observe(self) -> Any:
        return *self.place, *self.target, self.is_loaded


class Cruise(Problem):
    """Real units, and a small value that matters: follow a car in traffic, on a slope."""

    length, width, action_space = 200, 4, Box(-6000, 3000, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.gap, self.slope = rng.uniform(30, 60), rng.uniform(-0.05, 0.05)
        self.speed, self.ahead = rng.uniform(18, 25, 2)

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        self.ahead = np.clip(self.ahead + rng.normal(0, 0.3), 10, 30)
        self.speed = max(self.speed + 0.5 * (action[0] / 1500 - 9.81 * self.slope), 0)
        self.gap += 0.5 * (self.ahead - self.speed)
        if not 0 < self.gap < 200:
            return -100, True
        return math.exp(-abs(self.gap - 2 * self.speed) / 10), False

    def observe(self) -> Any:
        return self.gap, 3.6 * self.speed, 3.6 * self.ahead, self.slope


class Servers(Problem):
    """A fixed cost and noise: start or stop a server as the day's requests come."""

    length, width, action_space = 288, 4, Discrete(3)

    def begin(self, rng: np.random.Generator) -> None:
        self.servers, self.queue, self.arrivals = 5, 0, 0

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        self.servers = min(max(self.servers + int(action) - 1, 1), 20)
        self.arrivals = rng.poisson(5000 - 4000 * math.cos(2 * math.pi * self.time / 288))
        self.queue = min(max(self.queue + self.arrivals - 600 * self.servers, 0), 20_000)
        return -(5 + 0.04 * self.servers + 2e-4 * self.queue), False

    def observe(self) -> Any:
        return self.servers, self.queue, self.arrivals, self.time


class Dosing(Problem):
    """Choices with no future, in tiny units: two doses for each sample of water."""

    length, width, action_space = 1, 3, Box(0, 0.05, (2,))

    def begin(self, rng: np.random.Generator) -> None:
        self.sample = rng.uniform(6, 8), rng.uniform(1e-4, 9e-4), rng.uniform(275, 300)

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        acidity, solids, kelvins = self.sample
        needed = np.array([0.02 * (8.2 - acidity), 40 * solids * (320 - kelvins) / 35])
        return -abs(action - needed).sum() + rng.normal(0, 0.005), True

    def observe(self) -> Any:
        return self.sample


class Maintenance(Problem):
    """A long horizon with rare, large losses: service a machine before it breaks."""

    length, width, action_space = 1000, 3, Discrete(2)

    def begin(self, rng: np.random.Generator) -> None:
        self.wear, self.hours, self.vibration = 0.0, 0, 0.0

    def advance(self, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        self.wear += rng.exponential(0.01)
        self.hours += 8
        self.vibration = 0.002 * self.wear + rng.normal(0, 1e-4)
        has_broken = not action and rng.random() < 0.02 * self.wear**6
        if action or has_broken:
            self.begin(rng)
            return -20_000 if has_broken else -1500, False
        return 100, False

    def observe(self) -> Any:
        return self.hours, self.vibration, self.time


class Task(NamedTuple):
    env: Any  # an id or a class
    steps: int

    @property
    def name(self) -> str:
        return self.env.rpartition(":")[2] if isinstance(self.env, str) else self.env.__name__


LISTS = {
    "tune": [
        Task("CartPole-v1", 50_000),
        Task("Acrobot-v1", 100_000),
        Task("Pendulum-v1", 100_000),
        Task("MountainCar-v0", 150_000),
        Task("LunarLander-v3", 300_000),
        Task("HalfCheetah-v5", 100_000),
        Task("Hopper-v5", 100_000),
        Task("Reacher-v5", 100_000),
        Task("FrozenLake-v1", 100_000),
        Task("minigrid:MiniGrid-DoorKey-5x5-v0", 100_000),
        Task(Boiler, 50_000),
        Task(Pricing, 50_000),
        Task(Reservoir, 100_000),
        Task(Courier, 150_000),
    ],
    # No default or preset has been chosen on these. Run them only once a recipe is frozen.
    "confirm": [
        Task("BipedalWalker-v3", 200_000),
        Task("Walker2d-v5", 100_000),
        Task("Ant-v5", 100_000),
        Task("Pusher-v5", 100_000),
        Task("CliffWalking-v1", 100_000),
        Task("minigrid:MiniGrid-LavaGapS5-v0", 100_000),
        Task(Cruise, 100_000),
        Task(Servers, 100_000),
        Task(Dosing, 50_000),
        Task(Maintenance, 150_000),
    ],
}
TASKS = {task.name: task for tasks in LISTS.values() for task in tasks}
MOST_STEPS = 1000  # of an episode, where no limit is registered


def make(name: str) -> gym.Env:
    source = TASKS[name].env
    env = gym.make(source) if isinstance(source, str) else source()
    if isinstance(source, str) and source.startswith("minigrid:"):
        env = gym.wrappers.FilterObservation(env, ["image", "direction"])
    return gym.wrappers.TimeLimit(env, MOST_STEPS)
