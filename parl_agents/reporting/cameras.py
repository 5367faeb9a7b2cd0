"""The cameras of a dataset's episode, as a contact sheet or a video."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from parl_agents.data.blocks import spans
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import TEXT
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic
from parl_agents.reporting.video import recording
from parl_agents.transforms.images import BYTES, UNIT, Range, channel_first, image_shape, is_image, pixels

TILE_HEIGHTS = (96, 240)
CAPTION_HEIGHT = 14
SMALLEST_SIDE = 192  # of a video
DEFAULT_FPS = 30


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
        colours = to_rgb(chosen, value_range(episodes.fields[name], [chosen]))
        height = int(np.clip(colours.shape[1], *TILE_HEIGHTS))
        size = max(1, round(colours.shape[2] * height / colours.shape[1])), height
        sharp = Image.Resampling.NEAREST if height > colours.shape[1] else None
        rows.append([Image.fromarray(frame).resize(size, sharp) for frame in colours])

    width = len(steps) * max(row[0].width + 2 for row in rows)
    sheet = Image.new("RGB", (width, sum(row[0].height + 2 * CAPTION_HEIGHT for row in rows)), "white")
    draw = ImageDraw.Draw(sheet)
    top = 0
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
        frames = (pixels("", shown).apply(_finite(frames)) * 255).round().astype(np.uint8)
    return np.repeat(frames, 3 // frames.shape[-1], axis=-1)


def _finite(frames: np.ndarray) -> np.ndarray:
    return np.nan_to_num(frames, posinf=0, neginf=0)


def write_video(episodes: Episodes, index: int, path: Path, overwrite: bool) -> list[str]:
    """Write a video of one episode, with its cameras side by side. Returns notes for the user."""
    from PIL import Image

    cameras = cameras_to_draw(episodes)
    fps = episodes.metadata.get("fps")
    blocks = list(
        spans(int(episodes.lengths[index]), sum(step_bytes(episodes.fields[name]) for name in cameras))
    )

    def read(name: str, block: tuple[int, int]) -> np.ndarray:
        return episodes.read(index, [name], slice(*block))[name]

    # One scale for the whole episode, or a depth camera would flicker.
    ranges = {
        name: value_range(episodes.fields[name], (read(name, block) for block in blocks)) for name in cameras
    }
    with recording(path, fps or DEFAULT_FPS, overwrite) as add:
        for block in blocks:
            views = [to_rgb(read(name, block), ranges[name]) for name in cameras]
            height = max(SMALLEST_SIDE, *(view.shape[1] for view in views))
            for frames in zip(*views, strict=True):
                sizes = [(round(frame.shape[1] * height / len(frame)), height) for frame in frames]
                tiles = [
                    Image.fromarray(frame).resize(size, Image.Resampling.NEAREST)
                    for frame, size in zip(frames, sizes, strict=True)
                ]
                add(np.hstack(list(map(np.asarray, tiles))))
    return [f"From the left: {', '.join(cameras)}."] if len(cameras) > 1 else []
