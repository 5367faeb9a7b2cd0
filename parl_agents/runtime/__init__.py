"""What a training loop calls: the Run and its parts, the agent's base class, actors and the Learner."""

from parl_agents.runtime.actor import Actor
from parl_agents.runtime.learner import Learner

__all__ = ["Actor", "Learner"]
