"""Finding where the episodes of a flat table end. A table that does not show it is refused."""

import math
from collections.abc import Sequence

import numpy as np

from parl_agents.data.blocks import spans
from parl_agents.data.formats.flat.naming import plain_name
from parl_agents.data.formats.flat.table import Table
from parl_agents.data.formats.guards import Damaged
from parl_agents.data.formats.selection import Parts, listed
from parl_agents.data.source import FLAGS, within

COUNTERS = (
    "step", "steps", "t", "timestep", "time_step", "iteration", "step_index", "frame_index", "step_id",
)  # fmt: skip
LISTS = ("indices", "episode_ends", "episode_lengths", "traj_lengths")
MAX_COMPARED_ITEMS = 4096


class Boundaries:
    """Finds `ends`, which is true on the last row of each episode."""

    def __init__(self, table: Table, parts: Parts, steps: int, length: int | str | None) -> None:
        self._table, self._parts, self._steps = table, parts, steps
        self.notes: list[str] = []
        if length is not None:
            self.ends = self._given(length)
        elif "episode" in parts and self._by_step(parts["episode"][0]):
            self.ends = self._by_number(parts["episode"])
        elif (ends := self._listed()) is not None:
            self.ends = ends
        else:
            self.ends = self._marked()
        self.ends[-1] = True

    def _by_step(self, key: str) -> bool:
        """Whether a column has exactly one value for each step."""
        shape = self._table.headers[key][0]
        return shape[:1] == (self._steps,) and math.prod(shape) == self._steps

    def _given(self, length: int | str) -> np.ndarray:
        """Cut episodes at `length` steps. Ends that the table marks count too, and restart the count."""
        ends = np.zeros(self._steps, bool)
        if isinstance(length, int):
            if "episode" in self._parts and self._by_step(self._parts["episode"][0]):
                ends = self._by_number(self._parts["episode"])
            elif (flagged := self._flagged()) is not None:
                ends = flagged
            rows = np.arange(self._steps)
            starts = np.maximum.accumulate(np.where(np.roll(ends, 1), rows, 0))
            ends |= (rows - starts + 1) % length == 0
            if not ends[-1]:
                self.notes.append(f"The last episode stops short of --episode-length {length}.")
        return ends

    def _by_number(self, keys: Sequence[str]) -> np.ndarray:
        """Find the ends from the columns that number the episodes."""
        columns = [self._column(key) for key in keys]
        ends = np.append(np.any([column[1:] != column[:-1] for column in columns], axis=0), True)
        is_first = np.zeros(self._steps, bool)  # by the step counter, as joined logs reuse episode numbers
        for key in self._counters()[:1]:
            counter = self._column(key).astype(float)
            is_first, goes_back = counter == counter.min(), ~ends[:-1] & (np.diff(counter) < 0)
            if (back := np.flatnonzero(goes_back & ~is_first[1:])).size:
                raise Damaged(
                    f"{key!r} goes back within an episode, in {self._table.row_name(back[0] + 1)}; sort the "
                    f"rows by episode and {key!r}, or, if it counts no steps, --rename {key}=info/{key}"
                )
            if goes_back.any():
                where = self._table.row_name(int(goes_back.argmax()) + 1)
                self.notes.append(f"An episode also begins where only {key!r} starts again, as in {where}.")
            ends[:-1] |= goes_back
        seen: set[object] = set()
        for row in np.flatnonzero(np.roll(ends, 1)).tolist():
            if (number := tuple(column[row].item() for column in columns)) in seen and not is_first[row]:
                raise Damaged(
                    f"episode {', '.join(map(str, number))} begins again in {self._table.row_name(row)}. "
                    f"Sort the rows by {keys[0]!r} if episodes ran side by side. If the count starts over, "
                    f"--rename RUN,{keys[0]}=episode adds a column that tells the runs apart"
                )
            seen.add(number)
        return ends

    def _listed(self) -> np.ndarray | None:
        """The imitation library's `indices`, Diffusion Policy's `episode_ends`, or `episode_lengths`."""
        for key, (shape, dtype) in self._table.headers.items():
            is_list = len(shape) == 1 and shape[0] < self._steps and (dtype.kind in "iu" or not shape[0])
            if is_list and key in LISTS:
                stops = self._table.whole(key).astype(np.int64)
                stops = np.cumsum(stops) if key.endswith("lengths") else stops
                stops = np.append(stops, self._steps) if key == "indices" else stops
                if stops[-1:].tolist() != [self._steps] or (np.diff(stops, prepend=0) < 1).any():
                    raise Damaged(f"{key!r} does not cut its {self._steps:,} steps into episodes")
                ends = np.zeros(self._steps, bool)
                ends[stops - 1] = True
                return ends
        return None

    def _flagged(self) -> np.ndarray | None:
        keys = {name: self._parts[name][0] for name in (*FLAGS, "episode_starts") if name in self._parts}
        flags = {key: self.flag(key) for key in keys.values() if self._by_step(key)}
        if "episode_terminals" in flags:  # d3rlpy's; its `terminals` may be set a step early
            return flags["episode_terminals"]
        if keys.get("episode_starts") in flags:
            return np.roll(flags[keys["episode_starts"]], -1)
        return np.any(list(flags.values()), axis=0) if flags else None

    def _marked(self) -> np.ndarray:
        """Find the ends from flags, a step counter that restarts, and breaks between next_obs and obs."""
        flagged = self._flagged()
        ends = np.zeros(self._steps, bool) if flagged is None else flagged.copy()
        is_known = flagged is not None
        if (repeated := np.count_nonzero(ends[1:] & ends[:-1])) > 0:
            self.notes.append(
                f"{repeated:,} episodes have one step, as an ending is marked on rows in a run."
            )
        for key in self._counters()[:1]:
            counter = self._column(key).astype(float)
            restarts = (np.diff(counter) <= 0) & (counter[1:] <= counter[0])
            if 0 < restarts.sum() <= self._steps / 2:
                ends[:-1] |= restarts
                is_known = True
        if (
            not {"truncated", "episode_starts"} & self._parts.keys()
            and (breaks := self._breaks()) is not None
        ):
            if (count := np.count_nonzero(breaks & ~ends[:-1])) <= self._steps / 2:
                ends[:-1] |= breaks
                is_known = True
                note = f"{count:,} episodes end unmarked, where 'next_obs' is not the following 'obs'."
                self.notes += [note] if count else []
            else:
                self.notes.append(
                    "'next_obs' is seldom the following 'obs'. If the rows are shuffled transitions, "
                    "pass --episode-length 1."
                )
        if not is_known:
            raise Damaged(
                f"nothing says where its episodes end; its columns are {listed(list(self._table.headers))}. "
                "Name the column with --rename NAME=episode or NAME=done, or pass --episode-length N, "
                "or --episode-length all for one episode"
            )
        if not ends[:-1].any() and not ends[-1]:
            self.notes.append("No row ends an episode, so all are one; --episode-length N cuts them.")
        return ends

    def _counters(self) -> list[str]:
        keys = [keys[0] for name, keys in self._parts.items() if plain_name(name) in COUNTERS]
        return [key for key in keys if self._by_step(key) and self._table.headers[key][1].kind in "iuf"]

    def _breaks(self) -> np.ndarray | None:
        """For each row but the last, whether its next_obs differs from the next obs. Images are skipped."""
        breaks, headers = None, self._table.headers
        for name in [name for name in self._parts if within(name, "obs")]:
            for now, later in zip(self._parts[name], self._parts.get(f"next_{name}", []), strict=False):
                (shape, dtype), size = headers[now], math.prod(headers[now][0][1:])
                comparable = shape == headers[later][0] and "U" not in (dtype.kind, headers[later][1].kind)
                if not comparable or shape[0] != self._steps or not 0 < size <= MAX_COMPARED_ITEMS:
                    continue
                breaks = np.zeros(self._steps - 1, bool) if breaks is None else breaks
                for start, stop in spans(self._steps - 1, 8 * size):
                    pair = self._table.rows(now, start + 1, stop + 1), self._table.rows(later, start, stop)
                    same = np.isclose(*pair, atol=1e-6, equal_nan=True)
                    breaks[start:stop] |= ~same.reshape(stop - start, -1).all(axis=1)
        return breaks

    def _column(self, key: str) -> np.ndarray:
        if key in self._table.bad_cells and self._table.bad_cells[key].mixed:
            raise Damaged(self._table.bad_cells[key].reason)
        values = self._table.whole(key).ravel()
        if (holes := np.flatnonzero(values == "" if values.dtype.kind == "U" else values != values)).size:
            raise Damaged(f"{key!r} is empty in {self._table.row_name(holes[0])}; fill it in")
        return values

    def flag(self, key: str) -> np.ndarray:
        values = self._column(key)
        wrong = [0] if values.dtype.kind == "U" else np.flatnonzero((values != 0) & (values != 1))
        if len(wrong):
            raise Damaged(
                f"{key!r} is {values[wrong[0]].item()!r} in {self._table.row_name(wrong[0])}, where a "
                f"flag is 0 or 1; if it does not mark endings, --rename {key}=info/{key}"
            )
        return values.astype(bool)
