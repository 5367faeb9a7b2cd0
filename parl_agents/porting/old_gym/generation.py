"""Which of gym's two APIs is served: four values from `step`, or since 0.26 five."""

import re
from dataclasses import dataclass

from parl_agents.errors import InputError
from parl_agents.porting.dialect import LAST_GYM, OLD_GYM


@dataclass
class _Choice:
    version: str = OLD_GYM
    is_explicit: bool = False

    @property
    def is_old(self) -> bool:
        return self.version == OLD_GYM


current = _Choice()


def choose(release: str | None) -> None:
    if release is None:
        return
    if not (match := re.fullmatch(r"0\.(\d+)(\.\d+)?", str(release))):
        raise InputError(
            f"--gym takes the release that the code was written for, such as 0.18, not {release!r}"
        )
    current.version = OLD_GYM if int(match[1]) < 26 else LAST_GYM
    current.is_explicit = True


def suggest(version: str | None) -> None:
    """Use the version that was detected in the code, unless the user has chosen one."""
    if version and not current.is_explicit:
        current.version = version
