"""sweep.json: what each run of a sweep was asked to do, and how it ended."""

from dataclasses import asdict, dataclass, field
from typing import Any

from parl_agents.config import flag
from parl_agents.errors import InputError
from parl_agents.storage import tree
from parl_agents.storage.folder import LAST, SWEEP, RunFolder

FORMAT_VERSION = 1


@dataclass
class Entry:
    options: dict[str, Any]  # keywords of `train`
    values: dict[str, Any]  # those that the sweep varies
    result: dict[str, Any] | None = None
    error: str | None = None
    is_pruned: bool = False
    merits: list[list[float]] = field(default_factory=list)  # the share of the budget, and the score there


class Ledger:
    def __init__(self, folder: RunFolder, shared: dict[str, Any]) -> None:
        """`shared` is what all the runs have in common. A sweep is continued only with the same."""
        self.folder, self._shared, self.entries = folder, shared, dict[str, Entry]()
        if (path := folder.location / SWEEP).exists():
            self._read(path.read_bytes())

    def enter(self, name: str, options: dict[str, Any], values: dict[str, Any]) -> None:
        _refuse_changes(self.entries.setdefault(name, Entry(options, values)).options, options, self.folder)

    def is_done(self, name: str) -> bool:
        """A failed run is tried again, and so is one whose folder was deleted."""
        entry = self.entries[name]
        return entry.is_pruned or bool(entry.result and (self.folder.location / name / LAST).exists())

    def save(self) -> None:
        runs = {name: asdict(entry) for name, entry in self.entries.items()}
        content = {"format_version": FORMAT_VERSION, "shared": self._shared, "runs": runs}
        with self.folder.writing(SWEEP) as draft:
            draft.write_text(tree.to_json(content, indent=1), "utf-8")

    def _read(self, text: bytes) -> None:
        path = self.folder.path / SWEEP
        try:
            content = tree.from_json(text)
            if (version := content["format_version"]) == FORMAT_VERSION:
                shared = dict(content["shared"])
                self.entries = {name: Entry(**entry) for name, entry in content["runs"].items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error}); the runs are whole, and compare reads them"
            ) from error
        if version != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade parl-agents")
        _refuse_changes(shared, self._shared, self.folder)


def _refuse_changes(before: dict[str, Any], now: dict[str, Any], folder: RunFolder) -> None:
    for name in sorted((before.keys() | now.keys()) - {"device"}):
        if before.get(name) != now.get(name):
            was = f"with {flag(name)} {before[name]}" if name in before else f"without {flag(name)}"
            raise InputError(
                f"the sweep in {folder.path} was begun {was}; keep to that, or use another --output"
            )
