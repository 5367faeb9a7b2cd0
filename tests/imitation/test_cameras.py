from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from parl_agents import evaluate, load_agent, train
from parl_agents.cli import main
from parl_agents.compat import paddle
from parl_agents.data import WindowDataset
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import shifted
from parl_agents.nn import vision
from parl_agents.storage import checkpoint
from parl_agents.transforms.images import shrink
from tests.toys.demonstrated import Beacon, demonstrate

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
SMALL = {"hidden": [16], "batch_size": 4, "eval_episodes": 1, "quiet": True}
SHORT = {"pred_horizon": 3, "action_horizon": 2}


class Eye(paddle.nn.Layer):
    def __init__(self, shape):
        super().__init__()
        self.conv = paddle.nn.Conv2D(shape[0], 2, 4, 4)

    def forward(self, frames):
        return self.conv(frames)


class Blind(Eye):
    def forward(self, frames):
        return self.conv(frames).sum()


def test_shrinking_averages_over_areas():
    np.testing.assert_allclose(shrink(np.uint8([[[0, 30, 90]] * 3]), 2), [[[10, 70], [10, 70]]], 1e-6)


def test_frames_are_cached_shrunk():
    frames = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)
    windows = WindowDataset([{"obs": frames, "action": np.ones(3)}], 1, 1, 1, resolution=16)
    blocks = frames.reshape(3, 12, 4, 16, 4, 3).mean(axis=(2, 4)).transpose(0, 3, 1, 2)
    levels = windows.batch([0, 1, 2])["obs"][:, 0] * 255
    np.testing.assert_allclose(levels, blocks, atol=0.501)
    # The means are whole numbers only if the frames were shrunk first and then stored as bytes.
    np.testing.assert_allclose(levels, np.rint(levels), atol=1e-3)


def test_a_window_is_shifted_as_a_whole_with_its_edges_repeated():
    frames = np.arange(2 * 10 * 20.0).reshape(1, 2, 1, 10, 20).repeat(200, axis=0)
    padded = np.pad(frames[0], [(0, 0), (0, 0), (1, 1), (2, 2)], "edge")
    crops = {padded[..., top : top + 10, left : left + 20].tobytes() for top in range(3) for left in range(5)}
    assert {window.tobytes() for window in shifted(frames, 0.1, np.random.default_rng(0))} == crops


@pytest.mark.parametrize(("algo", "stop"), [("bc", 2), ("diffusion", 3), ("diffusion", 5), ("iql", 5)])
@pytest.mark.thorough
def test_a_frozen_encoder_stays_and_its_run_resumes_exactly(algo, stop):
    episodes = [
        episode | {"reward": np.arange(4.0), "terminated": np.arange(4) == 3}
        for episode in demonstrate(Beacon, 3)
    ]
    settings = (
        SMALL
        | (SHORT if algo == "diffusion" else {})
        | {"dataset": episodes, "freeze_after": 3, "shift": 0.2, "lr": 0.1}
    )
    train(algo, Beacon, steps=8, output="whole", **settings)
    train(algo, Beacon, steps=stop, output="parts", **settings)
    early = checkpoint.read("parts/last.safetensors")["agent"]["model"]
    train(env=Beacon, resume="parts", steps=8, dataset=episodes, quiet=True)
    whole, parts = (checkpoint.read(f"{name}/last.safetensors")["agent"] for name in ("whole", "parts"))
    np.testing.assert_equal(parts, whole)
    moved = {"cameras" in key for key in early if not np.array_equal(early[key], whole["model"][key])}
    assert moved == ({False} if stop > 3 else {False, True})


def test_a_users_encoder_is_named_again_and_never_imported_from_a_file(capsys):
    name, episodes = f"{__name__}:Eye", demonstrate(Beacon, 3)
    train("diffusion", dataset=episodes, encoder=Eye, steps=1, output="run", **SMALL, **SHORT)
    for use in (
        lambda: load_agent("run"),
        lambda: train(resume="run", dataset=episodes),
        lambda: train(config="run"),
    ):
        with pytest.raises(InputError, match=f"--encoder {name}"):
            use()
    assert main(["export", "run", "--output", "policy"]) == 2
    assert f"--encoder {name}" in capsys.readouterr().err
    assert train(resume="run", dataset=episodes, encoder=name, steps=2, quiet=True).steps == 2
    assert evaluate("run", Beacon, encoder=Eye, episodes=1).lengths == [4]
    with pytest.raises(InputError, match=r"Blind\.forward\(frames\) must return features"):
        train("bc", dataset=episodes, encoder=Blind, steps=1, **SMALL)


@pytest.mark.thorough
def test_resnet_takes_pretrained_weights_under_pytorchs_names():
    names = {"_mean": "running_mean", "_variance": "running_var"}
    weights = {
        key: value.numpy() for key, value in vision.ResNet18((3, 16, 16), True).network.state_dict().items()
    }
    weights["bn1._mean"] += 0.5
    stored = {
        key.rpartition(".")[0] + "." + names.get(key.split(".")[-1], key.split(".")[-1]): value
        for key, value in weights.items()
    }
    save_file(stored | {"fc.bias": np.ones(9), "bn1.num_batches_tracked": np.ones(1)}, "resnet.safetensors")
    settings = SMALL | {
        "dataset": demonstrate(Beacon, 2),
        "encoder": "resnet18",
        "steps": 1,
        "freeze_after": 0,
    }
    train("bc", encoder_weights="resnet.safetensors", output="run", **settings)
    Path("resnet.safetensors").unlink()  # the checkpoint has them
    kept = load_agent("run").alg.model.observer.cameras[0].network.state_dict()
    np.testing.assert_equal({key: value.numpy() for key, value in kept.items()}, weights)
    with pytest.raises(InputError, match="random weights"):
        train("bc", **settings)


@pytest.mark.parametrize(
    ("arrays", "phrase"),
    [
        ({"conv.weight": np.ones((2, 3, 4, 4))}, "conv.bias is absent"),
        (
            {"conv.weight": np.ones((2, 3, 4, 4)), "conv.bias": np.ones(2), "conv.1.bias": np.ones(2)},
            "deeper",
        ),
    ],
)
def test_the_weights_of_another_network_are_refused(arrays, phrase):
    with pytest.raises(InputError, match=phrase):
        vision.load_weights(Eye((3, 8, 8)), arrays, "file")
