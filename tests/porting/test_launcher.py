import importlib.util
import json
import subprocess
import sys

import pytest

from tests.porting.old_scripts import TRAIN, TRIAD
from tests.porting.support import launch, passes, write


@pytest.mark.thorough
def test_an_old_script_learns_and_each_adaptation_is_said_once(workdir):
    done = passes(workdir, TRAIN, "60", triad=TRIAD)
    assert float(done.stdout.split()[-1]) > 60  # an untrained policy lasts about 10 steps
    assert done.notes == {
        "import-gym": "script.py:2", "import-parl": "script.py:5", "parl-env": "script.py:6",
        "version-check": "script.py:9", "compat-wrapper": "script.py:14", "reset": "script.py:14",
        "step": "script.py:18", "seed": "script.py:27", "numpy-integer": "script.py:29",
        "zero-d": "triad.py:32", "removed-name": "triad.py:28",
    }  # fmt: skip
    lines = [line for line in done.stderr.splitlines() if ": note: " in line]
    assert len(lines) == len(set(lines)) == 12
    assert "triad.py:25: note: as at triad.py:32 (zero-d)" in lines
    chinese = [line for line in done.stderr.splitlines() if "porting.zh-CN.md" in line]
    assert chinese == ["    In Chinese: docs/porting.zh-CN.md#import-gym"]
    assert sorted(path.name for path in workdir.iterdir()) == ["script.py", "triad.py"]


def test_the_script_sees_what_python_would_give_it(workdir):
    source = "import sys, json; print(json.dumps([sys.argv, __name__, __file__, sys.path[0]])); sys.exit(7)"
    words = ["--help", "--max_episodes=3", "--", "--gym", "a b", "--json", ""]
    done = launch(workdir, source, *words)
    plain = subprocess.run([sys.executable, "script.py", *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (7, "")
    assert json.loads(done.stdout) == json.loads(plain.stdout)


@pytest.mark.parametrize(
    "source", ["import helper\nhelper.fail()", "float('x')", "import numpy\nnumpy.zeros(2)[5] = 1", "def f(:"]
)
def test_its_own_errors_keep_their_tracebacks(workdir, source):
    done = launch(workdir, source, helper="def fail():\n    raise OSError('mine')")
    plain = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    def lines(text):
        return [line for line in text.splitlines() if line.strip(" ^~") and "Traceback" not in line]

    assert done.returncode == 1
    assert lines(done.stderr) == lines(plain.stderr)


def test_numpy_as_it_was(workdir):
    source = """
        import collections, math, time
        import numpy as np
        from numpy import Inf
        assert (np.float, np.int, np.NINF, Inf) == (float, int, -math.inf, math.inf)
        assert isinstance([], collections.Iterable) and time.clock() > 0
        assert not hasattr(np, "object") and not hasattr(np, "nonsense")
        one = np.array([2.5])
        assert (float(one), int(one), math.floor(one), "%.1f" % one) == (2.5, 2, 2, "2.5")
        row, table = np.zeros(2), {}
        row[0] = table[0] = one
        row[1] += one
        assert row.tolist() == [2.5, 2.5] and table[0] is one
        assert np.array([(np.zeros(4), 1, 0.5)] * 3).shape == (3, 3)
        assert np.array([1, 2], copy=False).sum() == 3 and np.zeros(None).shape == ()
        assert np.array([one, 1.0], dtype="float32").tolist() == [2.5, 1]
        size = np.int64(3)
        assert isinstance(size, int) and type(size) is int
        is_int = isinstance(size, int)
        assert not is_int
        if np.__version__ != "1.19.5":
            raise SystemExit(3)
        if np.__version__ < "1.20":
            raise SystemExit(4)
    """
    notes = passes(workdir, source).notes
    assert set(notes) == {"removed-name", "one-element", "array-call", "numpy-integer", "version-check"}


@pytest.mark.thorough
def test_paddle_as_it_was(workdir):
    source = """
        import os, sys
        assert "paddle" not in sys.modules  # so that the script can still choose its devices
        import pickle, numpy as np, paddle, paddle.fluid as fluid
        from paddle.distribution import Categorical
        from parl import layers
        from parl.core.paddle.policy_distribution import CategoricalDistribution
        paddle.seed(0)
        x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
        total = x.sum()
        assert total[0] == total.numpy()[0] == (total.numpy() * 2)[0] / 2 == 3 and len(total) == 1
        assert np.concatenate([total.numpy()] * 2).tolist() == [3, 3] and np.mean([total.numpy()]) == 3
        assert type(pickle.loads(pickle.dumps(total.numpy()))) is np.ndarray
        assert total.unsqueeze(1).shape == [1, 1] and float(x[:1]) == 1
        paddle.concat([x[0], 3 * x[1]]).sum().backward()
        assert x.grad.tolist() == [1, 3]
        flags = paddle.to_tensor([0, 1])
        for product in (x / 4 * flags, flags * (x / 4), x / 4 * (flags > 0)):
            assert product.tolist() == [0, 0.5]
        assert (x * x.astype("float64")).dtype == (x * np.ones(2)).dtype == paddle.float32
        layer = paddle.nn.Linear(2, 1)
        layer.set_state_dict({"weight": np.float64(2) * np.ones((2, 1), "float32"), "bias": np.zeros(1)})
        assert layer(paddle.to_tensor(np.ones(2))).tolist() == [4]
        paddle.jit.save(layer, "policy", [paddle.static.InputSpec([None, 2])])
        assert paddle.jit.load("policy")(paddle.ones([1, 2])).tolist() == [[4]]
        skewed = Categorical(paddle.to_tensor([0.1, 0.9]))
        assert abs(skewed.sample([4000]).numpy().mean() - 0.9) < 0.02
        assert abs(skewed.entropy().item() - 0.325083) < 1e-5
        logits = paddle.to_tensor([[-1.0, 2.0], [-9.0, 9.0]])
        assert abs(Categorical(logits).entropy()[0].item() - 0.190865) < 1e-5
        Categorical(logits).log_prob(flags)
        assert CategoricalDistribution(logits).sample()[1] == 1
        loader = paddle.io.DataLoader.from_generator(capacity=5)
        loader.set_batch_generator(lambda: iter([[np.ones(2), np.zeros(2)]]))
        assert [[part.tolist() for part in batch] for batch in loader()] == [[[1, 1], [0, 0]]]
    """
    assert set(passes(workdir, source).notes) == {
        "import-parl", "unused-fluid", "zero-d", "one-element", "mixed-types", "categorical-probs",
        "categorical-logits", "categorical-shape", "sampling-id", "from-generator", "float64", "pickle",
    }  # fmt: skip


def test_the_silent_traps_of_parl_are_disarmed(workdir):
    source = """
        import io, os, pathlib, pickle
        import gym, numpy as np, paddle, parl, pytest
        from parl.env import ActionMappingWrapper, CompatWrapper
        from parl.utils import logger
        from triad import Agent, Model

        env = CompatWrapper(gym.make("MountainCar-v0"))
        env.seed(1)
        first = env.reset()
        for _ in range(150):
            env.step(0)
        assert not np.array_equal(env.reset(), first)
        assert [env.step(0)[2] for _ in range(200)].index(True) == 199

        class Echo(gym.Env):
            action_space = gym.spaces.Box(np.float32([-1, 0]), np.float32([1, 10]))
            def step(self, action):
                return action
        assert ActionMappingWrapper(Echo()).step(np.zeros(2)).tolist() == [0, 5]

        os.mkdir("logs")
        for name in ("logs/log.log", "logs/thesis.txt"):
            pathlib.Path(name).write_text("mine")
        logger.set_dir("logs")
        logger.info("new")
        assert pathlib.Path("logs/thesis.txt").read_text() == "mine"
        assert pathlib.Path("logs/log.log").read_text().startswith("mine")

        saved, same, wider = (Agent(parl.algorithms.PolicyGradient(Model(4, n), 0.1)) for n in (2, 2, 3))
        saved.save("model.ckpt")
        same.restore("model.ckpt")
        assert (same.alg.model.fc2.weight == saved.alg.model.fc2.weight).all()
        with pytest.raises(ValueError, match=r"fc2.weight is .32, 2. in the file and .32, 3. in the model"):
            wider.restore("model.ckpt")
        assert (wider.alg.model.fc1.weight != saved.alg.model.fc1.weight).all()

        saved.learn(np.ones((2, 4)), [0, 1], [1, 2])
        adam = saved.alg.optimizer.state_dict()
        paddle.save({"adam": adam, "best": np.float64(3), "t": [paddle.ones([2])]}, "all")
        assert paddle.load("all")["best"] == 3

        class Marker:
            def __reduce__(self):
                return os.mkdir, ("ran",)
        for protocol in (0, 4):
            pathlib.Path("bad.ckpt").write_bytes(data := pickle.dumps({"fc1.weight": Marker()}, protocol))
            for load in (same.restore, paddle.load, lambda path: paddle.load(io.BytesIO(data))):
                with pytest.raises(ValueError, match="nothing in it was run"):
                    load("bad.ckpt")
        assert not os.path.exists("ran")
    """
    notes = passes(workdir, source, triad=TRIAD).notes
    assert {"compat-wrapper", "action-mapping", "set-dir", "restore", "pickle"} <= set(notes)


@pytest.mark.thorough
def test_ppo_as_parl_2_0_called_it(workdir):
    source = """
        import math, paddle, parl
        class Model(parl.Model):
            def __init__(self):
                super().__init__()
                self.fc = paddle.nn.Linear(1, 1)
            def policy(self, obs):
                log_std = paddle.full([1], math.log(2))
                return 0 * self.fc(obs), log_std
            def value(self, obs):
                return 0 * self.fc(obs)
        ppo = parl.algorithms.PPO(Model(), 0.2, 0.5, 0.0, 3e-4, 1e-5, 0.5)
        ones = paddle.ones([2, 1])
        value, action, log_prob = ppo.sample(ones)
        peak = -math.log(2 * math.sqrt(2 * math.pi))
        assert paddle.allclose(log_prob, peak - action**2 / 8, atol=1e-5)
        value_loss, policy_loss, _ = ppo.learn(ones, 0 * ones, 0 * ones, 2 * ones, peak * ones, 3 * ones)
        assert abs(value_loss[0] - 2) < 1e-5 and abs(policy_loss[0] + 3) < 1e-5
    """
    assert "old-ppo" in passes(workdir, source).notes


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (
            "import paddle\nfrom paddle import fluid\npaddle.nn\nfluid.layers.While(1)",
            "script.py:4: This part of fluid is not covered. It is `paddle.fluid.layers.While`",
        ),
        (
            "import parl, torch\nclass M(parl.Model):\n    fc = torch.nn.Linear(1, 1)",
            "script.py:2: This uses PARL on",
        ),
    ],
)
@pytest.mark.thorough
def test_what_cannot_be_bridged_is_named(workdir, source, cause):
    done = launch(workdir, source)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "docs/porting.md#" in done.stderr and "Traceback" not in done.stderr
    assert "(in Chinese: docs/porting.zh-CN.md#" in done.stderr


def test_a_spawned_process_gets_the_bridges(workdir):
    source = """
        import multiprocessing, gym, numpy as np
        def work(name):
            return len(gym.make(name).step.__name__) + int(np.ones(1))
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(work, ["CartPole-v0"]) == [5]
    """
    passes(workdir, source)


def test_a_function_for_a_compiler_is_left_as_written(workdir):
    source = """
        def njit(function):
            assert function.__code__.co_names == ("float",)
        @njit
        def kernel(x):
            x[0] = float(x[1])
    """
    passes(workdir, source)


def test_nothing_changes_until_it_is_asked_for(workdir):
    source = """
        import importlib.util, sys, numpy as np
        before = list(sys.meta_path)
        import parl_agents.porting
        assert not importlib.util.find_spec("gym") and "__parl" not in str(dir(__builtins__))
        assert [finder for finder in sys.meta_path if "porting" in type(finder).__module__] == []
        parl_agents.porting.enable()
        import gym
        obs, info = gym.make("MountainCar-v0").reset()
        assert obs.shape == (2,) and np.float is float
    """
    write(workdir, script=source)
    subprocess.run([sys.executable, "script.py"], check=True)


@pytest.mark.skipif(not importlib.util.find_spec("ipykernel"), reason="needs ipykernel")
@pytest.mark.thorough
def test_one_call_in_a_notebook(workdir):
    from jupyter_client.manager import start_new_kernel

    cells = [
        "import parl",  # which fails, as a reader's first try would
        "import parl_agents.porting; parl_agents.porting.enable()",
        "import gym, paddle, parl\nimport numpy as np",
        "!xparl start --port 8010",
        "assert paddle.__version__ == '2.2.0'\nenv = gym.make('MountainCar-v0')\nobs = env.reset()",
        "obs, reward, done, info = env.step(0)\nassert issubclass(parl.Model, paddle.nn.Layer)",
        "assert np.array([[1], 2]).shape == (2,) and paddle.ones([2]).sum().numpy()[0] == 2",
        "obs, info = env.reset()\nassert len(env.step(0)) == 5",
    ]
    manager, client = start_new_kernel(cwd=str(workdir))
    said = []
    # Otherwise the kernel may abort the cell that follows the failing one.
    options = {"timeout": 120, "output_hook": said.append, "stop_on_error": False}
    try:
        replies = [client.execute_interactive(cell, **options) for cell in cells]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert [reply["content"] for reply in replies[1:] if reply["content"]["status"] != "ok"] == []
    text = "".join(message["content"].get("text", "") for message in said)
    assert "In[5]:1: note: The script insists" in text and "not found" not in text


def test_mistakes_in_the_command(command):
    assert "is not a file" in command("run", "absent.py").err
    open("old.ipynb", "w").close()
    assert "porting.enable()" in command("run", "old.ipynb").err
    open("old.py", "w").close()
    assert "such as 0.18" in command("run", "--gym", "new", "old.py").err
