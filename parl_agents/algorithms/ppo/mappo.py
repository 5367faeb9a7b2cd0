"""Multi-agent PPO: each agent acts on its own observation, and a central critic sees the whole team."""

from collections.abc import Sequence

import paddle
from paddle import nn

from parl_agents.algorithms.ppo.algorithm import PPO
from parl_agents.algorithms.ppo.config import Config
from parl_agents.algorithms.ppo.model import GAIN
from parl_agents.compat import parl
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.distributions import Distribution
from parl_agents.nn.fused import FusedSequential
from parl_agents.nn.layers import linear, mlp


class MAPPO(PPO):
    """MAPPO (Yu et al., 2022, "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games").

    The loss is PPO's. Each row that it learns from holds an agent's encoded observation, followed by
    `encoder.critic_width` values that describe the team. The value is the sum of the central critic's output
    and the Model's own value, which alone sees the agent's images.

    Args:
        model: The agents' Model, as for `PPO`.
        config: The settings. The central critic takes its `hidden` and `activation` from them.
        policy: The action distribution, as for `PPO`.
        critic_params: The Model's weights that only its value uses. The central critic's are added to them.
        encoder: The Encoder of this policy's agents, which gives the layout of a row.
    """

    def __init__(
        self,
        model: parl.Model,
        config: Config,
        policy: Distribution | None,
        critic_params: Sequence[paddle.Tensor],
        encoder: Encoder,
    ) -> None:
        self.shape = list(encoder.shape)
        self.own_width = encoder.pack.width
        self.sees_own = not encoder.cameras
        sizes = [encoder.critic_width + (self.own_width if self.sees_own else 0), *config.hidden]
        activation = nn.Tanh if config.activation == "tanh" else nn.ReLU
        self.central_critic = FusedSequential(*mlp(sizes, activation, GAIN), linear(sizes[-1], 1, 0.01))
        super().__init__(model, config, policy, [*critic_params, *self.central_critic.parameters()])

    def policy_and_value(self, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        own, team = rows.split([self.own_width, -1], axis=-1)
        output, value = self.model.policy_and_value(own.reshape([*rows.shape[:-1], *self.shape]))
        critic_input = rows if self.sees_own else team
        return output, value + self.central_critic(critic_input.flatten(0, -2))
