"""An outside algorithm that builds more than one agent."""

import numpy as np
import pytest

from parl_agents import load_agent, train
from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.config import OnlineConfig
from parl_agents.envs.encoder import Encoder
from tests.support import assert_same_arrays, log_rows

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
OBS = np.ones((1, 4), np.float32)


def with_helpers(before, after):
    """The played agent's update depends on all the others, which learn too."""

    class Team:
        Config = OnlineConfig

        @staticmethod
        def build_agent(config, encoder, model=None):
            return PolicyAgent(PolicyGradient(PolicyModel(4, 2, [3]), 0.05), config.seed)

        @staticmethod
        def train(config, run):
            encoder = Encoder.for_task(run.task, images=False)
            helpers = [run.build_agent(encoder) for _ in range(before)]
            Team.played, actor = run.build_agent(encoder), run.build_actor()
            helpers += [run.build_agent(encoder) for _ in range(after)]
            Team.at_start = [agent.probabilities(OBS)[0, 0] for agent in [Team.played, *helpers]]
            while run.keep_going():
                steps = {name: np.concatenate(values) for name, values in actor.collect(10).items()}
                obs, reward = steps["obs"], steps["reward"]
                weight = sum(helper.learn(obs, helper.sample(obs), reward) for helper in helpers)
                run.report(Team.played.learn(obs, steps["action"], reward * weight))

    return Team


@pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 1), (1, 1)])
@pytest.mark.thorough
def test_all_are_saved_and_the_played_one_is_the_policy(before, after):
    team, options = with_helpers(before, after), {"quiet": True, "device": "cpu", "eval_episodes": 1}
    train(team, output="straight", steps=100, **options)
    assert len(set(team.at_start)) == before + after + 1
    train(team, output="run", steps=40, **options)
    train(team, resume="run", steps=100, **options)
    assert_same_arrays("run/last.safetensors", "straight/last.safetensors")
    assert log_rows("run") == log_rows("straight")
    loaded = load_agent("run/last.safetensors", algo=team)
    np.testing.assert_array_equal(loaded.agent.probabilities(OBS), team.played.probabilities(OBS))


def test_a_resume_with_another_number_of_agents_is_refused():
    train(with_helpers(1, 1), output="run", steps=20, quiet=True)
    with pytest.raises(ValueError, match="builds 2 agents, and the run saved 3"):
        train(with_helpers(1, 0), resume="run", steps=40, quiet=True)
