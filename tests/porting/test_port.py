import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from parl_agents.porting.lint.review import review
from parl_agents.porting.traps import TRAPS, table
from tests.porting.old_scripts import CORRIDOR, TRAIN, TRIAD
from tests.porting.support import ROOT, section, write

GYM = "import gymnasium as gym\nenv = gym.make('CartPole-v1')\n"
PARL = "from parl_agents.compat import parl\nimport paddle, numpy as np\n"
CATEGORICAL = PARL + "from paddle.distribution import Categorical\n"


def found(path="."):
    return [(finding.line, finding.trap) for finding in review(Path(path)).findings]


def apply(path="."):
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=review(Path(path)).patch, check=True)


@pytest.mark.thorough
def test_the_patched_program_runs_under_plain_python_and_has_no_findings(workdir, command):
    write(workdir, train=TRAIN, triad=TRIAD)
    before = Path("train.py").read_bytes()
    findings = command("port", "train.py", "--json").json["findings"]
    assert {(f["file"], f["line"]) for f in findings if f["trap"] == "zero-d"} == {
        ("triad.py", 25),
        ("triad.py", 32),
    }
    assert all(f["problem"] and f["fix"] and f["link"].startswith("docs/porting.md#") for f in findings)
    assert all(f["chinese_link"] == f"docs/porting.zh-CN.md#{f['trap']}" for f in findings)
    patch = command("port", ".", "--diff").out
    assert Path("train.py").read_bytes() == before
    subprocess.run(["patch", "-p1"], input=patch.encode(), check=True)
    assert found() == []
    assert "truncated, info = env.step(action)  # 走一步\n        done = terminated or" in Path(
        "train.py"
    ).read_text("utf-8")
    assert float(subprocess.check_output([sys.executable, "train.py", "60"]).split()[-1]) > 60


@pytest.mark.parametrize(
    ("source", "trap"),
    [
        (GYM + "obs = env.reset()", "reset"),
        (GYM + "a, b, c, d = env.step(0)", "step"),
        (GYM + "env.seed(1)", "seed"),
        (GYM + "env.render(mode='rgb_array')", "render"),
        (GYM + "gym.make('LunarLander-v2')", "retired-id"),
        (GYM + "gym.make('PongNoFrameskip-v4')", "atari-id"),
        (GYM + "gym.wrappers.Monitor(env, 'videos')", "old-gym-name"),
        (PARL + "from parl.utils import logger as log\nlog.set_dir('x')", "set-dir"),
        (PARL + "agent.restore('x')", "restore"),
        (PARL + "parl.connect('localhost:8010')", "xparl"),
        (PARL + "import os\nos.system('xparl start --port %d' % 1)", "xparl"),
        (PARL + "parl.algorithms.DQN(model, lr=1)", "integer-rate"),
        (PARL + "def policy():\n    return mean, log_std\nparl.algorithms.PPO(model, 0.2)", "old-ppo"),
        (PARL + "best = paddle.argmax(q)\nbest.numpy()[0]", "zero-d"),
        (PARL + "x = critic_loss.cpu().numpy()\nx[0]", "zero-d"),
        (PARL + "np.array(x, copy=False)", "array-call"),
        (PARL + "np.NaN", "removed-name"),
        (PARL + "if parl.__version__ != '2.0.3': exit(1)", "version-check"),
        (PARL + "from paddle import fluid", "unused-fluid"),
        (PARL + "paddle.io.DataLoader.from_generator(5)", "from-generator"),
        (
            CATEGORICAL + "out = paddle.nn.functional.softmax(x)\nm = Categorical(out)\nm.sample([1])",
            "categorical-probs",
        ),
        (CATEGORICAL + "Categorical(logits).log_prob(a)", "categorical-logits"),
        (CATEGORICAL + "def forward(x): return Categorical(probs)\nnet(x).sample([1])", "categorical-probs"),
        (
            CATEGORICAL + "def act(x):\n m = Categorical(probs)\n return x, m\nv, d = act(1)\nd.entropy()",
            "categorical-probs",
        ),
    ],
)
def test_a_trap_is_found_at_its_line(workdir, source, trap):
    write(workdir, script=source)
    assert (source.count("\n") + 1, trap) in found()


@pytest.mark.parametrize(
    "source",
    [
        GYM + "obs, _ = env.reset(seed=1)\nobs = env.reset()[0]\nresult = env.step(0)\noptimizer.step()",
        GYM + "state = env.reset()\nstate = state[0]\nenv.action_space.seed(0)",
        "from simulator import Plant\nenv = Plant()\nobs = env.reset()\nobs, reward, done, info = "
        "env.step(0)",
        PARL + "action.numpy()[0]\nq.argmax(axis=1).numpy()[0]\nnp.float32\nnp.bool_\n'np.float import gym'",
        PARL + "from parl.utils import logger\nimport parl\nassert paddle.__version__ >= '2.0'",
        CATEGORICAL + "Categorical(probs.log()).entropy()\nCategorical(logits).sample([1])",
    ],
)
def test_sound_code_has_no_findings(workdir, source):
    write(workdir, script=source)
    assert found() == []


@pytest.mark.parametrize("path", ["examples", "benchmarks", "train.py"])
def test_our_own_programs_have_no_findings(path):
    assert found(ROOT / path) == []


def test_a_module_may_import_parl_plainly_only_after_compat(workdir):
    write(workdir, model="import parl", main=PARL + "import model")
    assert found() == []
    write(workdir, main="import model\n" + PARL)
    assert found() == [(1, "import-parl")]


@pytest.mark.parametrize(
    "maker", ["import corridor\nenv = gym.make('Corridor-v0')", "from sim import S\nenv = S()"]
)
def test_half_a_move_to_gymnasium_is_not_patched(workdir, maker):
    write(
        workdir, corridor=CORRIDOR, main=f"import gym\n{maker}\nobs = env.reset()\no, r, d, i = env.step(0)"
    )
    assert {(1, "import-gym"), (5, "step")} <= set(found("main.py"))
    assert review(Path("main.py")).patch == b""


@pytest.mark.parametrize(("head", "encoding"), [("# coding: gbk", "gbk"), ("# 中文", "utf-8-sig")])
def test_the_patch_keeps_encoding_line_ends_and_layout(workdir, head, encoding):
    old = """
        import os, gym
        if True:
        \tassert gym.__version__ == '0.18.0'  # 版本
        env = gym.make("Pendulum-v0"); 名字 = "摆"; obs = env.reset()
        for _ in range(_): (obs, r,
                            self.done, _) = env.step(a)"""
    new = """
        import os, gymnasium as gym
        if True:
        \tpass  # 版本
        env = gym.make("Pendulum-v1"); 名字 = "摆"; obs = env.reset()[0]
        for _ in range(_): (obs, r,
                            terminated, truncated, _) = env.step(a); self.done = terminated or truncated"""
    old, new = ((head + text.replace("\n        ", "\r\n")).encode(encoding) for text in (old, new))
    Path("旧 脚本.py").write_bytes(old)
    apply()
    assert Path("旧 脚本.py").read_bytes() == new


@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {}])
def test_a_notebook_is_read_by_cell_and_patched_in_place(workdir, style):
    def notebook(*cells):
        code = [{"cell_type": "code", "source": cell.splitlines(True), "outputs": []} for cell in cells]
        return json.dumps({"cells": [{"cell_type": "markdown", "source": ["import gym"]}, *code]}, **style)

    same = ["%%bash\nimport gym", "print 'two'"]
    Path("a.ipynb").write_text(notebook("!pip list\nimport gym  # 环境", "obs = env.reset()", *same), "utf-8")
    findings = review(Path("a.ipynb")).findings
    assert [(f.cell, f.line, f.trap) for f in findings] == [
        (2, 2, "import-gym"),
        (3, 1, "reset"),
        (5, 1, "unreadable"),
    ]
    apply()
    expected = notebook("!pip list\nimport gymnasium as gym  # 环境", "obs, _ = env.reset()", *same)
    assert Path("a.ipynb").read_text("utf-8") == expected


def test_files_that_do_not_parse_are_named_and_nothing_is_run(workdir, command):
    write(workdir, a="x = 1\nprint 'hello'", d="import gym\nopen('ran', 'w')")
    Path("b.py").write_bytes("# 中文".encode("gbk"))
    Path("c.ipynb").write_text("[]")
    result = command("port", ".")
    assert re.findall(r"^(\S+): (.{14})", result.out, re.MULTILINE) == [
        *((place, "This file does") for place in ("a.py:2", "b.py:1", "c.ipynb:1")),
        ("d.py:1", "gym gets no mo"),
    ]  # fmt: skip
    assert result.out.count("In Chinese: docs/porting.zh-CN.md#import-gym") == 1
    assert result.status == 0 and not Path("ran").exists()
    assert command("port", "absent").status == 2


def test_the_guide_shows_the_list_of_traps():
    assert table(silent=True) in section("Silent wrong results"), "paste in traps.table(silent=True)"
    assert table(silent=False) in section("Loud failures"), "paste in traps.table(silent=False)"
    code = "".join(path.read_text("utf-8") for path in (ROOT / "parl_agents/porting").rglob("*.py"))
    assert [key for key in TRAPS if code.count(f'"{key}"') < 2] == []


def test_the_guides_triad_before_is_listed_and_after_gives_its_losses(workdir):
    before, after = re.findall(r"```py\w*\n(.*?)```", section("PARL 1.x and paddle.fluid"), re.DOTALL)
    write(workdir, script=before)
    assert "fluid" in dict(found()).values() and review(workdir).patch == b""
    write(workdir, script=after)
    assert found() == []

    names = {}
    exec(after, names)
    agent, rng = names["agent"], np.random.RandomState(0)
    weights = agent.alg.model.get_weights()
    agent.alg.model.set_weights({name: rng.randn(*old.shape).astype("f4") for name, old in weights.items()})
    obs = rng.randn(3, 4)
    losses = [agent.learn(obs, [0, 1, 1], [3, 2, 1]) for _ in range(3)]
    assert losses == pytest.approx(
        [10.01822, 9.459149, 8.896764], rel=1e-4
    )  # from the first listing, on Paddle 1.8.5
    assert agent.sample(obs[0]) in (0, 1)
