"""From a checkpoint to a file that runs without this package."""

import re
from pathlib import Path
from typing import Any

from parl_agents.algorithms import AlgorithmSource
from parl_agents.api.loading import load_agent
from parl_agents.deploy.export import export_graph, export_weights, files_for
from parl_agents.deploy.graph import policy_graph
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.graph import chunk_graph
from parl_agents.nn.device import on_cpu
from parl_agents.redaction import hide_secrets
from parl_agents.runtime.multi_agent.team import policies_of
from parl_agents.runtime.trained import TrainedAgent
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
    """Write a policy in a form that runs without this package, and return the paths of the files.

    ```python
    from parl_agents import export

    files = export("runs/cartpole", "onnx", "cartpole.onnx")
    ```

    A team with several policies gets one export for each, named OUTPUT-AGENT after the policy's first agent.

    Args:
        path: A run folder, which means its best policy, or a checkpoint file.
        format: "paddle" for a Paddle inference model, "onnx", or "pdparams" for the weights alone.
        output: The file to write. For "paddle", it is the prefix that `paddle.jit.load` takes.
        algo: Your own algorithm, if the run used one. A checkpoint never imports code by itself.
        model: Your own Model class, if the run used one.
        overwrite: Whether existing files may be replaced.
        encoder: Your own image encoder, if the run used one.
        noise: Whether a diffusion policy's noise is an input of the Paddle model. An ONNX model always
            has it as an optional input, which Paddle does not support.
    """
    output = user_path(output)
    if output.suffix == ".safetensors" or output.resolve() == policy_file(path).resolve():
        raise InputError(f"{output} names a checkpoint, which an export cannot replace; choose another name")
    with on_cpu():
        policies = policies_of(load_agent(path, algo=algo, model=model, encoder=encoder))
        outputs = [output] if len(policies) == 1 else _one_for_each(output, policies)
        for each in outputs:
            files_for(each, format, overwrite)  # so that none is written if one is refused
        pairs = zip(policies, outputs, strict=True)
        return [file for trained, each in pairs for file in _export(trained, format, each, overwrite, noise)]


def _one_for_each(output: Path, policies: list[TrainedAgent]) -> list[Path]:
    """An output path for each policy, with the name of its first agent before the suffix."""
    names = [re.sub(r"[^\w-]", "_", policy.encoder.agents[0]) for policy in policies]
    if len({name.lower() for name in names}) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names)]
    return [output.with_stem(f"{output.stem}-{name}") for name in names]


def _export(trained: TrainedAgent, format: str, output: Path, overwrite: bool, noise: bool) -> list[Path]:
    agent = trained.agent
    from_dataset = isinstance(trained.agent, ImitationAgent)
    if noise and not (isinstance(agent, ImitationAgent) and agent.noise_shape):
        raise InputError("this policy takes no noise; leave out --noise")
    if format == "pdparams" and from_dataset:
        raise InputError(
            "a policy that learnt from a dataset needs its statistics, which a file of weights cannot "
            "hold; use --format paddle or --format onnx"
        )
    if format == "pdparams":
        return export_weights(trained.alg.model, trained.encoder, output, overwrite)
    if from_dataset:
        graph = chunk_graph(trained, takes_noise=noise or format == "onnx")
    else:
        graph = policy_graph(agent.policy_network(), trained.encoder, trained.act)
    config = trained.header["config"]
    wrappers = hide_paths(hide_secrets(list(config["wrap"])))
    graph.about.update(algo=trained.header["algo"], env=config["env"], wrap=wrappers)
    if trained.encoder.agents:
        graph.about["agents"] = trained.encoder.agents
    return export_graph(graph, format, output, overwrite)
