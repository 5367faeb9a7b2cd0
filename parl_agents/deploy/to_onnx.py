"""Converts an export to ONNX. It runs as a separate process, as paddle2onnx exits on an unknown operator.

It converts PREFIX.json and PREFIX.pdiparams to PREFIX. PREFIX.npz holds the description, the names of the
outputs, the defaults of optional inputs and a trial batch. It is overwritten with that batch's outputs.
"""

import sys

import numpy as np


def convert(prefix: str, metadata_key: str) -> None:
    import onnx
    import onnxruntime
    import paddle2onnx

    # The default optimize_tool pip-installs packages at run time.
    paddle2onnx.export(
        f"{prefix}.json", f"{prefix}.pdiparams", prefix, opset_version=13, optimize_tool="None"
    )
    with np.load(f"{prefix}.npz") as file:
        given = dict(file)
    model = onnx.load(prefix)
    model.metadata_props.add(key=metadata_key, value=given["about"].item())
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(given[name], name) for name in given["optional"])
    used = {name for node in graph.node for name in node.input} | {port.name for port in graph.output}
    if not any(node.op_type in ("If", "Loop") for node in graph.node):  # whose bodies use names too
        for node in [n for n in graph.node if n.op_type == "Constant" and n.output[0] not in used]:
            graph.node.remove(node)  # onnxruntime would warn of each
    for port, name in zip(graph.output, given["outputs"].tolist(), strict=True):
        graph.node.append(onnx.helper.make_node("Identity", [port.name], [name]))
        port.name = name
    onnx.save(model, prefix)
    inputs = {name: given[f"input{place}"] for place, name in enumerate(given["inputs"])}
    np.savez(f"{prefix}.npz", *onnxruntime.InferenceSession(prefix).run(None, inputs))


if __name__ == "__main__":
    convert(*sys.argv[1:])
