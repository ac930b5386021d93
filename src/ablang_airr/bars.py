"""Progress bars, on a terminal or in a notebook."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

from ablang_airr.progress import Advance, Progress

_QUIET_SECONDS = 2


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a way to report progress. Quick stages draw nothing, and neither does a job whose stderr is a log."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with ExitStack() as current:

        def start(stage: str, total: int | None) -> Advance:
            current.close()
            bar = tqdm(desc=stage, total=total, unit="", leave=False, delay=_QUIET_SECONDS, disable=not watched)
            return current.enter_context(bar).update

        yield start
