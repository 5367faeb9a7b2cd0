"""`gym.envs.classic_control.rendering`, with which many old environments draw themselves, on Pillow."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from parl_agents.porting.notes import note
from parl_agents.porting.old_gym.screen import Screen

Point = Sequence[float]


class Transform:
    def __init__(self, translation: Point = (0, 0), rotation: float = 0, scale: Point = (1, 1)) -> None:
        self.translation, self.rotation, self.scale = translation, rotation, scale

    def set_translation(self, x: float, y: float) -> None:
        self.translation = x, y

    def set_rotation(self, angle: float) -> None:
        self.rotation = angle

    def set_scale(self, x: float, y: float) -> None:
        self.scale = x, y

    def moved(self, points: np.ndarray) -> np.ndarray:
        angle = np.asarray(self.rotation).item()
        cos, sin = math.cos(angle), math.sin(angle)
        return points * self.scale @ [[cos, sin], [-sin, cos]] + np.hstack(list(self.translation))


class PolyLine:
    is_filled = False

    def __init__(self, v: Iterable[Point], close: bool = False) -> None:
        self.v = list(v)
        self.close = close
        self.width = 1.0
        self.color: Sequence[float] = (0, 0, 0)
        self.attrs: list[Transform] = []

    def add_attr(self, transform: Transform) -> None:
        self.attrs.append(transform)

    def set_color(self, r: float, g: float, b: float) -> None:
        self.color = r, g, b

    def set_linewidth(self, width: float) -> None:
        self.width = width

    def paint(self, canvas: Any, outer: list[Transform]) -> None:
        points = np.array([np.hstack(list(point)) for point in self.v + self.v[: self.close]], float)
        for transform in self.attrs + outer:
            points = transform.moved(points)
        colour = tuple(round(255 * min(max(part, 0), 1)) for part in self.color)
        if self.is_filled:
            canvas.polygon(points.ravel().tolist(), colour)
        else:
            canvas.line(points.ravel().tolist(), colour, round(self.width))


class FilledPolygon(PolyLine):
    is_filled = True


class Line(PolyLine):
    def __init__(self, start: Point = (0, 0), end: Point = (0, 0)) -> None:
        super().__init__([start, end])


def make_polygon(v: Iterable[Point], filled: bool = True) -> PolyLine:
    return FilledPolygon(v) if filled else PolyLine(v, True)


def make_polyline(v: Iterable[Point]) -> PolyLine:
    return PolyLine(v)


def make_circle(radius: float = 10, res: int = 30, filled: bool = True) -> PolyLine:
    angles = np.linspace(0, 2 * math.pi, res, endpoint=False)
    return make_polygon(radius * np.stack([np.cos(angles), np.sin(angles)], 1), filled)


def make_capsule(length: float, width: float) -> PolyLine:
    return FilledPolygon((x + length * (x > 0), y) for x, y in make_circle(width / 2).v)


class Viewer(Screen):
    def __init__(self, width: int, height: int, display: Any = None) -> None:
        note("old-gym-name", "`classic_control.rendering` needed pyglet.")
        super().__init__("gym")
        self.width, self.height = int(width), int(height)
        self.transform = Transform()
        self.geoms: list[PolyLine] = []
        self.onetime_geoms: list[PolyLine] = []

    def set_bounds(self, left: float, right: float, bottom: float, top: float) -> None:
        x, y = self.width / (right - left), self.height / (top - bottom)
        self.transform = Transform((-left * x, -bottom * y), scale=(x, y))

    def add_geom(self, geom: PolyLine) -> None:
        self.geoms.append(geom)

    def add_onetime(self, geom: PolyLine, color: Point | None = None, linewidth: float = 1) -> PolyLine:
        if color is not None:
            geom.color = color
        geom.width = max(geom.width, linewidth)
        self.onetime_geoms.append(geom)
        return geom

    def draw_circle(self, radius: float = 10, res: int = 30, filled: bool = True, **style: Any) -> PolyLine:
        return self.add_onetime(make_circle(radius, res, filled), **style)

    def draw_polygon(self, v: Iterable[Point], filled: bool = True, **style: Any) -> PolyLine:
        return self.add_onetime(make_polygon(v, filled), **style)

    def draw_polyline(self, v: Iterable[Point], **style: Any) -> PolyLine:
        return self.add_onetime(PolyLine(v), **style)

    def draw_line(self, start: Point, end: Point, **style: Any) -> PolyLine:
        return self.add_onetime(Line(start, end), **style)

    def render(self, return_rgb_array: bool = False) -> Any:
        result = self.get_array() if return_rgb_array else self.show(self.get_array)
        self.onetime_geoms = []
        return result

    def get_array(self) -> np.ndarray:
        picture = Image.new("RGB", (self.width, self.height), "white")
        for geom in self.geoms + self.onetime_geoms:
            geom.paint(ImageDraw.Draw(picture), [self.transform])
        return np.array(picture)[::-1]  # y points up


class SimpleImageViewer(Screen):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        note("old-gym-name", "`classic_control.rendering` needed pyglet.")
        super().__init__("gym")

    def imshow(self, frame: np.ndarray) -> None:
        self.show(lambda: frame)
