"""A Gymnasium VectorEnv, in any of its three autoreset modes, as a VecEnv."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from parl_agents.envs import introspection, masks
from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.monitor import rendered, seed_generators
from parl_agents.envs.observations import Observations
from parl_agents.envs.outcomes import INFO, digest, episode_statistics, names_success, note_successes
from parl_agents.envs.own_reward import take_reward, taps_in
from parl_agents.envs.shared import SharedEnv
from parl_agents.envs.spaces import assemble
from parl_agents.envs.vector import snapshot
from parl_agents.envs.vector.base import Options, Step, Traits, rollout
from parl_agents.envs.vector.failures import Guard
from parl_agents.errors import ENV_FAILURES, EnvFault, NotFinite
from parl_agents.generators import GLOBAL_GENERATORS, SEED_LIMIT, PrivateStreams, derived_seed
from parl_agents.types import Fields, Row, State
from parl_agents.validation import check_finite

ALL = slice(None)
TRIAL_STEPS = 32
SAME_STEP = AutoresetMode.SAME_STEP
SAVED = ("returns", "lengths", "idle", "playing", "successes")


class BatchedVecEnv:
    """Adapts a VectorEnv, which `make(failed)` returns. After a failure, every row loses its episode."""

    def __init__(
        self, make: Callable[[bool], Any], options: Options, shared: SharedEnv | None = None
    ) -> None:
        self._make = make
        self._options = options
        self._shared = shared
        self.env = make(False)
        self.size = self.env.num_envs
        self.actions = Actions(options.spaces)
        self._latest = Observations(options.spaces, self.size)
        self._snapshots = snapshot.Snapshots(self.env)
        generators = [*GLOBAL_GENERATORS, *introspection.module_generators(self.env)]
        self._streams = PrivateStreams(0, generators)
        self._guard = Guard(options.timeout, self._streams if options.private_streams else None)
        declared = getattr(self.env.unwrapped, "autoreset_mode", self.env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self._is_declared = bool(declared)
        self._masked = options.masked if self.actions.counts else False
        self._copies_have_masks = self._masked is not False and introspection.copies_have(
            self.env, masks.METHOD
        )
        self._rewards_differ = False
        self._seed = 0
        self.obs: Fields = {}

    def reset(self, seeds: Sequence[int]) -> Fields:
        self._begin(min(int(seeds[0]), SEED_LIMIT - 1 - self.size))  # row i gets this seed plus i
        return self.obs

    def step(self, action: Action, active: np.ndarray | None = None) -> Step:
        try:
            return self._step(action, active)
        except ENV_FAILURES as error:
            self._begin(self._seed, error)
            return Step.without_experience(self.obs, self.size)

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(self.env, *arguments)]

    def traits(self) -> Traits:
        uses_shared = not self._guard.streams or self._streams.was_used()
        return Traits(introspection.running_statistics(self.env), uses_shared, (), self._rewards_differ)

    def rejoin(self) -> bool:
        return not self._shared or self._shared.borrower is self

    def state_dict(self) -> State:
        state: State = {"obs": self.obs}
        if self.rejoin():
            counts = {name: copy.deepcopy(getattr(self, f"_{name}")) for name in SAVED}
            simulator = self._snapshots.take(self.env)
            state |= {
                "counts": counts,
                "simulator": simulator,
                "streams": self._streams.states(),
                "seed": self._seed,
            }
        return state

    def restore(self, state: State) -> bool:
        if (
            "simulator" not in state
            or len(state["counts"]["lengths"]) != self.size
            or not self._can_be_restored()
        ):
            return False
        return self._load(state)

    def close(self) -> None:
        if not self._shared:
            self.env.close()

    def _begin(self, seed: int, failure: Exception | None = None) -> None:
        while True:
            if failure:
                self._options.errors.spend(failure)
                seed = min(derived_seed(seed), SEED_LIMIT - 1 - self.size)
                with suppress(*ENV_FAILURES):
                    self._guard("close()", self.close)
            try:
                if failure or self._shared:
                    self.env = self._make(bool(failure))
                if self._shared:
                    self._shared.lend(self, self._options.attributes)
                self._seed = seed
                self._taps = taps_in(self.env)
                self._streams.seed(seed)
                seed_generators(self.env, seed)
                self._reset_all(seed)
                return
            except ENV_FAILURES as error:
                failure = error

    def _reset_all(self, seed: int | None) -> None:
        obs, info = self._guard(f"reset(seed={seed})", self.env.reset, seed=seed)
        self._returns = np.zeros(self.size)
        self._lengths = np.zeros(self.size, np.int64)
        self._successes: dict[str, np.ndarray] = {}
        self._idle = np.zeros(self.size, bool)
        self._playing = np.ones(self.size, bool)
        self.obs = self._fields(obs, info, self._idle)
        self._show()

    def _step(self, action: Action, active: np.ndarray | None) -> Step:
        parts = {name: np.array(values) for name, values in self.actions.named(action).items()}
        result = self._guard("step()", self.env.step, assemble(self.actions.space, parts, "action"))
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise EnvFault("the environment's step() must return obs, reward, terminated, truncated and info")
        obs = result[0]
        info = result[4] if isinstance(result[4], dict) else {}
        reward, own = self._rewards(result[1])
        terminated = self._column(result[2], "terminated", bool)
        timed_out = self._column(result[3], "truncated", bool)
        ended = terminated | timed_out
        valid = self._playing if active is None else self._playing & active
        self._lengths += valid
        self._returns += own * valid
        given = (reward if self._options.training else own) * valid
        terminated &= valid
        truncated = (timed_out | (self._lengths >= self._options.step_cap)) & valid
        finished = terminated | truncated  # unlike `ended`, this includes our own time limit
        at_end = finished & ~ended if self._mode is SAME_STEP else finished | ended
        final_obs = self.obs = self._fields(obs, info, at_end)
        last_info = info
        if self._mode is SAME_STEP and (ended & valid).any():
            final_obs = self._final_fields(info, ended & valid, truncated & ended)
            last_info = info.get("final_info", info)
        episodes = self._statistics(finished, ended, info, last_info)
        self._show()
        if self._mode is AutoresetMode.DISABLED:
            self._restart(ended | finished)
        elif self._follow_autoreset(ended, finished) and active is None:
            truncated = valid & ~terminated
            self._reset_all(None)
        return Step(self.obs, given, terminated, truncated, final_obs, valid, episodes)

    def _follow_autoreset(self, ended: np.ndarray, finished: np.ndarray) -> bool:
        """Note which rows' next steps are valid. Return True if most are idle, so all should be reset.

        The simulator does not know our time limit, so a row that has reached it idles until its episode ends.
        """
        self._idle = (self._idle | finished) & ~ended
        self._playing = ~(self._idle | ended) if self._mode is AutoresetMode.NEXT_STEP else ~self._idle
        return 2 * np.count_nonzero(self._idle) > self.size

    def _rewards(self, given: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the rewards after the wrappers, and the environment's own."""
        own = reward = self._column(given, "the reward", np.float64)
        check_finite("the reward", reward, "Mend the environment's step()", NotFinite)
        if self._taps:
            own = take_reward(self._taps, reward)
            self._rewards_differ = self._rewards_differ or not np.allclose(own, reward, rtol=1e-6, atol=0)
        if not self._is_declared and own[~(self._playing | self._idle)].any():
            raise EnvFault(
                "the vector environment pays for the step after an episode's end, so that step does more "
                'than reset. Set metadata["autoreset_mode"] to its gymnasium.vector.AutoresetMode'
            )
        return reward, own

    def _column(self, given: Any, what: str, dtype: type) -> np.ndarray:
        values = np.asarray(given)
        if values.size != self.size or values.dtype.kind not in "biuf":
            raise EnvFault(
                f"the environment's step() gave an array of shape {values.shape} as {what}; it must hold one "
                f"number for each of its {self.size} environments"
            )
        return values.astype(dtype).ravel()

    def _fields(self, obs: Any, info: Any, at_end: np.ndarray) -> Fields:
        self._latest.store(ALL, obs)
        fields = self._latest.copy()
        if self._masked is not False:
            given = self._guard("action_masks()", self._offered_masks, obs, info)
            self._masked = self._masked or given is not None
            if self._masked:
                fields["mask"] = masks.as_rows(given, self.actions, at_end)
        return fields

    def _offered_masks(self, obs: Any, info: Any) -> Any:
        if (holder := masks.method_holder(self.env)) is not None:
            given = getattr(holder, masks.METHOD)
            return given() if callable(given) else given
        if self._copies_have_masks:
            return self.env.unwrapped.call(masks.METHOD)
        return masks.held_in(obs, info)

    def _final_fields(self, info: State, ended: np.ndarray, truncated: np.ndarray) -> Fields:
        """SameStep gives the next episode's first observation, and the last one in `info`."""
        if (finals := info.get("final_obs")) is None:
            if truncated.any():
                raise EnvFault(
                    'an episode was truncated, and info has no "final_obs", which SameStep must give'
                )
            return dict(self.obs)  # nothing is learned from where a terminal step led
        allowed = {"mask": self.obs["mask"].copy()} if self._masked else {}
        for index in np.flatnonzero(ended).tolist():
            obs = _row(finals, index)
            self._latest.store(index, obs)
            if allowed:
                given = masks.held_in(obs, _row(info.get("final_info", {}), index))
                allowed["mask"][index] = masks.as_flags(given, self.actions, at_end=True)
        return self._latest.copy() | allowed

    def _restart(self, rows: np.ndarray) -> None:
        if rows.any():
            before = self.obs
            obs, info = self._guard("reset()", self.env.reset, options={"reset_mask": rows.copy()})
            self.obs = self._fields(obs, info, ~rows)
            for name, values in self.obs.items():
                values[~rows] = before[name][~rows]

    def _statistics(
        self, finished: np.ndarray, ended: np.ndarray, info: State, last_info: Any
    ) -> dict[int, Row]:
        """Return the `finished` episodes' statistics. `last_info` is for those the simulator `ended`."""
        for key in filter(names_success, info):
            if (
                not key.startswith("_")
                and np.shape(info[key]) == (self.size,)
                and np.isin(info[key], (0, 1)).all()
            ):
                is_of_episode = (self._lengths > 0) & ~(ended & (last_info is not info))
                self._successes[key] = self._successes.get(key, False) | (
                    np.asarray(info[key], bool) & is_of_episode
                )
        episodes = {}
        for index in finished.nonzero()[0].tolist():
            last = _row(last_info if ended[index] else info, index) if info else {}
            successes = {INFO + key: bool(flags[index]) for key, flags in self._successes.items()}
            note_successes(last, successes)
            episodes[index] = episode_statistics(
                self._returns[index].item(), self._lengths[index].item(), last, successes
            )
        if episodes:
            for counts in (self._returns, self._lengths, *self._successes.values()):
                counts[finished] = 0
        return episodes

    def _show(self) -> None:
        if self._options.viewers:
            frame = self._guard("render()", rendered, self.env)
            for show in self._options.viewers:
                show(frame)

    def _load(self, state: State) -> bool:
        if not self._snapshots.restore(self.env, state["simulator"]):
            return False
        for name in SAVED:
            setattr(self, f"_{name}", copy.deepcopy(state["counts"][name]))
        self.obs = state["obs"]
        self._streams.set_states(state["streams"])
        self._seed = state["seed"]
        return True

    def _can_be_restored(self) -> bool:
        """Test whether a snapshot holds the whole state, by repeating a few random steps from one."""

        def play(seed: int) -> list[list[float]]:
            rng = np.random.default_rng(seed)
            steps = rollout(self, lambda obs: self.actions.random(rng, self.size, obs.get("mask")))
            return [
                [step.reward.sum(), *map(digest, step.obs.values())]
                for *_, step in islice(steps, TRIAL_STEPS)
            ]

        self.reset([1])
        play(1)
        saved = self.state_dict()
        expected = play(2)
        self.reset([1 + self.size])
        return self._load(saved) and play(2) == expected


def _row(batched: Any, index: int) -> Any:
    """One environment's part of a batched observation or info. Gymnasium marks who has a key in "_KEY"."""
    if isinstance(batched, dict):
        return {
            key: _row(values, index)
            for key, values in batched.items()
            if not str(key).startswith("_") and (f"_{key}" not in batched or batched[f"_{key}"][index])
        }
    if isinstance(batched, tuple):
        return tuple(_row(values, index) for values in batched)
    return batched[index] if isinstance(batched, list) or np.shape(batched)[:1] > (index,) else batched
