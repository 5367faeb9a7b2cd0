"""Whatever an algorithm holds is saved or refused, never dropped."""

import itertools
import threading

import numpy as np
import paddle
import pytest

from parl_agents import train
from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.storage import checkpoint
from tests.plugins import Drift, Hoarder, Hoarding, Relu
from tests.support import assert_same_arrays, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
BATCH = np.random.default_rng(0).normal(size=(8, 4)), np.arange(8) % 2, np.arange(8)
OPTIMIZERS = ["SGD", "Momentum", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSProp", "Lamb", "NAdam"]
OPTIMIZERS += ["RAdam", "ASGD", "Rprop"]


def assert_continues_alike(build, updates):
    first, second = build(), build()
    for _ in range(updates):
        first.learn(*BATCH)
    first.save("agent")
    second.restore("agent")
    assert [first.learn(*BATCH) for _ in range(8)] == [second.learn(*BATCH) for _ in range(8)]
    np.testing.assert_equal(first.alg.model.get_weights(), second.alg.model.get_weights())


def changed(change):
    """Hoarding, with something done to each agent that it builds."""

    def build_agent(config, encoder, model=None):
        agent = Hoarding.build_agent(config, encoder)
        change(agent)
        return agent

    return type("Hoarding", (Hoarding,), {"build_agent": staticmethod(build_agent)})


@pytest.mark.parametrize("updates", [0, 1, 5])
def test_every_kind_of_state_continues_exactly(workdir, updates):
    assert_continues_alike(lambda: PolicyAgent(Hoarder(PolicyModel(4, 2, [3]), lr=0.05)), updates)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_of_paddles_optimisers_continues_exactly(workdir, name):
    def build():
        algorithm = PolicyGradient(PolicyModel(4, 2, [3]), lr=0.05)
        algorithm.optimizer = getattr(paddle.optimizer, name)(0.05, parameters=algorithm.model.parameters())
        return PolicyAgent(algorithm)

    assert_continues_alike(build, 3)


@pytest.mark.filterwarnings("error")
def test_a_run_of_such_an_algorithm_resumes_exactly(workdir):
    train(Hoarding, output="straight", quiet=True, device="cpu", eval_episodes=1)
    train(Hoarding, output="stopped", steps=40, quiet=True, device="cpu", eval_episodes=1)
    for steps in (50, 200):
        train(Hoarding, resume="stopped", steps=steps, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert log_rows("straight") == log_rows("stopped")


def test_a_value_that_never_changed_follows_the_new_agent(workdir):
    first, second = (PolicyAgent(PolicyGradient(PolicyModel(4, 2), lr=lr)) for lr in (0.1, 0.001))
    first.learn(*BATCH)
    first.save("agent")
    second.restore("agent")
    assert second.alg.optimizer.get_lr() == 0.001


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (itertools.count, "agent.extra, a count"),
        (lambda: {"guard": threading.Lock()}, "agent.extra.guard, a lock"),
        (lambda: paddle.optimizer.LBFGS(parameters=Relu(1, 1).parameters()), "agent.extra, a LBFGS"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_anything_is_written(workdir, monkeypatch, value, message):
    algorithm = changed(lambda agent: setattr(agent, "extra", value()))
    with pytest.raises(ValueError, match=message):
        train(algorithm, output="run", quiet=True)
    assert not (workdir / "run").exists()
    monkeypatch.setattr(PolicyAgent, "unsaved", ("extra",))
    assert train(algorithm, output="run", steps=10, quiet=True).steps == 10


def test_what_appears_only_while_learning_is_refused_at_the_first_update(workdir, monkeypatch):
    learn = Hoarder.learn
    monkeypatch.setattr(
        Hoarder, "learn", lambda self, *batch: setattr(self, "new", Drift()) or learn(self, *batch)
    )
    with pytest.raises(ValueError, match=r"cannot bring back new\.level"):
        train(Hoarding, quiet=True)


def test_a_model_with_such_an_attribute_is_refused_too(workdir):
    class Locked(Relu):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.guard = threading.Lock()

    with pytest.raises(ValueError, match=r"model\.guard, a lock"):
        tiny_run("pg", "run", model=Locked)
    Locked.unsaved = ("guard",)
    assert tiny_run("pg", "run", model=Locked).steps >= 200


def test_state_in_slots_is_saved(workdir):
    class Count:
        __slots__ = ("value",)

    def build(value):
        agent = PolicyAgent(PolicyGradient(PolicyModel(4, 2), lr=0.1))
        agent.count = Count()
        agent.count.value = value
        return agent

    first, second = build(0), build(0)
    first.count.value = 7
    first.save("agent")
    second.restore("agent")
    assert second.count.value == 7


def test_a_function_that_is_swapped_while_learning_is_refused(workdir):
    class Switching(Relu):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.squash = paddle.tanh

        def forward(self, obs):
            if self.training:
                self.squash = paddle.sin
            return super().forward(self.squash(obs))

    with pytest.raises(ValueError, match=r"model\.squash, which has changed"):
        tiny_run("pg", "run", model=Switching)


def test_a_run_is_not_resumed_by_code_that_holds_other_things(workdir):
    larger = changed(lambda agent: setattr(agent.alg, "extra", Relu(1, 1)))
    for folder, began, resumes in [("a", Hoarding, larger), ("b", larger, Hoarding)]:
        train(began, output=folder, steps=10, quiet=True)
        with pytest.raises(ValueError, match=r"cannot continue exactly\. extra: found in"):
            train(resumes, resume=folder, steps=20, quiet=True)


def test_an_agent_that_draws_from_a_global_generator_resumes_exactly(workdir, monkeypatch):
    monkeypatch.setattr(Drift, "__call__", lambda self: np.random.rand())
    before = np.random.get_state()[1].copy()
    train(Hoarding, steps=200, output="straight", quiet=True)
    train(Hoarding, steps=100, output="stopped", quiet=True)
    train(Hoarding, resume="stopped", steps=200, quiet=True)
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    np.testing.assert_array_equal(np.random.get_state()[1], before)


def test_resuming_under_another_kernel_says_so(workdir):
    tiny_run("pg", "run")
    checkpoint.write("run/last.safetensors", checkpoint.read("run/last.safetensors") | {"kernel": 1})
    with pytest.warns(UserWarning, match="another kernel"):
        train(resume="run", steps=400, quiet=True)


def test_a_layer_that_its_model_keeps_in_evaluation_mode_stays_so():
    model = Relu(4, 2)
    model.fc1.eval()
    seen = []
    for layer in (model.fc1, model.fc2):
        layer.register_forward_pre_hook(lambda layer, inputs: seen.append(layer.training))
    agent = PolicyAgent(PolicyGradient(model, lr=0.1))
    agent.eval()
    agent.learn(*BATCH)
    assert (seen, model.training) == ([False, True], False)
