import numpy as np
import paddle

from parl_agents.algorithms.ppo.config import Config
from parl_agents.algorithms.ppo.recurrent import sequences
from parl_agents.algorithms.ppo.train import build_agent
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.nn.tensors import tensor
from parl_agents.runtime import Actor
from tests.toys import Match


def agent_and_rollout():
    task = EnvFactory(Match)
    encoder = Encoder.for_task(task, images=True, memory=6)
    agent = build_agent(Config(hidden=(4,)), encoder)
    return agent, Actor(task, agent.sample, 3, seed=0, encoder=encoder, remember=agent.next_memory).collect(
        12
    )


def test_a_step_is_paddles_own_gru_cell():
    agent, rollout = agent_and_rollout()
    model, obs, cell = agent.alg.model, rollout["obs"][3], paddle.nn.GRUCell(6, 6)
    for theirs, ours in [("ih", model.from_input), ("hh", model.from_memory)]:
        getattr(cell, f"weight_{theirs}").set_value(ours.weight.numpy().T)
        getattr(cell, f"bias_{theirs}").set_value(ours.bias.numpy())
    expected, _ = cell(paddle.tanh(model.embed(tensor(obs[:, :2]))), tensor(obs[:, 2:]))
    np.testing.assert_allclose(agent.next_memory(obs), expected.numpy(), atol=1e-6)


def test_the_memory_resets_with_the_episode_and_a_sequence_repeats_what_was_played():
    agent, rollout = agent_and_rollout()
    obs = rollout["obs"]
    assert np.flatnonzero(~obs[:, 0, 2:].any(axis=1)).tolist() == [0, 5, 10]
    assert rollout["next_obs"][4, :, 2:].any()  # the final observation keeps it, for a bootstrap

    stale = obs[2:].copy()
    stale[1:, :, 2:] *= 7  # only the first step's memory is read
    unrolled = agent.alg.model.policy_and_value(tensor(stale))
    stepwise = agent.alg.model.policy_and_value(tensor(np.concatenate(obs[2:])))
    for ours, played in zip(unrolled, stepwise, strict=True):
        np.testing.assert_allclose(ours.numpy(), played.numpy(), atol=1e-5)


def test_sequences_stay_in_one_environment_and_cover_every_step():
    numbers = np.arange(10 * 3)
    batches = sequences(
        {"obs": numbers[:, None], "target": numbers}, numbers >= 0, 3, 4, 15, np.random.default_rng(0)
    )
    one_pass = [next(batches) for _ in range(2)]
    for batch in one_pass:
        assert (np.diff(batch["obs"], axis=0) == 3).all()
        np.testing.assert_array_equal(batch["obs"].ravel(), batch["target"])
    assert set(np.concatenate([batch["target"] for batch in one_pass])) == set(numbers)


def test_a_step_that_is_no_experience_is_unrolled_and_not_learned_from():
    numbers = np.arange(8 * 2)
    batch = next(
        sequences({"obs": numbers, "target": numbers}, numbers % 3 > 0, 2, 8, 16, np.random.default_rng(0))
    )
    assert sorted(batch["obs"].ravel()) == numbers.tolist()
    assert batch["obs"].ravel()[batch["kept"]].tolist() == batch["target"].tolist()
    assert sorted(batch["target"]) == numbers[numbers % 3 > 0].tolist()
