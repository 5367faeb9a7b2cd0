"""Files with an array for each column and episode: d3rlpy's `actions_0`, or `episode_0/actions`."""

import re

import numpy as np

from parl_agents.data.formats.flat.table import Table
from parl_agents.data.formats.guards import Damaged

NUMBERED = re.compile(r"(?P<name>\D+?)_?(?P<number>\d+)(?:_(?P<part>\d+))?|\D*(?P<group>\d+)/(?P<inner>.+)")


def by_episode(table: Table) -> Table:
    """Concatenate the table's per-episode arrays, if it has any.

    Names such as obs_0 and obs_1 may be the elements of a vector instead. The shapes tell which.
    """
    columns: dict[str, dict[int, str]] = {}
    for key in () if table.manifest else table.headers:
        if match := NUMBERED.fullmatch(key):
            name = match["inner"] or "/".join(filter(None, [match["name"], match["part"]]))
            columns.setdefault(name, {})[int(match["number"] or match["group"])] = key
    shapes = [table.headers[key][0] for keys in columns.values() for key in keys.values()]
    rows = {shape[0] for shape in shapes if shape}
    taken = {key for keys in columns.values() for key in keys.values()}
    beside = {shape[0] for key, (shape, _) in table.headers.items() if shape and key not in taken}
    are_numbers = len(rows) == 1 and all(len(shape) == 1 for shape in shapes) and "/" not in "".join(taken)
    are_columns = are_numbers or max(beside, default=0) >= max(rows, default=0) - 1
    if len(columns) > 1 and ("num_episodes" in table.headers or not are_columns):
        return EndToEnd(table, columns)
    return table


class EndToEnd(Table):
    def __init__(self, table: Table, columns: dict[str, dict[int, str]]) -> None:
        super().__init__()
        self._table, self.attributes, self.unread = table, table.attributes, dict(table.unread)
        numbers = sorted({number for keys in columns.values() for number in keys})
        taken = {key for keys in columns.values() for key in keys.values()}
        self.headers = {key: header for key, header in table.headers.items() if key not in taken}
        self.headers.pop("columns", None)  # d3rlpy's list of the names
        self._keys: dict[str, list[str]] = {}
        lengths = {}
        for name, keys in columns.items():
            shapes = [table.headers[keys[number]][0] for number in numbers if number in keys]
            if len(keys) < len(numbers) or len({shape[1:] for shape in shapes}) > 1:
                self.unread[name] = "its episodes differ in shape, or some lack it"
            else:
                self._keys[name] = [keys[number] for number in numbers]
                lengths[name] = np.array([(*shape, 1)[0] for shape in shapes])

        if not lengths:
            raise Damaged(f"its episodes differ in {', '.join(columns)}, or some lack them")

        def fitting(steps: np.ndarray) -> list[str]:  # observations may have a row more
            return [name for name, own in lengths.items() if set(own - steps) in ({0}, {1})]

        steps = max(lengths.values(), key=lambda own: (own.max() > 1, len(fitting(own)), own.sum()))
        self._starts = {name: np.cumsum([0, *lengths[name]]) for name in fitting(steps)}
        for name, arrays in self._keys.items():
            shape = table.headers[arrays[0]][0]
            dtype = np.result_type(*{table.headers[key][1] for key in arrays})
            if name in self._starts:
                self.headers[name] = (int(self._starts[name][-1]), *shape[1:]), dtype
            elif np.ptp(lengths[name]):
                self.unread[name] = "it does not have a row for each step"
            else:
                self.headers[name] = (len(arrays), *shape), dtype
        self._numbers = np.repeat(numbers, steps)
        self.headers["episode"] = self._numbers.shape, self._numbers.dtype

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        if key == "episode":
            return self._numbers[start:stop]
        if key not in self._keys:
            return self._table.rows(key, start, stop)
        if key not in self._starts:
            return np.stack([self._table.whole(own) for own in self._keys[key][start:stop]])
        starts = self._starts[key]
        parts = [
            self._table.rows(
                self._keys[key][at], max(start - starts[at], 0), min(stop, starts[at + 1]) - starts[at]
            )
            for at in range(starts.searchsorted(start, "right") - 1, starts.searchsorted(stop))
        ]
        return np.concatenate(parts)

    def stored_dtype(self, key: str) -> np.dtype:
        if key == "episode":
            return self._numbers.dtype
        return self._table.stored_dtype(self._keys[key][0] if key in self._keys else key)

    def close(self) -> None:
        self._table.close()
