import numpy as np
import pytest

import parl_agents
from parl_agents.algorithms.bc.algorithm import BehaviourCloning
from parl_agents.compat import paddle, parl
from parl_agents.data.formats import FORMATS
from tests.toys.demonstrated import Echo, demonstrate, store

NEEDS = {"zarr": "zarr", "lerobot": "pyarrow", "rlds": "google_crc32c"}


class Repeat(parl.Model):
    def __init__(self):
        super().__init__()
        self.unused = self.create_parameter([1])

    def forward(self, obs):
        return obs[0]


def test_the_losses_match_a_hand_calculation():
    logits = paddle.to_tensor([[[1.0, 3.0], [1.0, 1.0]]]).log()
    loss = BehaviourCloning(Repeat(), 1, discrete=True).loss([logits], paddle.to_tensor([[1, 0]]))
    assert loss.item() == pytest.approx(-(np.log(0.75) + np.log(0.5)) / 2)
    output, action = paddle.to_tensor([[[1.0, 2.0]]]), paddle.to_tensor([[[0.0, 5.0]]])
    assert BehaviourCloning(Repeat(), 1, discrete=False).loss([output], action).item() == 5


def test_it_uses_its_history_and_spaces_that_do_not_start_at_zero(tmp_path):
    settings = {"obs_horizon": 2, "pred_horizon": 2, "hidden": [16], "lr": 0.02, "steps": 150}
    dataset = store(demonstrate(Echo, 30), tmp_path)
    parl_agents.train("bc", Echo, dataset=dataset, output=tmp_path / "run", quiet=True, **settings)
    agent = parl_agents.load_agent(tmp_path / "run")
    assert parl_agents.evaluate(agent, Echo).mean == 6
    agent.reset()
    assert agent.predict(7) == 1
    assert agent.probabilities(5)[2] > 0.99
    assert [agent.sample(5), agent.sample(6)] == [1, -1]


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    return parl_agents.train("pg", "CartPole-v1", output=tmp_path_factory.mktemp("expert"), quiet=True).output


@pytest.mark.parametrize(
    "layout", [name if name == "zarr" else pytest.param(name, marks=pytest.mark.slow) for name in FORMATS]
)
@pytest.mark.thorough
def test_fifty_recorded_episodes_clone_cartpole(tmp_path, expert, layout):
    pytest.importorskip(NEEDS.get(layout, "h5py"))
    parl_agents.evaluate(expert, episodes=50, record=tmp_path / "demos", format=layout)
    result = parl_agents.train(
        "bc", "CartPole-v1", dataset=tmp_path / "demos", output=tmp_path / "run", quiet=True
    )
    assert parl_agents.evaluate(result.output, seed=1000).mean >= 475
