"""Writing Minari's HDF5 storage, with raw images."""

import re
from pathlib import Path

import numpy as np

from parl_agents.data.formats import spaces
from parl_agents.data.formats.hdf5.output import Output
from parl_agents.data.formats.minari.meta import EPISODE_DERIVED, MAIN_FILE, NAMES, REWARD_SUMMARIES, SPACES
from parl_agents.data.formats.reading import NEXT
from parl_agents.data.formats.writing import Plan, write_json
from parl_agents.data.source import TEXT
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

MINARI_VERSION = "0.5.4"  # Minari refuses a release it does not know; this one honours jpeg_encoding
CARRIED = (
    *("env_spec", "eval_env_spec", "algorithm_name", "author", "author_email", "code_permalink"),
    *("description", "requirements", "ref_min_score", "ref_max_score", "num_episodes_average_score"),
)


def write(plan: Plan, path: Path) -> None:
    described = {key: plan.metadata[key] for key in CARRIED if key in plan.metadata}
    keys: dict[str, str] = {}
    for entry, group in SPACES.items():
        space = _space(plan, entry, NAMES[group])
        described[entry] = spaces.dumps(space)
        keys |= {name: key for name, key, _ in spaces.leaves(space, NAMES[group], group)}
    _plan_columns(plan, keys)

    folder = path / "data"
    folder.mkdir(parents=True)
    with Output(folder / "unfinished") as output:
        for index in plan.indices():
            episode = output.file.create_group(f"episode_{index}")
            episode.create_group("infos")
            output.write_episode(plan, index, episode, EPISODE_DERIVED)
            episode.attrs.update({"id": index, "total_steps": plan.lengths[index]})
            rewards = plan.columns["rewards"].rows(index, 0, plan.lengths[index]).astype(np.float64)
            with np.errstate(invalid="ignore"):
                episode.attrs.update(
                    {f"rewards_{name}": getattr(rewards, name)() for name in REWARD_SUMMARIES}
                )
    plan.write_manifest(folder)
    name = re.sub(r"[^-\w]", "_", path.name)
    described |= {
        "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
        "total_episodes": len(plan.lengths),
        "total_steps": sum(plan.lengths),
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "dataset_size": round((folder / "unfinished").stat().st_size / 1e6, 1),
        "minari_version": MINARI_VERSION,
    }
    write_json(folder / "metadata.json", described)
    (folder / "unfinished").rename(folder / MAIN_FILE)


def _plan_columns(plan: Plan, keys: dict[str, str]) -> None:
    keys |= {name: key for key, name in NAMES.items() if name in ("reward", "terminated", "truncated")}
    paired = [name for name in plan.members("obs") + plan.members("info") if plan.has_next(name)]
    for name in plan.fields:
        if name.startswith("next_") and name.removeprefix("next_") in paired:
            continue
        key = plan.keep(keys.get(name) or f"infos/{name.removeprefix('info/')}", name)
        column = plan.columns[key]
        if name in paired:
            column.tail = plan.keep_final(key, name)
        elif key.startswith(("observations", "infos")):
            plan.hide(key + NEXT)
            column.tail = plan.last_row(column)
    if unpaired := [name for name in plan.members("obs") if name not in paired]:
        plan.note(
            f"Minari needs a final observation and {', '.join(map(repr, unpaired))} has none, "
            "so each episode's last one is stored twice."
        )
    if "reward" not in plan.fields:
        plan.fill("rewards", ArraySpec((), np.float64), lambda _, start, stop: np.full(stop - start, np.nan))
        plan.note("Minari needs rewards and there are none, so they are stored as NaN.")
    if "terminated" not in plan.fields:
        plan.fill_flag("terminations", ["done"])
        stand_in = "a copy of 'done'" if "done" in plan.fields else "false"
        plan.note(f"Minari needs terminations and there are none, so they are stored as {stand_in}.")
    if "truncated" not in plan.fields:
        plan.fill_flag("truncations", [])
        plan.note("Minari needs truncations and there are none, so they are stored as false.")


def _space(plan: Plan, entry: str, group: str) -> spaces.Space:
    """The space in the metadata if it describes these fields, or else one worked out from them."""
    shapes = {name: plan.fields[name].shape for name in plan.members(group)}
    if not shapes:
        raise InputError(f"Minari needs {group!r}, and these episodes have only {', '.join(plan.fields)}")
    if known := plan.metadata.get(entry):
        try:
            if {name: shape for name, _, shape in spaces.leaves(known, group, "")} == shapes:
                return known
        except (KeyError, TypeError):
            pass  # some other tool's entry of the same name
        plan.note(f"The {entry} given does not describe {group!r}, so Minari gets one made from the data.")
    return _infer(plan, group)


def _infer(plan: Plan, name: str) -> spaces.Space:
    if name not in plan.fields:
        members = list(dict.fromkeys(member[len(name) + 1 :].split("/")[0] for member in plan.members(name)))
        places = [str(place) for place in range(len(members))]
        if set(members) == set(places):
            return {"type": "Tuple", "subspaces": [_infer(plan, f"{name}/{place}") for place in places]}
        return {"type": "Dict", "subspaces": {member: _infer(plan, f"{name}/{member}") for member in members}}
    spec = plan.fields[name]
    if spec.dtype == TEXT:
        if spec.shape:
            raise InputError(f"Minari has no space for {name!r}, several texts a step; choose another format")
        texts = {text for block in plan.scan_with_next(name) for text in block.tolist()}
        sizes = {"max_length": max(1, *map(len, texts)), "min_length": 0}
        return {"type": "Text", **sizes, "charset": "".join(sorted(set("".join(texts))))}
    if name.startswith("action") and spec.dtype.kind in "iu" and not spec.shape:
        ends = [int(end) for block in plan.scan_with_next(name) for end in (block.min(), block.max())]
        start, count = min(0, *ends), max(ends) - min(0, *ends) + 1
        if count < 1 << 31:
            plan.note(
                f"Minari needs a space for {name!r}; Discrete({count}) is inferred from the values seen."
            )
            return {"type": "Discrete", "dtype": "int64", "start": start, "n": count}
    low: float
    high: float
    if spec.dtype.kind in "iu":
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    else:
        low, high = (0, 1) if spec.dtype.kind == "b" else (-np.inf, np.inf)
    return {"type": "Box", "dtype": spec.dtype.name, "shape": spec.shape, "low": low, "high": high}
