"""A user's Model is tried out before training."""

import os

import paddle
import pytest
from paddle.nn.functional import softmax

from parl_agents import load_agent, train
from parl_agents.algorithms.bc.model import CloningModel
from parl_agents.algorithms.diffusion.model import Denoiser
from parl_agents.algorithms.dqn.model import QNetwork
from parl_agents.algorithms.ppo.model import ActorCritic
from parl_agents.compat import parl
from tests.plugins import Relu
from tests.stored.tasks import Grid
from tests.support import tiny_run
from tests.toys.demonstrated import Beacon, demonstrate, store

pytestmark = pytest.mark.usefixtures("no_curve")


def model(base=parl.Model, **members):
    def build(self, *sizes):
        base.__init__(self)
        self.fc = paddle.nn.Linear(4, 2)

    return type("Mine", (base,), {"__init__": build, **members})


def policy(self, obs):
    return softmax(self.fc(obs))


class Listed(Relu):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.front = [paddle.nn.Linear(4, 4)]


class NoSpread(ActorCritic):
    def __init__(self, obs_shape, act_dim, discrete):
        super().__init__(obs_shape, act_dim, discrete)
        self.log_std = None

    def forward(self, obs):
        return self.actor(obs)


@pytest.mark.parametrize(
    ("algo", "kind", "message"),
    [
        ("pg", model(), r"lacks the method Mine.forward\(obs\), which must return probabilities of \[N, 2\]"),
        ("pg", model(forward=lambda self, obs: self.fc(obs)), "end it with a softmax"),
        ("pg", model(forward=lambda self, obs: softmax(self.fc(obs), axis=0)), "softmax over the last axis"),
        (
            "pg",
            model(forward=lambda self, obs: self.fc(obs[:, :3])),
            r"trial batch of obs \[N, 4\], at .*test_contract",
        ),
        ("pg", model(forward=policy, logits=lambda self, obs: obs), r"logits of \[N, 2\].*returned \[3, 4\]"),
        ("pg", model(forward=policy, logits=lambda self, obs: 5 * self.fc(obs)), "different policies"),
        ("pg", Listed, "Listed's front will not be trained"),
        ("pg", model(paddle.nn.Layer, forward=policy), "must be a parl.Model"),
        ("pg", lambda: Relu(4, 2), r"built as <lambda>\(obs_dim, act_dim\)"),
        ("pg", Relu(4, 2), "must be a class"),
        ("pg", lambda *sizes: parl.Model(), "no weights to train"),
        ("dqn", model(forward=lambda self, obs: (self.fc(obs), obs)), r"action values of \[N, 2\].*a tuple"),
        ("ppo", model(forward=policy), r"lacks the method Mine.policy_and_value\(obs\).*values of \[N, 1\]"),
        (
            "ppo",
            model(forward=policy, policy_and_value=lambda self, obs: (self.fc(obs), obs[:, 0])),
            r"and \[3\]$",
        ),
        ("ppo", NoSpread, r"log_std must be a parameter of shape \[1\]"),
    ],
)
def test_a_misfit_is_named_before_anything_is_written(workdir, algo, kind, message):
    with pytest.raises(ValueError, match=message):
        train(algo, "Pendulum-v1" if kind is NoSpread else "CartPole-v1", model=kind)
    assert os.listdir() == []


def test_a_model_with_noise_of_its_own_is_not_taken_for_two_policies(workdir):
    def logits(self, obs):
        return self.fc(obs) + paddle.randn([2])

    noisy = model(logits=logits, forward=lambda self, obs: softmax(self.logits(obs)))
    assert tiny_run("pg", "run", model=noisy).steps >= 200


def test_a_stored_run_with_such_a_model_still_opens_and_resumes(workdir, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("parl_agents.nn.contract._warn_of_loose_layers", lambda *_: None)
        tiny_run("pg", "run", model=Listed)
    with pytest.warns(UserWarning, match="Listed's front will not be trained"):
        assert train(resume="run", model=Listed, steps=400, quiet=True).steps >= 400
        first, second = (load_agent("run", model=Listed).alg.model.front[0].weight for _ in range(2))
    assert first.tolist() == second.tolist()


def test_a_small_matrix_is_flat_for_our_network_and_keeps_its_axes_for_a_users(workdir):
    shapes = []
    tiny_run("dqn", "mine", Grid, model=lambda shape, count: shapes.append(shape) or QNetwork(shape, count))
    assert set(shapes) == {(1, 10, 10)}
    assert load_agent(tiny_run("dqn", "ours", Grid).output).alg.model.parameters()[0].shape == [100, 8]


@pytest.mark.parametrize(("algo", "kind"), [("bc", CloningModel), ("diffusion", Denoiser)])
def test_imitation_takes_a_model_of_the_users_own(workdir, algo, kind):
    settings = {"dataset": store(demonstrate(Beacon, 3), workdir), "steps": 2, "batch_size": 4, "quiet": True}
    settings |= {"pred_horizon": 2, "action_horizon": 1}
    assert train(algo, model=lambda *parts: kind(*parts, hidden=[5]), **settings).steps == 2
    with pytest.raises(ValueError, match="lacks the method Mine"):
        train(algo, model=model(), **settings)
