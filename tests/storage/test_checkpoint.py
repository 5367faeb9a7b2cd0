import os
import pickle
import tracemalloc
import warnings
from collections import deque

import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

from parl_agents import evaluate, load_agent
from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.compat import parl
from parl_agents.data import ArraySpec
from parl_agents.data.replay.n_step import NStepReplay
from parl_agents.errors import InputError
from parl_agents.storage import checkpoint
from parl_agents.stored_array import StoredArray
from tests.plugins import Relu
from tests.support import ROOT, SHIPPED

OBS = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")


def new_agent(hidden=(5,), seed=0):
    return PolicyAgent(PolicyGradient(PolicyModel(4, 2, hidden), lr=0.1), seed)


def practise(agent):
    return [agent.learn(OBS, agent.sample(OBS), np.arange(6)) for _ in range(3)]


def test_nested_state_round_trips(workdir):
    state = {
        "a": [np.float64(2) * np.ones(()), {"b": np.arange(6).reshape(2, 3).T}],
        "big": 2**127,
        "none": None,
    }
    checkpoint.write("state", state)
    np.testing.assert_equal(checkpoint.read("state"), state)
    assert os.listdir() == ["state"]


def test_a_second_agent_in_this_process_continues_exactly(workdir):
    first, second = new_agent(), new_agent(seed=9)
    practise(first)
    first.save("agent.safetensors")
    second.restore("agent.safetensors")
    np.testing.assert_array_equal(
        load_agent("agent.safetensors").probabilities(OBS), first.probabilities(OBS)
    )
    assert practise(first) == practise(second)


@pytest.mark.parametrize("hidden", [(6,), (5, 5)])
def test_other_layer_sizes_are_refused_and_change_nothing(workdir, hidden):
    new_agent().save("agent")
    other = new_agent(hidden)
    before = other.state_dict()
    with pytest.raises(ValueError, match=r"does not fit this agent: model fc\d"):
        other.restore("agent")
    np.testing.assert_equal(other.state_dict(), before)


def test_foreign_and_newer_files_are_named(workdir):
    save_file({"x": np.zeros(1)}, "foreign")
    save_file({}, "newer", {"format": "parl-agents", "format_version": "4"})
    save_file({}, "hollow", {"format": "parl-agents", "format_version": "1", "state": '{"algo": "pg"}'})
    for name, message in [("foreign", "not a parl-agents"), ("newer", "upgrade"), ("hollow", "damaged")]:
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            load_agent(name)


def test_a_file_cut_anywhere_is_refused(workdir):
    parl.Agent.save(new_agent(), "stock")
    for whole in (SHIPPED.read_bytes(), (workdir / "stock").read_bytes()):
        for size in [0, 1, 8, 9, *np.random.default_rng(0).integers(len(whole), size=20), len(whole) - 1]:
            (workdir / "cut").write_bytes(whole[:size])
            with pytest.raises(ValueError, match="cut"):
                load_agent("cut")


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_stock_weights_load_with_sizes_from_the_file(workdir, protocol):
    agent = new_agent((7, 3))
    paddle.save(agent.alg.model.state_dict(), "model.ckpt", protocol=protocol)
    loaded = load_agent("model.ckpt", model=PolicyModel)
    np.testing.assert_array_equal(loaded.probabilities(OBS), agent.probabilities(OBS))
    with pytest.raises(ValueError, match="add --env"):
        evaluate("model.ckpt", model=PolicyModel)


def test_the_activation_of_stock_weights_is_never_guessed(workdir):
    """Relu's layers are named as the built-in policy's, which has tanh."""
    agent = PolicyAgent(PolicyGradient(Relu(4, 2), lr=0.1))
    parl.Agent.save(agent, "model.ckpt")
    namesake = type("PolicyModel", (Relu,), {"__module__": __name__})
    PolicyAgent(PolicyGradient(namesake(4, 2), lr=0.1)).save("namesake")
    for name in ("model.ckpt", "namesake"):
        with pytest.raises(ValueError, match="--model module:Name"):
            load_agent(name)
    loaded = load_agent("model.ckpt", model=Relu)
    np.testing.assert_allclose(loaded.probabilities(OBS), agent.probabilities(OBS), atol=1e-6)


def test_a_checkpoint_from_paddle_2_gives_its_stored_probabilities():
    path = ROOT.parent / "shared" / "data" / "legacy" / "model.ckpt"
    if not path.exists():
        pytest.skip("the reference data is not beside this checkout")
    expected = np.load(f"{path}.expected.npz")
    np.testing.assert_allclose(
        load_agent(path, model=PolicyModel).probabilities(expected["obs"]),
        expected["prob"],
        atol=1e-6,
        rtol=0,
    )
    assert evaluate(path, "CartPole-v0", model=PolicyModel, episodes=20).mean > 190


def test_a_pickle_that_asks_for_more_than_arrays_runs_nothing(workdir):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    for value in (MakesFolder(), np.array([MakesFolder()]), np.array([1, "text"], object)):
        (workdir / "model.ckpt").write_bytes(pickle.dumps({"fc1.weight": value}))
        with pytest.raises(ValueError, match="nothing in it was run"):
            load_agent("model.ckpt")
    assert not os.path.exists("ran")


def test_nan_weights_are_refused(workdir):
    state = checkpoint.read(SHIPPED)
    state["agent"]["model"]["fc1.bias"][0] = np.nan
    checkpoint.write("nan", state)
    with pytest.raises(ValueError, match="NaN"):
        load_agent("nan")


def test_an_observation_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"shape \(3,\), but this agent takes \(4,\)"):
        load_agent(SHIPPED).predict(np.zeros(3))


@pytest.mark.skipif(not paddle.device.cuda.device_count(), reason="there is no GPU")
def test_checkpoints_move_between_devices(workdir):
    on_gpu = load_agent(SHIPPED, device="gpu")
    on_gpu.save("from-gpu")
    expected = on_gpu.probabilities(OBS)
    np.testing.assert_allclose(load_agent("from-gpu", device="cpu").probabilities(OBS), expected, atol=1e-3)
    paddle.set_device("gpu")


def test_containers_and_scalars_come_back_as_they_were(workdir):
    state = {
        "by state": {(1, 2): np.float32(0.1), 3: {4, 5}, "$array": "text"},
        "recent": deque([(1, "a")], maxlen=3),
        "a/b": np.zeros(1),
        "a": {"b": np.ones(1)},
    }
    checkpoint.write("state", state)
    assert repr(checkpoint.read("state")) == repr(state)
    with pytest.raises(ValueError, match="cannot hold parts/noise, which is a Tensor"):
        checkpoint.write("other", {"parts": {"noise": paddle.ones([1])}})
    assert os.listdir() == ["state"]


def test_a_bit_flipped_anywhere_is_refused_by_name(workdir):
    new_agent().save("whole")
    whole, rng = (workdir / "whole").read_bytes(), np.random.default_rng(0)
    near_the_checksum = range(whole.index(b"crc32") - 2, whole.index(b"crc32") + 18)
    for place in [*range(9), *near_the_checksum, *rng.integers(len(whole), size=300), len(whole) - 1]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(8)
        (workdir / "flipped").write_bytes(flipped)
        with pytest.raises(ValueError, match=r"flipped.*damaged"):
            load_agent("flipped")


def test_damage_to_the_header_of_format_1_never_shows_a_traceback(workdir):
    whole, rng = (
        (ROOT / "tests/stored/format-1/ppo-box/best.safetensors").read_bytes(),
        np.random.default_rng(0),
    )
    refused = 0
    for place in rng.integers(int.from_bytes(whole[:8], "little"), size=400):
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(5)
        (workdir / "flipped").write_bytes(flipped)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                load_agent("flipped")
        except InputError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("path", ["new", SHIPPED])
def test_a_bug_of_ours_is_not_blamed_on_the_file(workdir, monkeypatch, path):
    load_agent(SHIPPED).save("new")
    monkeypatch.setattr(PolicyAgent, "load_state_dict", lambda self, state: state["misspelt"])
    with pytest.raises(KeyError, match="misspelt"):
        load_agent(path)


@pytest.mark.parametrize("pictures", [[], [(slice(0, 4096), 4096)]], ids=["vectors", "frames"])
def test_a_large_replay_is_resumed_without_a_second_copy(tmp_path, monkeypatch, pictures):
    obs, flag = ArraySpec(4096, "float32"), ArraySpec((), bool)
    spec = {"obs": obs, "next_obs": obs, "action": ArraySpec((), "int64"), "reward": ArraySpec((), "float32")}
    saved, resumed = (
        NStepReplay(spec | {"terminated": flag, "truncated": flag}, 400, 1, 0.9, 0, 4096, pictures)
        for _ in range(2)
    )
    rows, zeros = np.random.default_rng(0).random((2, 300, 4096), np.float32), np.zeros(300, np.float32)
    saved.add_transitions(
        {"obs": rows[0], "next_obs": rows[1], "action": np.arange(300), "reward": zeros, "discount": zeros}
    )
    checkpoint.write(tmp_path / "last.safetensors", {"parts": {"experience": saved.state_dict()}})
    monkeypatch.setattr("parl_agents.data.blocks.BLOCK_BYTES", 100_000)
    tracemalloc.start()
    state = checkpoint.read(tmp_path / "last.safetensors", leave_replay=True)["parts"]["experience"]
    resumed.load_state_dict(state)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert isinstance(
        state["frames"]["stores"][0]["bytes"] if pictures else state["buffer"]["steps"]["obs"], StoredArray
    )
    assert peak - held < rows.nbytes / 4
    np.testing.assert_equal(next(resumed.batches(50)), next(saved.batches(50)))
