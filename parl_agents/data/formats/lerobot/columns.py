"""Mapping fields to LeRobot's features, and adding the index columns that it requires."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_agents.data.formats.lerobot import video
from parl_agents.data.formats.lerobot.reader import COUNTERS, NAMES
from parl_agents.data.formats.reading import NEXT, renamed
from parl_agents.data.formats.writing import Column, Plan, Tail
from parl_agents.data.source import TEXT, Clip, TextSpec
from parl_agents.data.specs import ArraySpec

DEFAULT_FPS = 30
RESERVED = (*COUNTERS, "task_index", "timestamp", "task", "language_persistent", "language_events")
UNSAFE = re.compile(r"[{}*?\[\]/]")  # keys become folder names, which LeRobot formats and globs
INDEX = ArraySpec((), np.int64)


@dataclass
class Position:
    """What a dataset holds so far. `files` has the next number for "data", "meta/episodes" and each video."""

    episodes: int = 0
    frames: int = 0
    files: dict[str, int] = field(default_factory=dict)
    tasks: dict[str, int] = field(default_factory=dict)


def plan_columns(plan: Plan) -> None:
    Features(plan, Position())


class Features:
    """Fills in `plan.columns`, for episodes that follow those counted in `before`."""

    def __init__(self, plan: Plan, before: Position) -> None:
        self.plan, self.first = plan, before.episodes
        self.fps = plan.metadata.get("fps", DEFAULT_FPS)
        if "fps" not in plan.metadata:
            plan.note(
                f"LeRobot needs a frame rate and there is none, so it is stored as {DEFAULT_FPS}; set --fps."
            )
        self.starts = list(itertools.accumulate(plan.lengths, initial=before.frames))
        self.tasks = dict(before.tasks)  # numbered as their steps are read
        self.episode_tasks: dict[str, None] = {}
        self.names: dict[str, str] = {}
        self.cameras: dict[str, str] = {}  # "image" or "video"
        self.clips: dict[str, dict[int, Clip]] = {}  # for each camera, the episodes that need no new encoding
        self.codecs: dict[str, dict[str, str]] = {}  # the codecs of those clips
        self.final_frames: dict[str, Tail] = {}
        self._plan_columns()

    def _plan_columns(self) -> None:
        plan = self.plan
        plan.fill_joined_action("action")
        remaining = dict(plan.fields)
        self._plan_counters(remaining)
        for name in sorted(remaining, key=lambda name: name.startswith("next_")):
            if name not in remaining:
                continue
            spec = remaining[name]
            if spec.dtype == TEXT and spec.shape:
                plan.note(f"{name!r} is dropped: LeRobot cannot hold several texts a step.")
            elif spec.shape[-1:] == (3,) and (pixels := plan.as_pixels(name)):
                key = self._plan_camera(name, pixels)
                if name.startswith("obs") and plan.has_next(name):
                    self.final_frames[key] = plan.keep_final(key, name)
                    del remaining[f"next_{name}"]
            else:
                if spec.dtype == np.uint64 and any(block.max() >= 2**63 for block in plan.scan(name)):
                    plan.note(
                        f"lerobot's own loader needs integers below 2**63, and {name!r} has larger ones."
                    )
                # Shape [1] means a scalar here, and Hugging Face arrays have five axes at most.
                shape = () if spec.shape == (1,) else spec.shape
                shape = (int(np.prod(shape)),) if len(shape) > 5 else shape
                stored = spec if spec.dtype == TEXT else ArraySpec(shape, spec.dtype)
                self.names[plan.keep(self._key(name, camera=False), name, stored)] = name
        if "next.done" not in plan.columns and {"terminated", "truncated"} & plan.fields.keys():
            plan.fill_flag("next.done", ["terminated", "truncated"])

    def _key(self, name: str, camera: bool) -> str:
        own = self.plan.native.keys.get(name, NEXT)
        return _key(name, camera) if own in RESERVED or UNSAFE.search(own) or own.endswith(NEXT) else own

    def _plan_camera(self, name: str, pixels: ArraySpec) -> str:
        plan = self.plan
        clips = (
            [] if plan.video is False else [plan.episodes.clip(at, name) for at in range(len(plan.lengths))]
        )
        was_video = any(clips) or name in plan.metadata.get("videos", [])
        as_video = was_video if plan.video is None else plan.video
        key = plan.keep(self._key(name, camera=True), name, pixels)
        self.cameras[key] = "video" if as_video else "image"
        self.clips[key] = {index: clip for index, clip in enumerate(clips) if clip and clip.fps == self.fps}
        if as_video and len(self.clips[key]) < len(plan.lengths):
            plan.note(f"{name!r} is encoded as H.264 video, which is lossy; --no-video keeps it exact.")
        return key

    def _plan_counters(self, remaining: dict[str, ArraySpec]) -> None:
        plan = self.plan

        def stamps(_: int, start: int, stop: int) -> np.ndarray:
            return (np.arange(start, stop) / self.fps).astype(np.float32)

        if (
            not plan.grows
            and remaining.get("timestamp") == ArraySpec((), np.float32)
            and all(
                np.allclose(plan.field("timestamp")(index, 0, length), stamps(index, 0, length), 0, 2e-5)
                for index, length in enumerate(plan.lengths)
            )
        ):
            plan.keep("timestamp", "timestamp")
            del remaining["timestamp"]
        else:
            plan.fill("timestamp", ArraySpec((), np.float32), stamps)
        plan.fill("frame_index", INDEX, lambda _, start, stop: np.arange(start, stop))
        plan.fill(
            "episode_index", INDEX, lambda index, start, stop: np.full(stop - start, self.first + index)
        )
        plan.fill("index", INDEX, lambda index, start, stop: self.starts[index] + np.arange(start, stop))

        if remaining.get("task") == TextSpec():
            plan.keep("task_index", "task")
            del remaining["task"]
        else:
            task = str(plan.metadata.get("env_id", ""))
            plan.fill("task_index", TextSpec(), lambda _, start, stop: np.full(stop - start, task))
            plan.note(f"LeRobot needs a task and there is none, so it is stored as {task!r}.")
        texts = plan.columns["task_index"].rows
        plan.columns["task_index"] = Column(INDEX, lambda *where: self._number_tasks(texts(*where).tolist()))

    def _number_tasks(self, texts: list[str]) -> np.ndarray:
        self.episode_tasks |= dict.fromkeys(texts)
        return np.array([self.tasks.setdefault(text, len(self.tasks)) for text in texts], np.int64)

    def describe(self, key: str, spec: ArraySpec) -> dict[str, Any]:
        if key not in self.cameras:
            labels = self.plan.metadata.get("names")
            return {
                "dtype": "string" if spec.dtype == TEXT else spec.dtype.name,
                "shape": spec.shape or (1,),
                "names": labels.get(self.names.get(key)) if isinstance(labels, dict) else None,
            }
        feature = {"dtype": self.cameras[key], "shape": spec.shape, "names": ["height", "width", "channels"]}
        details = {"height": spec.shape[0], "width": spec.shape[1], "channels": 3, "fps": self.fps}
        details |= {"codec": "h264", "pix_fmt": video.pixel_format(spec), "is_depth_map": False}
        details |= self.codecs.get(key, {})
        info = {f"video.{name}": value for name, value in details.items()} | {"has_audio": False}
        return feature | {"info": info} if self.cameras[key] == "video" else feature


def _key(name: str, camera: bool) -> str:
    group, _, member = name.partition("/")
    if group in ("obs", "next_obs") and not (member.startswith("images/") or (member and not camera)):
        name = f"{group}/images/{member}" if member else f"{group}/{'image' if camera else 'state'}"
    key = renamed(name, {name: key for key, name in NAMES.items()}).replace("/", ".")
    key = UNSAFE.sub("_", key)
    return f"source_{key}" if key in RESERVED else key
