"""Task texts that are nearly the same, and so split one task in two."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from parl_agents.curation.checks.general import Check, Problem
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import TextSpec
from parl_agents.types import Batch

SHORTEST_MISSPELT = 5  # shorter words are too often a letter away from another


class TaskCheck(Check):
    def __init__(self, episodes: Episodes) -> None:
        super().__init__(episodes)
        self._has_tasks = episodes.fields.get("task") == TextSpec()
        self._episodes: dict[str, list[int]] = {}
        self._texts: set[str] = set()

    def see(self, block: Batch, start: int) -> None:
        if self._has_tasks:
            self._texts = (self._texts if start else set()) | set(np.unique(block["task"]).tolist())

    def end(self, episode: int) -> None:
        for text in sorted(self._texts):
            self._episodes.setdefault(text, []).append(episode)

    def problems(self) -> Iterator[Problem]:
        """The commoner text is taken to be the right one."""
        exact: dict[str, str] = {}
        misspelt: dict[str, str] = {}
        for text in sorted(self._episodes, key=lambda text: -len(self._episodes[text])):
            words = _words(text)
            typos = set(_typos(words))
            matches = [
                exact.get("".join(words)),
                misspelt.get("".join(words)),
                *map(exact.get, sorted(typos)),
            ]
            if (usual := next((match for match in matches if match is not None), None)) is None:
                exact["".join(words)] = text
                misspelt |= dict.fromkeys(typos, text)
                continue
            first, *others = self._episodes[text]
            also = f", as in {len(others):,} more episodes," if others else ""
            yield Problem(first, "task", f"{text!r}{also} is nearly {usual!r}; --rename-task makes them one")


def _words(text: str) -> list[str]:
    """The words of a text, without case, punctuation and articles."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.findall(r"-?\d+(?:\.\d+)?|[^\W\d_]+", re.sub(r"\b(the|an?)\s+(?=\w)", "", plain))


def _typos(words: list[str]) -> Iterator[str]:
    """Each variant of the text with one letter left out, or with two adjacent letters swapped."""
    for place, word in enumerate(words):
        before, after = "".join(words[:place]), "".join(words[place + 1 :])
        for at in range(1, len(word)) if word.isascii() and word.isalpha() else ():
            if len(word) >= SHORTEST_MISSPELT:
                yield before + word[:at] + word[at + 1 :] + after
            if len(word) >= SHORTEST_MISSPELT - 1:
                yield before + word[:at] + word[at + 1 : at + 2] + word[at] + word[at + 2 :] + after
