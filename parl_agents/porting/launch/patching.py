"""Replacing a library's function with one that is given the original."""

import functools
from collections.abc import Callable
from typing import Any


def around(owner: Any, *names: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the original first, and then the call's own arguments."""

    def replace(bridge: Callable[..., Any]) -> None:
        for name in names:
            setattr(owner, name, _bound(bridge, getattr(owner, name)))

    return replace


def _bound(bridge: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def bridged(*arguments: Any, **options: Any) -> Any:
        return bridge(original, *arguments, **options)

    return bridged
