import numpy as np
import pytest

from parl_agents import load_agent, train
from parl_agents.algorithms.iql.algorithm import advantage_weights, expectile_loss
from parl_agents.compat import paddle, parl
from parl_agents.errors import InputError

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
QUICK = {"hidden": [32], "batch_size": 64, "lr": 0.01, "steps": 400, "decay_steps": 400, "quiet": True}


def test_the_losses_match_a_hand_calculation():
    advantage = paddle.to_tensor([[3.0], [-1.0]])
    assert expectile_loss(advantage, 0.8).item() == pytest.approx((0.8 * 9 + 0.2 * 1) / 2)
    weights = np.exp(np.array([3, -1]) / np.sqrt(5))
    np.testing.assert_allclose(
        advantage_weights(advantage, 1).numpy().ravel(), weights / weights.mean(), 1e-5
    )


def logged(discrete, unit=1.0):
    """Going right pays a step later. Going left pays a little at once, and four in five episodes do."""
    episodes = []
    for right in np.arange(50) % 5 == 0:
        action = np.array([right, 0]) + 3 if discrete else np.array([[2.0 * right - 1], [0]])
        rewards = np.array([0, 1] if right else [0.3, 0]) * unit
        obs = np.array([[0.0], [2 * right - 1]])
        episodes.append({"obs": obs, "action": action, "reward": rewards, "terminated": [False, True]})
    return episodes


@pytest.mark.parametrize(("discrete", "unit", "right", "left"), [(True, 1e4, 4, 3), (False, 1e-3, 1, -0.6)])
@pytest.mark.thorough
def test_it_does_better_than_the_data_whatever_the_unit_of_reward(discrete, unit, right, left):
    chosen = {
        algo: np.ravel(
            load_agent(train(algo, dataset=logged(discrete, unit), **QUICK | more).output).predict([0.0])
        )[0]
        for algo, more in {"iql": {"tau": 0.1}, "bc": {}}.items()
    }
    assert chosen == pytest.approx({"iql": right, "bc": left}, abs=0.25)


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
@pytest.mark.thorough
def test_a_time_limit_is_bootstrapped_and_a_termination_is_not(ending, value):
    """One state that leads to itself. With a discount of a half, a reward of 1 for ever is worth 2."""
    step = {"obs": [[0.0]], "next_obs": [[0.0]], "action": [0], "done": [True]}
    rows, episodes = [], [step | {"reward": [reward]} for reward in (0.9, 1.1)]
    settings = {"endings": ending, "gamma": 0.5, "tau": 0.2, "callbacks": lambda row, agent: rows.append(row)}
    train("iql", dataset=episodes, **QUICK, **settings)
    assert rows[-1]["q_mean"] == pytest.approx(3 * value, rel=0.05)  # rewards are scaled to returns of 3


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"reward": None}, "has none"),
        ({"reward": [0, 0]}, "every reward is 0"),
        ({"reward": [0, np.nan]}, "NaN or infinity in episode 0"),
        ({"terminated": None}, "no flags.*--endings"),
        ({"terminated": None, "done": [False, True]}, "only 'done'.*--endings"),
    ],
)
def test_data_that_cannot_teach_values_is_refused(change, phrase):
    episodes = [{k: v for k, v in (episode | change).items() if v is not None} for episode in logged(True)]
    with pytest.raises(InputError, match=phrase):
        train("iql", dataset=episodes, **QUICK)


def test_other_rewards_do_not_resume_a_run():
    train("iql", dataset=logged(True), output="run", **QUICK | {"steps": 1})
    changed = [episode | {"reward": episode["reward"][::-1]} for episode in logged(True)]
    with pytest.raises(InputError, match="not the rewards"):
        train(resume="run", dataset=changed, steps=2)


class Linear(parl.Model):
    def __init__(self, observer, act_dim):
        super().__init__()
        self.observer = observer
        self.actor, self.critics = (
            paddle.nn.Linear(observer.width, act_dim),
            paddle.nn.Linear(observer.width + act_dim, 2),
        )
        self.baseline = paddle.nn.Linear(observer.width, 1)

    def forward(self, seen):
        return self.actor(seen)

    def value(self, seen):
        return self.baseline(seen)

    def action_values(self, seen, action):
        return self.critics(paddle.concat([seen, action], axis=1)).split(2, axis=1)


def test_a_users_model_is_trained_and_loaded():
    train("iql", dataset=logged(False), model=Linear, output="run", **QUICK | {"steps": 2})
    assert isinstance(load_agent("run", model=Linear).alg.model, Linear)
