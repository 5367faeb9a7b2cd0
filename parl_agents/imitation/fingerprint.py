"""A fingerprint of a run's demonstrations, which detects a resume with different ones."""

import hashlib
from collections.abc import Iterable

import numpy as np

from parl_agents.data.windows import WindowDataset
from parl_agents.transforms.images import shrink
from parl_agents.types import Fields, State

THUMBNAILS, THUMBNAIL_SIDE = 256, 8
VIDEO_ERROR = 12  # of 255: the most that compression changes a pixel of a thumbnail


def fingerprint(
    windows: WindowDataset, batches: Iterable[Fields], tasks: list[str], task_of_step: np.ndarray | None
) -> State:
    """Hash `batches`, which hold everything but images, and add each camera's checksum and thumbnails."""
    digest = hashlib.sha256(b"" if task_of_step is None else repr(tasks).encode() + task_of_step.tobytes())
    for batch in batches:
        for values in batch.values():
            digest.update(values.astype(np.float32).tobytes())
    cameras = [
        {"checksum": checksum, "thumbnails": _thumbnails(windows, name)}
        for name, checksum in windows.image_checksums.items()
    ]
    return {"fingerprint": digest.hexdigest(), "cameras": cameras}


def are_the_same(saved: State, now: State) -> bool:
    """Frames must be equal, or look alike if either set is video. Runs before format 3 recorded no frames."""
    if saved["fingerprint"] != now["fingerprint"]:
        return False
    is_lossy = saved.get("has_video") or now["has_video"]
    return all(
        first["checksum"] == second["checksum"] or (is_lossy and _look_alike(first, second))
        for first, second in zip(saved.get("cameras", ()), now["cameras"], strict=False)
    )


def _thumbnails(windows: WindowDataset, field: str) -> np.ndarray:
    steps = np.linspace(0, windows.total_steps - 1, min(THUMBNAILS, windows.total_steps)).astype(int)
    small = [shrink(windows.take(field, step), THUMBNAIL_SIDE) for step in steps]
    return np.rint(255 * np.array(small)).astype(np.uint8)


def _look_alike(first: State, second: State) -> bool:
    ours, theirs = first["thumbnails"].astype(int), second["thumbnails"]
    return ours.shape == theirs.shape and abs(ours - theirs).max() <= VIDEO_ERROR
