import os
import signal
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from safetensors import SafetensorError

from parl_agents import evaluate, load_agent, train
from parl_agents.compat import parl
from parl_agents.errors import EnvCrash
from parl_agents.reporting.log import read_metrics
from parl_agents.runtime import evaluator
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import ROOT, assert_same_arrays, log_rows, start, tiny_run, wait_until

pytestmark = pytest.mark.usefixtures("no_curve")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def start_endless_run():
    words = ["--env", "tests.toys:OffsetMatch", "--wrap", "ObsNorm", "--num-envs", 4, "--eval-every", 8]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    process = start(
        "train.py", *words, "--episodes", 10**9, "--output", "the run", "--device", "cpu", env=environment
    )
    wait_until(lambda: Path("the run/best.safetensors").exists() and len(log_rows("the run")) > 20, process)
    return process


def assert_resumes_exactly():
    total = int(log_rows("the run")[-1]["episodes"]) + 16
    common = {"env": "tests.toys:OffsetMatch", "episodes": total, "quiet": True, "device": "cpu"}
    train(resume="the run", **common)
    train(output="straight", wrap=["ObsNorm"], num_envs=4, eval_every=8, **common)
    assert_same_arrays("the run/last.safetensors", "straight/last.safetensors")
    assert log_rows("the run") == log_rows("straight")


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.thorough
def test_a_signal_saves_and_prints_the_resume_command(workdir, name):
    process = start_endless_run()
    process.send_signal(getattr(signal, name))
    _, err = process.communicate()
    assert process.returncode == 128 + getattr(signal, name)
    assert "train.py --resume 'the run' --env tests.toys:OffsetMatch" in err
    assert "Traceback" not in err
    assert checkpoint.read("the run/last.safetensors")["progress"]["rows"] == len(log_rows("the run"))
    assert_resumes_exactly()


def test_a_folder_has_one_writer_and_survives_its_death(workdir):
    process = start_endless_run()
    try:
        with pytest.raises(ValueError, match="another process"):
            train(resume="the run")
    finally:
        process.kill()
        process.communicate()
    # Another process saved these statistics; without them, observations near 100 would score at chance.
    assert evaluate("the run", toys.OffsetMatch).mean > 4.9
    assert_resumes_exactly()
    assert sorted(path.name for path in Path("the run").glob(".partial*")) == []


def test_a_loaded_agent_acts_as_at_save_time_and_keeps_its_statistics_frozen(workdir, monkeypatch):
    obs, at_save_time = np.random.default_rng(0).normal(100.5, 0.5, (50, 2)), []
    call = evaluator.Evaluator.__call__
    monkeypatch.setattr(
        evaluator.Evaluator,
        "__call__",
        lambda self, agent, *rest: at_save_time.append(agent.probabilities(obs)) or call(self, agent, *rest),
    )
    tiny_run("pg", "run", toys.OffsetMatch, wrap=["ObsNorm"])
    agent = load_agent("run/last.safetensors")
    evaluate(agent, toys.OffsetMatch, episodes=5)
    np.testing.assert_array_equal(agent.probabilities(obs), at_save_time[-1])


def test_a_full_disk_leaves_the_last_good_checkpoint(workdir, monkeypatch):
    tiny_run("pg", "run")
    before = {path: path.read_bytes() for path in Path("run").glob("*.safetensors")}

    def fill_up(arrays, path, metadata):
        Path(path).write_bytes(b"half a file")
        raise SafetensorError("No space left on device")

    monkeypatch.setattr(checkpoint, "save_file", fill_up)
    with pytest.raises(OSError, match="disk full"):
        train(resume="run", steps=1000, quiet=True)
    assert {path: path.read_bytes() for path in Path("run").rglob("*.safetensors")} == before


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [("obs", ValueError, "NaN or infinity in obs"), ("reward", ValueError, "NaN or infinite reward"),
     ("huge", ValueError, "last good checkpoint stays"), ("raise", EnvCrash, r"in step\(\)")],
)  # fmt: skip
@pytest.mark.thorough
def test_a_run_resumes_after_its_environment_went_wrong(workdir, monkeypatch, fault, error, message):
    monkeypatch.setattr(toys.Faulty, "plan", {"countdown": 340, "fault": fault})
    with pytest.raises(error, match=message) as caught:
        tiny_run("pg", "run", toys.Faulty, steps=400, baseline=False)
    assert fault != "raise" or "overheated" in str(caught.value.__cause__)
    toys.Faulty.plan["fault"] = None
    assert train(resume="run", env=toys.Faulty, quiet=True, device="cpu").steps == 400
    if fault == "huge":  # the weights were spoilt, so it goes back to the last checkpoint
        tiny_run("pg", "straight", toys.Faulty, steps=400, baseline=False)
        assert_same_arrays("run/last.safetensors", "straight/last.safetensors")
    else:
        assert [int(row["steps"]) for row in log_rows("run")] == list(range(20, 401, 20))
        assert log_rows("run")[-1]["env_errors"] == "1"


def test_the_best_policy_outlives_a_worse_last_one(workdir, monkeypatch):
    scores = iter([5.0, 9.0, 3.0, 9.0, 4.0])  # a resume scores the best one again
    monkeypatch.setattr(
        evaluator.Evaluator, "__call__", lambda *_: evaluator.EvaluationResult({"eval_mean": next(scores)})
    )
    monkeypatch.setattr(evaluator.Evaluator, "_wins_playoff", lambda *_: False)
    tiny_run("pg", "run", steps=None, episodes=36)
    train(resume="run", episodes=48, quiet=True)
    best = checkpoint.read("run/best.safetensors")["best"]
    assert (best["episodes"], best["eval_mean"]) == (24, 9)


def test_only_a_reached_target_stops_a_run_early(workdir):
    assert tiny_run("pg", "no-threshold", toys.Counter).steps >= 200
    assert tiny_run("pg", "told-not-to", toys.Counter, target=3, early_stop=False).steps >= 200
    solved = tiny_run("pg", "solved", toys.Counter, target=3)
    assert (solved.solved, solved.episodes) == (True, 12)
    assert train(resume="solved", env=toys.Counter, quiet=True).episodes == 12
    assert train(resume="solved", env=toys.Counter, target=4, quiet=True).steps >= 200
    assert tiny_run("pg", "extended", toys.Counter, target=3).solved
    assert train(resume="extended", env=toys.Counter, early_stop=False, quiet=True).steps >= 200


def test_a_custom_model_with_dropout_resumes_exactly_and_must_be_named_again(workdir):
    class Mine(parl.Model):
        def __init__(self, obs_dim, act_dim):
            super().__init__()
            self.dropout, self.fc = paddle.nn.Dropout(0.3), paddle.nn.Linear(obs_dim, act_dim)

        def forward(self, obs):
            return paddle.nn.functional.softmax(self.fc(self.dropout(obs)))

    tiny_run("pg", "straight", model=Mine, steps=400)
    tiny_run("pg", "run", model=Mine, steps=100)
    train(resume="run", model=Mine, steps=400, quiet=True, device="cpu")
    assert_same_arrays("run/last.safetensors", "straight/last.safetensors")
    assert evaluate("run", model=Mine, episodes=3).returns == evaluate("run", model=Mine, episodes=3).returns
    with pytest.raises(ValueError, match="pass model=Mine"):
        load_agent("run")


def test_tensorboard_events_hold_the_log(workdir):
    pytest.importorskip("tensorboardX")
    from tensorboardX.proto.event_pb2 import Event

    tiny_run("pg", "run", tensorboard=True)
    (file,), losses = Path("run/tensorboard").iterdir(), []
    data = file.read_bytes()
    while data:  # a record is a length, a checksum, an event and a checksum
        size = int.from_bytes(data[:8], "little")
        losses += [
            v.simple_value for v in Event.FromString(data[12 : 12 + size]).summary.value if v.tag == "loss"
        ]
        data = data[16 + size :]
    assert losses == pytest.approx([float(row["loss"]) for row in log_rows("run")])


@pytest.mark.thorough
def test_visualdl_holds_the_whole_log_once_after_a_resume(workdir):
    visualdl = pytest.importorskip("visualdl")
    tiny_run("pg", "run", steps=None, episodes=24, visualdl=True)
    train(resume="run", episodes=48, quiet=True)
    (file,) = Path("run/visualdl").iterdir()
    points = visualdl.LogReader(file_path=str(file)).get_data("scalar", "loss")
    steps, losses = read_metrics(Path("run"))["loss"]
    assert [point.id for point in points] == steps
    assert [point.value for point in points] == pytest.approx(losses, rel=1e-5)
