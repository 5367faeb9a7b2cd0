"""What a dataset holds, in figures and as a contact sheet."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.images import BYTES, UNIT, Range, channel_first, image_shape, is_image, to_unit
from parl_agents.data.source import FLAGS, TEXT
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic

TILE_HEIGHTS = (96, 240)
CAPTION_HEIGHT = 14


def summarize(episodes: Episodes) -> dict[str, Any]:
    """Counts, fields, returns and tasks. No frame is decoded."""
    # In this order: the fields are final once every episode has been seen.
    lengths, fields = episodes.lengths, episodes.fields
    wanted = [name for name in ("reward", *FLAGS) if name in fields and fields[name].dtype != TEXT]
    wanted += ["task"] if "task" in fields and fields["task"].dtype == TEXT else []
    returns, endings, tasks = [], Counter[str](), Counter[str]()
    for index in range(len(episodes)):
        episode = episodes.read(index, wanted)
        if "reward" in episode:
            returns.append(episode["reward"].sum(dtype=np.float64))
        endings.update(flag for flag in FLAGS if flag in episode and episode[flag][-1].any())
        tasks.update(dict.fromkeys(np.ravel(episode.get("task", [])).tolist(), 1))
    return {
        "format": episodes.format,
        "episodes": len(episodes),
        "steps": int(lengths.sum()),
        "fields": {
            name: {"shape": list(spec.shape), "dtype": "str" if spec.dtype == TEXT else spec.dtype.name}
            for name, spec in fields.items()
        },
        "lengths": _spread(lengths),
        "returns": _spread(np.array(returns)),
        "endings": {flag: endings[flag] for flag in FLAGS if flag in wanted},
        "tasks": dict(tasks.most_common()),
        "splits": episodes.splits,
        "env_id": episodes.metadata.get("env_id"),
        "fps": episodes.metadata.get("fps"),
        "notes": episodes.notes,
    }


@np.errstate(invalid="ignore", over="ignore")
def _spread(values: np.ndarray) -> dict[str, float | None] | None:
    if not len(values):
        return None
    figures = {name: getattr(values, name)().item() for name in ("mean", "std", "min", "max")}
    return {name: figure if math.isfinite(figure) else None for name, figure in figures.items()}


def write_contact_sheet(
    episodes: Episodes, index: int, path: StrPath, frames: int = 8, overwrite: bool = False
) -> None:
    """Draw evenly spaced frames of one episode, a row for each camera. Only those frames are decoded."""
    from PIL import Image, ImageDraw

    cameras = cameras_to_draw(episodes)
    check_episode(episodes, index)
    if not 1 <= frames <= 100:
        raise InputError(f"a contact sheet takes 1 to 100 frames, not {frames}")
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path} must end in .png or .jpg")
    steps = np.unique(np.linspace(0, episodes.lengths[index] - 1, frames).round().astype(int)).tolist()
    rows = []
    for name in cameras:
        chosen = np.concatenate([episodes.read(index, [name], slice(t, t + 1))[name] for t in steps])
        pixels = to_rgb(chosen, value_range(episodes.fields[name], [chosen]))
        height = int(np.clip(pixels.shape[1], *TILE_HEIGHTS))
        size = max(1, round(pixels.shape[2] * height / pixels.shape[1])), height
        sharp = Image.Resampling.NEAREST if height > pixels.shape[1] else None
        rows.append([Image.fromarray(frame).resize(size, sharp) for frame in pixels])

    width = len(steps) * max(row[0].width + 2 for row in rows)
    sheet = Image.new("RGB", (width, sum(row[0].height + 2 * CAPTION_HEIGHT for row in rows)), "white")
    draw, top = ImageDraw.Draw(sheet), 0
    for name, row in zip(cameras, rows, strict=True):
        draw.text((2, top + 1), name, "black")
        for column, (step, tile) in enumerate(zip(steps, row, strict=True)):
            draw.text((column * (tile.width + 2) + 2, top + CAPTION_HEIGHT), f"step {step}", "gray")
            sheet.paste(tile, (column * (tile.width + 2), top + 2 * CAPTION_HEIGHT))
        top += row[0].height + 2 * CAPTION_HEIGHT
    with atomic(path, overwrite) as draft:
        sheet.save(draft)


def check_episode(episodes: Episodes, index: int) -> None:
    if not -len(episodes) <= index < len(episodes):
        raise InputError(f"there is no episode {index}; choose from 0 to {len(episodes) - 1}")


def cameras_to_draw(episodes: Episodes) -> list[str]:
    cameras = [name for name, spec in episodes.fields.items() if _can_draw(spec)]
    if not cameras:
        raise InputError(f"there are no frames to draw; the fields are {', '.join(episodes.fields)}")
    return [name for name in cameras if name.removeprefix("next_") == name or name[5:] not in cameras]


def _can_draw(spec: ArraySpec) -> bool:
    return (
        spec.dtype != TEXT
        and len(spec.shape) < 4
        and is_image(spec)
        and image_shape(spec.shape)[0] in (1, 3, 4)
    )


def value_range(spec: ArraySpec, blocks: Iterable[np.ndarray]) -> Range:
    """The values to draw as black and white. Depth is stretched over its own range."""
    if spec.dtype == np.uint8:
        return BYTES
    ends = [float(end) for block in map(_finite, blocks) for end in (block.min(), block.max())]
    low, high = min(ends), max(ends)
    if image_shape(spec.shape)[0] >= 3 and low >= 0 and high <= 255:
        return UNIT if high <= 1 else BYTES
    return low, high if high > low else low + 1


def to_rgb(frames: np.ndarray, shown: Range) -> np.ndarray:
    """Frames of any dtype and channel order as uint8 RGB."""
    frames = np.moveaxis(channel_first(frames), 1, -1)[..., :3]
    if frames.dtype != np.uint8:
        frames = (to_unit(_finite(frames), shown) * 255).round().astype(np.uint8)
    return np.repeat(frames, 3 // frames.shape[-1], axis=-1)


def _finite(frames: np.ndarray) -> np.ndarray:
    return np.nan_to_num(frames, posinf=0, neginf=0)
