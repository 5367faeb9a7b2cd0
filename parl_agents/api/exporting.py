"""From a checkpoint to a file that runs without this package."""

from pathlib import Path
from typing import Any

from parl_agents.algorithms import AlgorithmSource
from parl_agents.api.loading import load_agent
from parl_agents.deploy.export import export_graph, export_weights
from parl_agents.deploy.graph import policy_graph
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.graph import chunk_graph
from parl_agents.nn.device import on_cpu
from parl_agents.redaction import hide_secrets
from parl_agents.storage.folder import policy_file
from parl_agents.storage.paths import hide_paths


def export(
    path: StrPath,
    format: str,
    output: StrPath,
    *,
    algo: AlgorithmSource | None = None,
    model: Any = None,
    overwrite: bool = False,
    encoder: Any = None,
    noise: bool = False,
) -> list[Path]:
    """Write a policy as a "paddle" inference model, "onnx" or "pdparams" weights. Returns the files.

    A diffusion policy's noise is an optional input in ONNX. Paddle has no such thing, so `noise` asks for it.
    """
    output = user_path(output)
    if output.suffix == ".safetensors" or output.resolve() == policy_file(path).resolve():
        raise InputError(f"{output} names a checkpoint, which an export cannot replace; choose another name")
    with on_cpu():
        trained = load_agent(path, algo=algo, model=model, encoder=encoder)
        agent, plans = trained.agent, isinstance(trained.agent, ImitationAgent)
        if noise and not (isinstance(agent, ImitationAgent) and agent.noise_shape):
            raise InputError("this policy takes no noise; leave out --noise")
        if format == "pdparams" and plans:
            raise InputError(
                "a policy that learnt from a dataset needs its statistics, which a file of weights cannot "
                "hold; use --format paddle or --format onnx"
            )
        if format == "pdparams":
            return export_weights(trained.alg.model, trained.encoder, output, overwrite)
        if plans:
            graph = chunk_graph(trained, takes_noise=noise or format == "onnx")
        else:
            graph = policy_graph(agent.policy_network(), trained.encoder, trained.act)
        config = trained.header["config"]
        wrappers = hide_paths(hide_secrets(list(config["wrap"])))
        graph.about.update(algo=trained.header["algo"], env=config["env"], wrap=wrappers)
        return export_graph(graph, format, output, overwrite)
