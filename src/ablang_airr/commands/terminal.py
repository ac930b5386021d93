"""Progress bars and messages, all on stderr."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import rich.console
import rich.progress

from ablang_airr.progress import Advance, Progress


def say(lines: Iterable[str]) -> None:
    """Print lines as they are."""
    console = rich.console.Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
    for line in lines:
        console.print(line)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a way to report progress; it draws only on a terminal."""
    console = rich.console.Console(stderr=True)
    columns = (*rich.progress.Progress.get_default_columns()[:2], rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(
        *columns, rich.progress.TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bars:

        def start(stage: str, total: int | None) -> Advance:
            for earlier in bars.task_ids:
                bars.remove_task(earlier)
            task = bars.add_task(stage, total=total)
            return lambda count: bars.advance(task, count)

        yield start
