"""Cameras that are black, or frozen while the robot moves."""

from collections.abc import Iterator

import numpy as np

from parl_agents.curation.checks.general import EpisodeCheck, Problem, at_steps
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import within
from parl_agents.data.trajectories import is_clock
from parl_agents.transforms.images import is_image
from parl_agents.types import Batch

DARK_MEAN, DARK_PEAK = 0.015, 0.1  # of the camera's brightest pixel; a covered lens still gives noise
FEWEST_REPEATS = 4
STATE = ""  # no field has this name


class CameraCheck(EpisodeCheck):
    def __init__(self, episodes: Episodes) -> None:
        super().__init__(episodes)
        numeric = {name: spec for name, spec in episodes.fields.items() if spec.dtype.kind in "biuf"}
        observed = [name for name in numeric if within(name, "obs")]
        self._cameras = [name for name in observed if is_image(numeric[name])]
        self._states = [
            name for name in observed if self._cameras and name not in self._cameras and not is_clock(name)
        ]
        self._recent: dict[str, list[np.ndarray]] = {}
        self._light: list[tuple[int, str, np.ndarray]] = []

    def measure(self, block: Batch, start: int) -> Batch:
        measured = {}
        for name in self._cameras:
            recent = self._recent[name] if start else []
            repeats = []
            for frame in block[name]:
                # Videos have a keyframe every two frames, so a frozen frame may equal only the last but one.
                repeats.append(any(np.array_equal(frame, earlier) for earlier in recent))
                recent = [*recent[-1:], frame]
            self._recent[name] = recent
            pixels = block[name].reshape(len(repeats), -1)
            peak = np.maximum(
                np.abs(pixels.max(axis=1), dtype=float), np.abs(pixels.min(axis=1), dtype=float)
            )
            measured[name] = np.column_stack([repeats, np.abs(pixels.mean(axis=1, dtype=np.float32)), peak])
        if self._states:
            measured[STATE] = np.hstack([block[name].reshape(len(block[name]), -1) for name in self._states])
        return measured

    def examine(self, episode: int, measured: Batch) -> None:
        speed = _speed(measured[STATE]) if self._states else None
        for name in self._cameras:
            repeats, _, peak = measured[name].T
            self._light.append((episode, name, measured[name][:, 1:].astype(np.float32)))
            frozen = [
                np.arange(first - 1, last)
                for first, last in _runs((repeats > 0) & (peak > 0))
                if last - first >= FEWEST_REPEATS
                # A still scene is fine unless the state moves or, with no state, it lasts half the episode.
                if (2 * (last - first) >= len(peak) if speed is None else _moves(speed, first, last))
            ]
            if frozen:
                self.found.append(
                    Problem(episode, name, f"frozen {at_steps(np.unique(np.concatenate(frozen)))}")
                )

    def problems(self) -> Iterator[Problem]:
        yield from self.found
        brightest = dict.fromkeys(self._cameras, 0.0)
        for _, name, light in self._light:
            brightest[name] = np.fmax(brightest[name], np.fmax.reduce(light[:, 1]))
        for camera in self._cameras:
            limits = np.multiply([DARK_MEAN, DARK_PEAK], brightest[camera])
            dark = {at: (light <= limits).all(axis=1) for at, name, light in self._light if name == camera}
            if len(dark) > 1 and all(steps.all() for steps in dark.values()):
                yield Problem(min(dark), camera, "black throughout, here and in every other episode")
                continue
            for episode, steps in dark.items():
                if steps.any():
                    yield Problem(episode, camera, f"black {at_steps(np.flatnonzero(steps))}")


def _speed(states: np.ndarray) -> np.ndarray:
    """How far each step is from the one before, with every column on the scale of its own range."""
    states = np.nan_to_num(states.astype(np.float64))
    steps = np.abs(np.diff(states, axis=0, prepend=states[:1]))
    span = np.ptp(states, axis=0)
    return (steps / np.where(span > 0, span, 1)).sum(axis=1)


def _moves(speed: np.ndarray, first: int, last: int) -> bool:
    return bool(np.median(speed[first:last]) > speed.mean() / 2)


def _runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
