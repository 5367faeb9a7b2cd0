"""`evaluate --dataset`: comparing a policy's actions with demonstrated ones."""

import time
from collections.abc import Sequence

from parl_agents.data.episodes import Episodes
from parl_agents.errors import InputError
from parl_agents.files import StrPath, refuse_existing, user_path
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.replaying import Comparison, compare
from parl_agents.imitation.sources import given_episodes, load_observed
from parl_agents.reporting.episodes import draw_actions
from parl_agents.reporting.plots import check_picture_name
from parl_agents.runtime.trained import TrainedAgent

Dataset = StrPath | Sequence[StrPath] | Episodes


def against_dataset(
    trained: TrainedAgent, dataset: Dataset, most: int, seed: int, plot: StrPath | None, overwrite: bool
) -> Comparison:
    if not isinstance(trained.agent, ImitationAgent):
        raise InputError(
            "--dataset is for a policy that learnt from one, by bc, diffusion or iql; leave it out"
        )
    path = user_path(f"actions-{time.strftime('%Y%m%d-%H%M%S')}.png" if plot is None else plot)
    check_picture_name(path)
    refuse_existing(path, overwrite)
    config = trained.agent.config
    needed = config.fields_besides_observations
    given = given_episodes(dataset)
    with load_observed(dataset, None, config.observe, needed) if given is None else given as episodes:
        result = compare(trained, episodes, most, seed)
    pairs = dict(zip(result.episodes, zip(result.demonstrated, result.predicted, strict=True), strict=True))
    draw_actions(pairs, result.columns, trained.encoder.discrete, path, overwrite)
    result.plot = path
    return result
