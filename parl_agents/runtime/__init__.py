"""What the algorithms share. Actor and Learner are public; the rest may change between releases."""

from parl_agents.runtime.actor import Actor
from parl_agents.runtime.learner import Learner

__all__ = ["Actor", "Learner"]
