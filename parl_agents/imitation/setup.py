"""What comes before an imitation loop."""

from typing import Any

from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.demonstrations import Demonstrations, load_demonstrations
from parl_agents.imitation.sources import open_dataset
from parl_agents.runtime.run import Run


def set_up(config: ImitationConfig, run: Run) -> tuple[Any, Demonstrations]:
    """The agent, with the statistics of the training windows, and those windows. The rest validate."""
    with open_dataset(config, run.given_episodes) as episodes:
        task = run.task if run.has_task else None
        training, validation = load_demonstrations(config, episodes, task, run.stored_encoder)
    run.keep("demonstrations", training)
    agent = run.build_agent(training.encoder)
    if not config.init:  # those weights need their own
        agent.fit(training.without_images())
    if validation:
        run.validate = lambda: agent.validate(validation.spread(config.batch_size))
    return agent, training
