import json

import numpy as np
import pytest

from parl_agents.data import load
from tests.data.formats.samples import assert_refused, cut

pa, pq = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet"])

CHOICE = {"type": "Discrete", "dtype": "int64", "start": 0, "n": 9}
GRID = {"type": "Box", "dtype": "float32", "shape": [2, 2], "low": 0, "high": 99}


def build(folder, storage):
    for number, length in enumerate((3, 1)):
        rows = np.arange(length + 1)
        grid = pa.FixedSizeListArray.from_arrays(np.arange(4 * len(rows), dtype="f4"), 4)
        columns = {"observations": pa.StructArray.from_arrays([grid, rows], ["0", "1"]), "actions": rows + 5}
        columns |= {"rewards": rows / 2, "terminations": rows == length - 1, "truncations": rows < 0}
        table, episode = pa.table(columns), folder / "data" / str(number)
        episode.mkdir(parents=True)
        (episode / "metadata.json").write_text(json.dumps({"id": number, "total_steps": length, "seed": 4}))
        opener = pa.ipc.new_file if storage == "arrow" else pq.ParquetWriter
        with opener(str(episode / f"part-0.{storage}"), table.schema) as writer:
            writer.write_table(table)
    spaces = {"observation_space": {"type": "Tuple", "subspaces": [GRID, CHOICE]}, "action_space": CHOICE}
    described = {key: json.dumps(space) for key, space in spaces.items()}
    described |= {"total_episodes": 2, "total_steps": 4, "data_format": storage}
    (folder / "data/metadata.json").write_text(json.dumps(described))
    return folder


@pytest.mark.parametrize("storage", ["arrow", "parquet"])
def test_the_last_row_is_only_the_final_observation(storage, tmp_path):
    episodes = load(build(tmp_path, storage))
    first = episodes[0]
    assert (episodes.lengths.tolist(), episodes.episode_metadata(1)) == ([3, 1], {"seed": 4})
    assert (first["action"].tolist(), first["terminated"].tolist()) == ([5, 6, 7], [False, False, True])
    assert (first["obs/1"].tolist(), first["next_obs/0"][-1].tolist()) == ([0, 1, 2], [[12, 13], [14, 15]])
    cut(tmp_path / f"data/1/part-0.{storage}")
    assert_refused(tmp_path, f"part-0.{storage}")
