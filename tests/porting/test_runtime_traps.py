"""Each test shows one trap of docs/porting.md and the line that works.

The first half fails, with that news, when upstream fixes the trap.
"""

import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from parl_agents.compat import parl
from tests.porting.support import still_broken

# isort: split
import paddle
import paddle.nn.functional as F
from paddle.distribution import Categorical
from paddle.static import InputSpec


class Model(parl.Model):
    def __init__(self, actions=2):
        super().__init__()
        self.fc = paddle.nn.Linear(4, actions)

    def forward(self, obs):
        return F.softmax(self.fc(obs))


def agent_of(model):
    return parl.Agent(parl.algorithms.PolicyGradient(model, lr=1e-3))


def test_categorical_samples_from_probabilities_as_if_they_were_logits():
    paddle.seed(0)
    probs = paddle.to_tensor([0.1, 0.9])
    with still_broken("Categorical(probs).sample and entropy"):
        assert Categorical(probs).sample([20_000]).numpy().mean() == pytest.approx(0.69, abs=0.02)
        assert float(Categorical(probs).entropy()) == pytest.approx(0.619, abs=1e-3)
    assert paddle.multinomial(probs.tile([20_000, 1])).numpy().mean() == pytest.approx(0.9, abs=0.02)
    assert float(Categorical(probs.log()).entropy()) == pytest.approx(0.325, abs=1e-3)


def test_categorical_log_prob_reads_logits_as_probabilities():
    logits, action = paddle.to_tensor([[-1.0, 2.0]]), paddle.to_tensor([1])
    with still_broken("Categorical(logits).log_prob"):
        assert Categorical(logits).log_prob(action).item() == pytest.approx(0.693, abs=1e-3)
    assert (-F.cross_entropy(logits, action, reduction="none")).item() == pytest.approx(-0.049, abs=1e-3)


def test_categorical_log_prob_of_a_vector_is_a_matrix():
    probs, action = paddle.to_tensor([[0.1, 0.9], [0.5, 0.5], [0.8, 0.2]]), paddle.to_tensor([1, 0, 0])
    with still_broken("log_prob of [N] actions is [N, N]"):
        assert Categorical(probs).log_prob(action).shape == [3, 3]
    log_prob = Categorical(probs).log_prob(action[:, None])[:, 0]
    np.testing.assert_allclose(log_prob.numpy(), np.log([0.9, 0.5, 0.8]), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Skip loading")
def test_restore_skips_layers_of_another_size(tmp_path):
    path, model = str(tmp_path / "model.ckpt"), Model(actions=3)
    agent_of(Model()).save(path)
    before = model.fc.weight.numpy().copy()
    with still_broken("restore goes on with random weights"):
        with pytest.warns(UserWarning, match="Skip loading for fc"):
            agent_of(model).restore(path)
        np.testing.assert_array_equal(model.fc.weight.numpy(), before)
    assert any(model.set_state_dict(paddle.load(path)))
    assert not any(Model().set_state_dict(paddle.load(path)))


def test_optimizer_state_is_named_by_a_process_wide_counter():
    def run(updates, weights=None, moments=None):
        paddle.seed(0)
        algorithm = agent_of(Model()).alg
        if weights:
            algorithm.model.set_weights(weights)
            algorithm.optimizer.set_state_dict(moments)
        for reward in updates:
            algorithm.learn(paddle.ones([1, 4]), paddle.ones([1, 1], "int64"), paddle.full([1, 1], reward))
        return algorithm.model.get_weights(), algorithm.optimizer.state_dict()

    with still_broken("optimizer.state_dict() keys differ between models"):
        assert not run([1.0])[1].keys() & run([1.0])[1].keys()
        with pytest.raises(AssertionError, match="Optimizer set error"):
            run([-5.0], *run([1.0]))
    with paddle.utils.unique_name.guard():
        saved = run([1.0])
    with paddle.utils.unique_name.guard():
        resumed, _ = run([-5.0], *saved)
    np.testing.assert_equal(dict(resumed), dict(run([1.0, -5.0])[0]))


def test_paddle_load_runs_what_a_pickle_asks_for(tmp_path, capsys):
    class Greeting:
        def __reduce__(self):
            return print, ("hello from the file",)

    (tmp_path / "model.ckpt").write_bytes(pickle.dumps({"weight": Greeting()}))
    with still_broken("paddle.load runs code"):
        paddle.load(str(tmp_path / "model.ckpt"), return_numpy=True)
        assert "hello from the file" in capsys.readouterr().out
    model, other, path = Model(), Model(), tmp_path / "model.safetensors"
    save_file(model.get_weights(), path)
    other.set_weights(load_file(path))
    np.testing.assert_array_equal(other.fc.weight.numpy(), model.fc.weight.numpy())


def test_vector_environments_reset_on_the_next_step():
    def rewards(**vector_kwargs):
        envs = gym.make_vec("CartPole-v1", 1, "sync", vector_kwargs, max_episode_steps=2)
        envs.reset(seed=0)
        steps = [envs.step(np.array([0])) for _ in range(3)]
        return [step[1].item() for step in steps], "final_obs" in steps[1][4]

    with still_broken("the step after an episode's end is not a transition"):
        assert rewards() == ([1, 1, 0], False)
    assert rewards(autoreset_mode=gym.vector.AutoresetMode.SAME_STEP) == ([1, 1, 1], True)


def test_reductions_have_no_first_element():
    x = paddle.to_tensor([1.0, 3.0])
    for reduced in (x.argmax(), x.mean()):
        with still_broken("reductions are 0-D"), pytest.raises(IndexError, match="array is 0-dimensional"):
            reduced.numpy()[0]
    assert (int(x.argmax()), float(x.mean())) == (1, 2)


def test_save_inference_model_needs_forward_s_source_and_a_parameter_named_self(tmp_path):
    class Terse(Model):
        def forward(s, obs):
            return s.fc(obs)

    typed = compile("lambda self, obs: self.fc(obs)", "<stdin>", "eval")
    typed_at_a_prompt = type("Typed", (Model,), {"forward": eval(typed)})
    prefix, obs = str(tmp_path / "policy"), paddle.ones([7, 4])
    for model, error, message in [
        (Terse(), ValueError, r"`forward\(\)` requires `obs` arguments"),
        (typed_at_a_prompt(), OSError, "could not get source code"),
    ]:
        with still_broken(f"save_inference_model: {message}"), pytest.raises(error, match=message):
            agent_of(model).save_inference_model(prefix, [[None, 4]], ["float32"])
        paddle.jit.save(paddle.nn.Sequential(model.fc), prefix, [InputSpec([None, 4])])
        np.testing.assert_allclose(paddle.jit.load(prefix)(obs).numpy(), model.fc(obs).numpy(), atol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"policy.json", "policy.pdiparams"}

    model = Model()
    agent_of(model).save_inference_model(prefix, [[None, 4]], ["float32"])
    np.testing.assert_allclose(paddle.jit.load(prefix)(obs).numpy(), model(obs).numpy(), atol=1e-6)


def test_parl_s_categorical_distribution_needs_fluid():
    from parl.core.paddle.policy_distribution import CategoricalDistribution

    logits = paddle.to_tensor([[-50.0, 50.0], [50.0, -50.0]])
    with still_broken("CategoricalDistribution.sample"), pytest.raises(AttributeError, match="'fluid'"):
        CategoricalDistribution(logits).sample()
    assert paddle.multinomial(F.softmax(logits))[:, 0].tolist() == [1, 0]


def test_an_integer_learning_rate_is_a_bare_assertion():
    with still_broken("PolicyGradient(lr=1)"), pytest.raises(AssertionError, match=r"^$"):
        parl.algorithms.PolicyGradient(Model(), lr=1)
    assert parl.algorithms.PolicyGradient(Model(), lr=1.0).optimizer.get_lr() == 1


def test_paddle2onnx_would_install_packages_by_default(tmp_path):
    paddle2onnx, onnxruntime = pytest.importorskip("paddle2onnx"), pytest.importorskip("onnxruntime")
    with still_broken("paddle2onnx.export installs packages"):  # read, since running it would install them
        assert inspect.signature(paddle2onnx.export).parameters["optimize_tool"].default == "polygraphy"
        assert "POLYGRAPHY_AUTOINSTALL_DEPS" in inspect.getsource(paddle2onnx.export)

    model, prefix, obs = Model(), str(tmp_path / "policy"), np.ones((7, 4), np.float32)
    paddle.jit.save(model, prefix, [InputSpec([None, 4], name="obs")])
    paddle2onnx.export(f"{prefix}.json", f"{prefix}.pdiparams", f"{prefix}.onnx", optimize_tool=None)
    (probs,) = onnxruntime.InferenceSession(f"{prefix}.onnx").run(None, {"obs": obs})
    np.testing.assert_allclose(probs, model(paddle.to_tensor(obs)).numpy(), atol=1e-6)
