"""In a real Jupyter kernel."""

import base64
import io
import json
import os

import pytest
from PIL import Image

from tests.support import ROOT


@pytest.fixture
def run_cell(workdir):
    """Returns a cell's outputs as a notebook would end up showing them, each with its earlier versions."""
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="python3", env=os.environ | {"PYTHONPATH": str(ROOT)})

    def run(code):
        messages, outputs = [], {}
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        for number, content in enumerate(message["content"] for message in messages):
            if "data" in content:
                place = content.get("transient", {}).get("display_id", number)
                outputs.setdefault(place, []).append(content["data"])
            assert "\r" not in content.get("text", "")
        return list(outputs.values())

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.thorough
def test_training_shows_a_bar_a_curve_and_a_table_and_a_policy_plays_inline(run_cell):
    run_cell("import parl_agents, time")
    wait = "lambda row, agent: time.sleep(3.1) if row['episodes'] == 8 else None"
    bar, curve, (table,) = run_cell(
        "parl_agents.train(num_envs=4, episodes=16, eval_every=4, early_stop=False, output='run', "
        f"callbacks={wait})"
    )
    assert '<progress value="16" max="16"' in bar[-1]["text/html"]
    assert len({version["image/png"] for version in curve}) > 1
    assert "<table>" in table["text/html"] and "run" in table["text/html"]

    (film,), (scores,) = run_cell("parl_agents.evaluate('run', render=True)")
    assert Image.open(io.BytesIO(base64.b64decode(film["image/gif"]))).n_frames > 5
    assert "<table>" in scores["text/html"]
    assert run_cell("parl_agents.train(num_envs=4, episodes=4, quiet=True);") == []


def test_the_tutorial_runs_and_shows_what_it_says(run_cell):
    cells = json.loads((ROOT / "docs" / "tutorial.ipynb").read_text("utf-8"))["cells"]
    shown = [
        place[-1]
        for cell in cells
        if cell["cell_type"] == "code"
        for place in run_cell("".join(cell["source"]))
    ]
    assert sum("image/png" in output for output in shown) == 2, "the curves of its own loop and of train"
    (film,) = [output["image/gif"] for output in shown if "image/gif" in output]
    assert Image.open(io.BytesIO(base64.b64decode(film))).n_frames > 20
    run_cell("""
assert reward_to_go([1, 1, 1], gamma=0.5).tolist() == [1.75, 1.5, 1]
assert score(env, restored.predict, 5) > 200
assert (restored.alg.model.fc1.weight == agent.alg.model.fc1.weight).all() and gap > 0
assert report.problems == []
assert evaluate(result.output, Room, model=Model).mean > score(Room(), lambda obs: int(obs[0] < 0), 100) - 1
""")
