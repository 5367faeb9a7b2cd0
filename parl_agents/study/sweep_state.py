"""sweep.json: what each run of a sweep was asked to do, and how it ended.

While a sweep is under way, each change is a line added to its journal, as writing the whole file for every
run would take time that grows with the square of their number.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from parl_agents.config import flag
from parl_agents.errors import InputError
from parl_agents.redaction import hide_secrets
from parl_agents.storage import tree
from parl_agents.storage.folder import JOURNAL, LAST, SWEEP, RunFolder
from parl_agents.storage.paths import relative_to_here

FORMAT_VERSION = 1


@dataclass
class Entry:
    options: dict[str, Any]  # keywords of `train`
    values: dict[str, Any]  # those that the sweep varies
    result: dict[str, Any] | None = None
    error: str | None = None
    is_pruned: bool = False
    # Pairs of a share of the budget, and the best objective up to there. The name is a key of sweep.json.
    merits: list[list[float]] = field(default_factory=list)


class SweepState:
    def __init__(self, folder: RunFolder, shared: dict[str, Any]) -> None:
        """`shared` is what all the runs have in common. A sweep is continued only with the same."""
        self.folder = folder
        self._shared = shared
        self.entries: dict[str, Entry] = {}
        if (folder.location / SWEEP).exists():
            before, self.entries = read_sweep(folder.location)
            _refuse_changes(before, shared, folder)

    def enter(self, name: str, options: dict[str, Any], values: dict[str, Any]) -> None:
        entry = self.entries.setdefault(name, Entry(options, values))
        _refuse_changes(entry.options, options, self.folder)
        entry.options, entry.values = options, values  # the stored ones lack their secrets

    def is_done(self, name: str) -> bool:
        """A failed run is tried again, and so is one whose folder was deleted."""
        entry = self.entries[name]
        return entry.is_pruned or bool(entry.result and (self.folder.location / name / LAST).exists())

    def note(self, name: str) -> None:
        """Append one run's entry to the journal."""
        self.folder.check_held()
        with (self.folder.location / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(f"{tree.to_json({name: as_recorded(asdict(self.entries[name]))})}\n")

    def save(self) -> None:
        """Write the whole file, and delete the journal."""
        runs = {name: as_recorded(asdict(entry)) for name, entry in self.entries.items()}
        content = {"format_version": FORMAT_VERSION, "shared": as_recorded(self._shared), "runs": runs}
        with self.folder.writing(SWEEP) as draft:
            draft.write_text(tree.to_json(content, indent=1), "utf-8")
        (self.folder.location / JOURNAL).unlink(missing_ok=True)


def as_recorded(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings as they are stored: without secrets, and with paths that survive a move of the project."""
    return dict(relative_to_here(hide_secrets(settings)))


def read_sweep(folder: Path) -> tuple[dict[str, Any], dict[str, Entry]]:
    """What the runs have in common, and each one's entry."""
    path, journal = folder / SWEEP, folder / JOURNAL
    try:
        content = tree.from_json(path.read_bytes())
        if (version := content["format_version"]) == FORMAT_VERSION:
            runs = dict(content["runs"])
            # A last line with no end was cut short by a crash.
            for line in journal.read_bytes().split(b"\n")[:-1] if journal.exists() else ():
                runs |= tree.from_json(line)
            return dict(content["shared"]), {name: Entry(**entry) for name, entry in runs.items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged ({error}); the runs are whole, and compare reads them"
        ) from error
    raise InputError(f"{path} has format version {version}; upgrade parl-agents")


def _refuse_changes(before: dict[str, Any], now: dict[str, Any], folder: RunFolder) -> None:
    before, now = as_recorded(before), as_recorded(now)
    for name in sorted((before.keys() | now.keys()) - {"device"}):
        if before.get(name) != now.get(name):
            was = f"with {flag(name)} {before[name]}" if name in before else f"without {flag(name)}"
            raise InputError(
                f"the sweep in {folder.path} was begun {was}; keep to that, or use another --output"
            )
