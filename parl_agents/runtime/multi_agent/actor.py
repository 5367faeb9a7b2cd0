"""The actor for several agents. It steps a joint environment, and returns a rollout for each policy."""

from itertools import islice
from typing import Any

import numpy as np

from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.multi_agent.roster import ACTING, STATE, TRUNCATED, status
from parl_agents.envs.vector.base import Step, VecEnv, rollout
from parl_agents.generators import draw_seeds
from parl_agents.runtime.actor import set_env_attribute, warn_of_new_episodes
from parl_agents.runtime.multi_agent.self_play import SelfPlay
from parl_agents.runtime.multi_agent.team import Team
from parl_agents.runtime.multi_agent.trajectories import Trajectories
from parl_agents.runtime.progress import Played
from parl_agents.transforms.normalization import AutoScale
from parl_agents.types import Batch, Fields, State

STATISTICS = "mean", "var", "low", "high", "count"


class TeamActor:
    """Collects a rollout for each policy of a team.

    For a centralised critic, each observation is flattened and extended with what only the critic sees. That
    is the environment's state, or else every agent's observation, and then a flag for each agent that is
    present.

    In a turn-based game, `self_play` gives some seats to earlier policies, and makes some moves random.
    """

    def __init__(
        self, task: EnvFactory, team: Team, num_envs: int, seed: int, self_play: SelfPlay | None = None
    ) -> None:
        assert task.roster
        self.task = task
        self.num_envs = num_envs
        self._seed = seed
        self.rng = np.random.default_rng([seed, 1])
        self.played = Played()
        self._self_play = self_play
        self._policies = [Trajectories(policy, task.roster, num_envs) for policy in team.policies]
        self._state_scale = AutoScale(np.arange(task.roster.state_size))
        self._envs: VecEnv | None = None
        self._obs: list[np.ndarray] = []  # of each policy's rows; empty unless episodes are under way

    def collect(self, steps: int) -> list[Batch]:
        """Take `steps` steps in each environment, and return each policy's moves as [time, rows, ...]."""
        envs = self._open()
        if self._self_play:
            self._self_play.begin_rollout(self.rng)
        if not (self._obs and envs.rejoin()):
            self._start(envs)
        # `_obs` is empty during the loop, so that a run which fails in it resumes with new episodes.
        obs, self._obs = self._obs, []

        def act(joint: Fields) -> Fields:
            return self._act(joint, obs)

        for _, _, step in islice(rollout(envs, act), steps):
            obs[:] = self._after(step)
        self._obs = obs
        return [policy.take() for policy in self._policies]

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of every environment, and of any that is made later."""
        set_env_attribute(self.task, self._envs, name, value)

    def state_dict(self) -> State:
        state: State = {"random": self.rng.bit_generator.state, "attributes": self.task.attributes}
        state["state_scale"] = {name: getattr(self._state_scale.stats, name) for name in STATISTICS}
        if self._envs and self._obs:
            moves = [policy.state_dict() for policy in self._policies]
            state["playing"] = {"envs": self._envs.state_dict(), "obs": self._obs, "moves": moves}
        return state

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["random"]
        self.task.attributes.update(state["attributes"])
        vars(self._state_scale.stats).update({name: state["state_scale"][name] for name in STATISTICS})
        if not (playing := state.get("playing")):
            return
        if self._open().restore(playing["envs"]):
            self._obs = playing["obs"]
            for policy, moves in zip(self._policies, playing["moves"], strict=True):
                policy.load_state_dict(moves)
        else:
            warn_of_new_episodes(self.task)

    def close(self) -> None:
        envs = self._envs
        self._envs = None
        self._obs = []
        if envs:
            envs.close()

    def _open(self) -> VecEnv:
        self._envs = self._envs or self.task.make(self.num_envs, training=True, seed=self._seed)
        return self._envs

    def _start(self, envs: VecEnv) -> None:
        everywhere = np.ones(self.num_envs, bool)
        for policy in self._policies:
            policy.forget()
        if self._self_play:
            self._self_play.assign_seats(everywhere, self.rng)
        self._obs = self._encode(envs.reset(draw_seeds(self.rng, self.num_envs)), everywhere)

    def _act(self, joint: Fields, obs: list[np.ndarray]) -> Fields:
        moving = status(joint)[:, ACTING] > 0
        at_random = np.zeros(self.num_envs, bool)
        if self._self_play:
            moving, at_random = self._self_play.split_moves(moving, self.rng)
        action: Fields = {}
        for policy, rows in zip(self._policies, obs, strict=True):
            action |= policy.act(rows, moving, at_random, self.rng)
        return self._self_play.with_opponents_moves(joint, action) if self._self_play else action

    def _after(self, step: Step) -> list[np.ndarray]:
        """Record a step, and return the observations to act on next."""
        restarted = step.terminated | step.truncated | ~step.valid
        obs = self._encode(step.final_obs, ~restarted)
        for policy, rows in zip(self._policies, obs, strict=True):
            policy.close_moves(step, rows)
        episodes = step.episodes
        if self._self_play and restarted.any():
            episodes = self._self_play.rated(episodes)
            self._self_play.assign_seats(restarted, self.rng)
        self.played.steps += int(np.count_nonzero(step.valid))
        self.played.episodes += episodes.values()
        return self._encode(step.obs, restarted) if restarted.any() else obs

    def _encode(self, joint: Fields, learn: np.ndarray) -> list[np.ndarray]:
        obs = [policy.encode(joint, learn) for policy in self._policies]
        if not self._policies[0].encoder.critic_width:
            return obs
        agent_status = status(joint)
        is_present = (agent_status[:, ACTING] > 0) | (agent_status[:, TRUNCATED] > 0)
        state = joint.get(f"obs/{STATE}")
        if state is not None:
            self._state_scale.update(state[learn])
            parts = [self._state_scale.apply(state)]
        else:
            parts = []
            for policy, rows in zip(self._policies, obs, strict=True):
                seen = rows[:, : policy.encoder.width] * policy.as_rows(is_present)[:, None]
                parts += np.split(seen, len(policy.views))
        shared = np.concatenate([*parts, is_present], axis=1, dtype=np.float32)
        return [np.hstack([rows, np.tile(shared, (len(rows) // self.num_envs, 1))]) for rows in obs]
