"""PARL 1.x under the launcher, against what Paddle 1.8.5 computed and wrote."""

import json
import math

import numpy as np
import paddle
import pytest

from parl_agents import evaluate, load_agent
from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.porting import restore
from parl_agents.porting.fluid.names import FLUID
from parl_agents.porting.lint.replacements import replacement
from parl_agents.porting.lint.review import review
from parl_agents.storage.fluid import read_tensors, read_weights, write_tensors
from tests.porting.support import HERE, launch, passes, write

OLD = HERE / "fluid"
EXPECTED = json.loads((OLD / "expected.json").read_text())


@pytest.mark.thorough
def test_calls_updates_and_files_are_those_of_paddle_1_8(workdir):
    output = passes(workdir, (OLD / "program.py").read_text(), "saved").stdout
    found = json.loads(output[output.index("{\n") :])
    assert found.keys() == EXPECTED.keys()
    for name, numbers in EXPECTED.items():
        assert found[name] == pytest.approx(numbers, rel=1e-4, abs=1e-4), name
    for file in OLD.glob("*.ckpt"):
        for ours, theirs in zip(read_tensors(workdir / "saved" / file.name), read_tensors(file), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)


def test_an_agent_begins_saves_and_restores_as_it_did(workdir):
    source = """
        import os, socket
        import paddle.fluid as fluid, numpy as np, parl, pytest
        from parl import layers
        from parl.utils import action_mapping, machine_info

        class Model(parl.Model):
            def __init__(self):
                self.conv = layers.conv2d(num_filters=60, filter_size=5)
                self.fc = layers.fc(size=140, act="softmax")

            def forward(self, obs):
                return self.fc(self.conv(obs))

        class Agent(parl.Agent):
            def build_program(self):
                self.learn_program = fluid.Program()
                with fluid.program_guard(self.learn_program):
                    self.alg.predict(layers.data("obs", [2, 5, 5]))

            def never_called(self):
                layers.StaticRNN()

        model = Model()
        agent = Agent(parl.algorithms.PolicyGradient(model, lr=0.1))
        first = _, filters, bias, weight = model.get_weights()
        assert filters.std() == pytest.approx((2 / 50) ** 0.5, rel=0.1) and not bias.any()
        assert abs(weight).max() == pytest.approx((6 / 200) ** 0.5, rel=0.01)
        agent.save("as-1.3/model.ckpt")
        agent.save("as-1.4", agent.learn_program)
        assert os.path.isfile("as-1.3/model.ckpt") and os.path.isfile("as-1.4/learn_program")
        for path in ("as-1.3/model.ckpt", "as-1.4"):
            model.set_weights([0 * each for each in first])
            agent.restore(path)
            assert (model.get_weights()[3] == weight).all()
        with pytest.raises(ValueError, match="does not fit this program"):
            agent.restore(os.sys.argv[1])
        with pytest.raises(RuntimeError, match=r"script.py:12: obs has no value"):
            agent.fluid_executor.run(agent.learn_program)
        assert action_mapping(0.5, -2.0, 6.0) == 4
        socket.socket = None
        assert machine_info.get_ip_address() == "127.0.0.1"
    """
    done = passes(workdir, source, OLD / "dqn.ckpt")
    assert done.notes["fluid-call"] == "script.py:21"
    assert "script.py:9: note: It is `nn.Linear(60, 140)`, on a flattened input." in done.stderr


@pytest.mark.thorough
def test_a_dygraph_script_saves_and_stops_at_what_is_not_covered(workdir):
    source = """
        import numpy as np, paddle.fluid as fluid
        from paddle.fluid.dygraph.nn import Linear, NCE
        with fluid.dygraph.guard():
            saved, loaded = Linear(2, 3), Linear(2, 3)
            fluid.save_dygraph(saved.state_dict(), "net")
            loaded.set_dict(fluid.load_dygraph("net")[0])
            print(np.array_equal(saved.weight.numpy(), loaded.weight.numpy()))
            NCE(1, 1)
    """
    done = launch(workdir, source)
    assert (done.returncode, done.stdout) == (2, "True\n")
    assert "error: script.py:8: This part of fluid is not covered" in done.stderr


@pytest.mark.thorough
def test_parl_1_1_is_found_in_a_module_that_is_reached_through_the_folder_above(workdir):
    (workdir / "game").mkdir()
    model = """
        import parl.layers as layers
        from parl.framework.model_base import Model
        class Values(Model):
            def __init__(self):
                self.value = layers.fc(size=2)
    """
    write(workdir, model=model)
    source = """
        import sys
        sys.path.append("..")
        from paddle import fluid
        from parl.algorithms.dqn import DQN
        from model import Values
        dqn = DQN(Values(), {"action_dim": 2, "gamma": 0.9, "lr": 0.1})
        obs = getattr(fluid, "data")("obs", [None, 3])
        dqn.define_predict(obs), dqn.target_model.value(obs)
        getattr(fluid, "Executor")().run(getattr(fluid, "default_startup_program")())
        dqn.sync_target(-1)
        assert (dqn.model.get_weights()[1] == dqn.target_model.get_weights()[1]).all()
    """
    passes(workdir / "game", source)


class Ported(parl.Model):
    def __init__(self, hidden=5):
        super().__init__()
        self.middle, self.head = paddle.nn.Linear(8, hidden), paddle.nn.Linear(hidden, 3)
        self.eye = paddle.nn.Conv2D(2, 2, 3, 2)

    def forward(self, obs):
        return self.head(self.middle(paddle.nn.functional.relu(self.eye(obs)).flatten(1)).tanh())


@pytest.mark.parametrize("name", ["dqn.ckpt", "dqn-with-adam.ckpt"])
def test_an_old_checkpoint_restores_into_the_ported_model(name):
    restore(model := Ported(), OLD / name)
    values = model(paddle.linspace(-1, 1, 50).reshape([1, 2, 5, 5]))[0].tolist()
    assert values == pytest.approx(EXPECTED["saved values"], abs=1e-5)
    with pytest.raises(InputError, match="does not fit this model"):
        restore(Ported(hidden=6), OLD / name)


def test_the_eleventh_layer_is_not_taken_for_the_third(workdir):
    order = sorted(range(12), key=str)
    write_tensors(workdir / "deep", [np.full(shape, at, "f4") for shape in [2, (2, 2)] for at in order])
    assert [each.mean() for each in read_weights(workdir / "deep").values()] == np.arange(12).repeat(
        2
    ).tolist()


class Leaning(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.only = paddle.nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return paddle.nn.functional.softmax(self.only(obs))


def test_an_old_policy_is_played_once_its_model_is_named(workdir):
    write_tensors(workdir / "old.ckpt", [np.zeros(2, "f4"), np.float32([[0, 0], [0, 0], [0, 1], [0, 1]])])
    with pytest.raises(InputError, match=r"from PARL 1\.x.*--model"):
        evaluate("old.ckpt", "CartPole-v1")
    probabilities = load_agent("old.ckpt", model=Leaning).probabilities([0, 0, 1, 1])
    assert probabilities[1] == pytest.approx(1 / (1 + math.exp(-2)))
    (workdir / "old.ckpt").write_bytes((workdir / "old.ckpt").read_bytes()[:-1])
    with pytest.raises(InputError, match=r"not a whole PARL 1\.x checkpoint"):
        load_agent("old.ckpt", model=Leaning)


def test_port_gives_each_call_its_replacement(workdir):
    covered = [name for key, part in FLUID.items() for name in (part if isinstance(part, dict) else [key])]
    assert [name for name in covered if not replacement(name)] == []
    source = """
        from parl import layers
        from parl.utils import action_mapping
        head = layers.fc(size=2 * n, act="tanh")
        best = layers.reduce_max(q, dim=1)
        best.stop_gradient = True
        action_mapping(a, low, high)
    """
    write(workdir, script=source)
    fixes = {found.line: found.fix for found in review(workdir).findings if found.trap == "fluid"}
    for line, words in {
        3: "Linear(INPUTS, 2 * n)`, and apply `F.tanh",
        4: "x.max(",
        5: "detach",
        6: "low +",
    }.items():
        assert words in fixes[line]


def test_a_package_that_pip_put_elsewhere_is_not_the_users(workdir):
    from parl_agents.porting.notes import is_users

    (workdir / "sim-1.0.dist-info").mkdir()
    (workdir / "sim-1.0.dist-info" / "RECORD").write_text("sim/core.py,,\nsingle.py,,\n")
    found = [is_users(str(workdir / name)) for name in ("sim/core.py", "single.py", "train.py")]
    assert found == [False, False, True]
