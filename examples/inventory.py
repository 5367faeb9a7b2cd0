r"""A shop that orders three products each day. From this folder:

python inventory.py    # what a hand-written rule earns
python ../train.py --algo ppo --env inventory:Shop --env-arg truck_fee=400 --output shop \
    --steps 6e5 --anneal-steps 6e5 --rollout-steps 256 --batch-size 512 --epochs 10 --lr 0.002 \
    --gamma 0.9 --entropy-coef 0.03 --gae-lambda 0.7 --eval-every 5e4 --eval-episodes 100
python ../evaluate.py shop --env inventory:Shop
"""

from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

DEMAND = np.array([120, 60, 30])  # units on an average day
MARGIN = np.array([2.0, 4.0, 9.0])  # earned on a unit sold
HOLDING = np.array([0.3, 0.4, 0.8])  # paid on a unit kept overnight
PALLET = np.array([120, 60, 30])  # units in one
BY_WEEKDAY = np.array([0.6, 0.6, 0.7, 0.8, 1.1, 1.7, 1.5])
MOST_PALLETS, SUNDAY = 5, 6


class Shop(gym.Env):
    """An order arrives the next morning on one truck, whose fee does not depend on its load.

    The supplier is closed on Sundays, and a shelf holds `shelf_pallets`. The reward is the day's profit.
    """

    action_space = MultiDiscrete([MOST_PALLETS + 1] * 3)  # pallets of each product

    def __init__(self, truck_fee: float = 400, shelf_pallets: int = 6, days: int = 56) -> None:
        self.truck_fee, self.days, self.shelf = truck_fee, days, shelf_pallets * PALLET
        self.observation_space = Dict(stock=Box(0, self.shelf.astype(np.float32)), weekday=Discrete(7))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.day, self.weekday, self.stock = 0, int(self.np_random.integers(7)), PALLET.copy()
        self.sold = self.wanted = self.trucks = 0
        return self._observe(), {}

    def action_masks(self) -> np.ndarray:
        """For each product in turn, whether each number of pallets may be ordered."""
        room = (self.shelf - self.stock) // PALLET * (self.weekday != SUNDAY)
        return (np.arange(MOST_PALLETS + 1) <= room[:, None]).ravel()

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        wanted = self.np_random.poisson(
            DEMAND * BY_WEEKDAY[self.weekday] * self.np_random.gamma(16, 1 / 16, 3)
        )
        sold = np.minimum(wanted, self.stock)
        profit = MARGIN @ sold - HOLDING @ (self.stock - sold) - self.truck_fee * action.any()
        self.stock += action * PALLET - sold
        self.day, self.weekday = self.day + 1, (self.weekday + 1) % 7
        self.sold, self.wanted = self.sold + sold.sum(), self.wanted + wanted.sum()
        self.trucks += action.any()
        info = {"fill_rate": self.sold / self.wanted, "trucks": self.trucks}  # the last one is logged
        return self._observe(), float(profit), False, self.day == self.days, info

    def _observe(self) -> dict[str, Any]:
        return {"stock": self.stock.astype(np.float32), "weekday": self.weekday}


def rule(shop: Shop, reorder_days: float, cover_days: float) -> np.ndarray:
    """When any product would run out within `reorder_days`, top all up to `cover_days` of forecast demand."""
    ahead = np.cumsum([0, *np.roll(BY_WEEKDAY, -shop.weekday)])
    soon, cover = (np.interp(days, range(8), ahead) * DEMAND for days in (reorder_days, cover_days))
    most = shop.action_masks().reshape(3, -1).sum(axis=1) - 1
    return np.clip(np.rint((cover - shop.stock) / PALLET).astype(int), 0, most) * (shop.stock < soon).any()


def profit_of_rule(days: tuple[float, float], seeds: range) -> float:
    shop, total = Shop(), 0.0
    for seed in seeds:
        shop.reset(seed=seed)
        total += sum(shop.step(rule(shop, *days))[1] for _ in range(shop.days))
    return total / len(seeds)


if __name__ == "__main__":
    choices = product(np.arange(1, 3.1, 0.25), np.arange(3, 6.1, 0.25))
    best = max(choices, key=lambda days: profit_of_rule(days, range(1000, 1010)))
    # On the episodes that evaluate plays.
    print(f"Reordering at {best[0]} days, up to {best[1]}, earns {profit_of_rule(best, range(100)):,.0f}")
