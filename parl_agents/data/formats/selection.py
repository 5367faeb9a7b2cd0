"""`fields=` and `rename=`: which stored columns become which fields."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from parl_agents.data.source import check_names, within
from parl_agents.errors import InputError

Parts = dict[str, list[str]]  # each field's stored keys; several make one vector


class Selection:
    """The `fields` and `rename` of one `load`. A rule needs to match in only one of the datasets loaded."""

    def __init__(self, fields: Iterable[str] | None = None, rename: Mapping[Any, str] | None = None) -> None:
        if isinstance(fields, str):
            fields = [fields]
        self.fields = None if fields is None else list(fields)
        if self.fields is not None and not (self.fields and all(isinstance(n, str) for n in self.fields)):
            raise InputError(f"fields takes at least one name, such as ['obs', 'action']; got {fields!r}")
        if not isinstance(rename or {}, Mapping):
            raise InputError(f"rename takes a dict from old names to new ones; got {rename!r}")
        self._rules: list[tuple[str, str]] = []
        for olds, new in (rename or {}).items():
            if not isinstance(new, str):
                raise InputError(f"rename goes from old to new, as in {{('x', 'y'): 'obs'}}; got {new!r}")
            check_names([new])
            self._rules += [(str(old), new) for old in (olds if isinstance(olds, tuple) else [olds])]
        self.targets = {new for _, new in self._rules}
        self._used: set[str] = set()
        self._seen: dict[str, None] = {}

    def wants(self, name: str) -> bool:
        return self.fields is None or any(within(name, group) for group in self.fields)

    def touches(self, name: str, keys: list[str]) -> bool:
        """Whether the rename rules match all of a field's stored keys."""
        rules = [part.strip() for old, _ in self._rules for part in (old, *old.split(","))]
        taken = {key for old in rules for _, own in _matches(old, "", {name: keys}) for key in own}
        return taken == set(keys)

    def renamed(self, usual: Parts) -> Parts:
        """Apply the rules. Each matches a field, a group or a key; keys with one new name join in order."""
        self._seen |= dict.fromkeys([*usual, *(key for keys in usual.values() for key in keys)])
        made: Parts = {}
        moved: dict[str, str] = {}
        for old, new in self._expanded():
            for name, keys in _matches(old, new, usual):
                self._used.add(old)
                for key in keys:
                    if moved.setdefault(key, name) != name:
                        raise InputError(f"--rename makes {key!r} both {moved[key]!r} and {name!r}")
                made[name] = list(dict.fromkeys(made.get(name, []) + keys))
        # Renaming a field renames its `next_` partner in the same way.
        later = {
            key: partner
            for name, keys in usual.items()
            if len(partners := usual.get(f"next_{name}", [])) == len(keys)
            for key, partner in zip(keys, partners, strict=True)
        }
        for name, keys in list(made.items()):
            if f"next_{name}" not in made and all(key in later and later[key] not in moved for key in keys):
                made[f"next_{name}"] = [later[key] for key in keys]
                moved |= dict.fromkeys(made[f"next_{name}"], f"next_{name}")

        result: Parts = {}
        for name, keys in usual.items():
            result |= {moved[key]: made[moved[key]] for key in keys if key in moved}
            rest = [key for key in keys if key not in moved]
            if rest and name in made:
                raise InputError(
                    f"--rename makes {name!r}, which is already a field, from {', '.join(rest)}; "
                    f"rename that too, as in --rename {rest[0]}=old_{name}"
                )
            if rest:
                result[name] = rest
        return result

    def _expanded(self) -> list[tuple[str, str]]:
        """The rules, with each list "a,b" split in two, unless a column has that very name."""
        return [
            (part, new)
            for old, new in self._rules
            for part in ([old] if old in self._seen else map(str.strip, old.split(",")))
        ]

    def chosen(self, parts: Parts, path: object) -> Parts:
        for group in self.fields or ():
            if not any(within(name, group) for name in parts):
                raise InputError(f"{path} has no field {group!r}; its fields are {listed(list(parts))}")
        return {name: keys for name, keys in parts.items() if self.wants(name)}

    def check_used(self) -> None:
        for old, _ in self._expanded():
            if old not in self._used:
                raise InputError(f"--rename finds no {old!r}; there are {listed(list(self._seen))}")


def _matches(old: str, new: str, usual: Parts) -> list[tuple[str, list[str]]]:
    keys = [key for keys in usual.values() for key in keys]
    if old in keys and old not in usual:
        return [(new, [old])]
    if members := [(new + name[len(old) :], own) for name, own in usual.items() if within(name, old)]:
        return members
    if members := [(new + key[len(old) :], [key]) for key in keys if within(key, old) and "\\" not in key]:
        return members
    found = [(new, [key]) for key in keys if fnmatch.fnmatchcase(key, old) and "\\" not in key]
    return found or [(new, own) for name, own in usual.items() if fnmatch.fnmatchcase(name, old)]


def listed(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(name[:80] for name in names[:most]) or "nothing") + more
