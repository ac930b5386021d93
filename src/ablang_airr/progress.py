"""How long work reports its progress."""

from collections.abc import Callable

Advance = Callable[[int], None]
"""Called with the number of items just finished."""
Progress = Callable[[str, int | None], Advance]
"""Called at the start of a stage, with its name and, if known, its number of items."""


def silent(stage: str, total: int | None) -> Advance:
    """Report nothing."""
    return lambda count: None
