"""Messages, all on stderr."""

import sys
from collections.abc import Iterable


def say(lines: Iterable[str]) -> None:
    """Print lines as they are."""
    print(*lines, sep="\n", file=sys.stderr)
