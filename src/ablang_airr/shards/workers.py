"""Who runs the tasks: this process, or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ablang_airr.errors import InputError
from ablang_airr.model.engine import Model
from ablang_airr.model.loading import ModelLike, model_source
from ablang_airr.progress import Progress
from ablang_airr.shards import worker_model
from ablang_airr.version import __version__

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """`model` can be sent to any worker, and called there."""

    model: Callable[[], Model]
    client: "Client | None" = None

    def map(
        self, stage: str, task: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], progress: Progress
    ) -> list[Result]:
        """Call `task` with each tuple. A task may be run twice, if its worker dies."""
        advance, results = progress(stage, len(arguments)), {}
        for index, result in self._finished([partial(task, *each) for each in arguments]):
            results[index] = result
            advance(1)
        return [results[index] for index in range(len(arguments))]

    def _finished(self, calls: list[Callable[[], Result]]) -> Iterable[tuple[int, Result]]:
        if self.client is None:
            yield from enumerate(call() for call in calls)
            return
        import distributed

        futures = {self.client.submit(call, pure=False): index for index, call in enumerate(calls)}
        try:
            for future in distributed.as_completed(futures, loop=self.client.loop):
                yield futures[future], future.result()
        except distributed.KilledWorker as error:
            raise InputError("one task's workers kept dying; give them more memory, then run this again") from error
        except distributed.client.FutureCancelledError as error:
            raise InputError("the scheduler went away; run this again, and finished shards are skipped") from error
        finally:
            if self.client.status == "running":
                self.client.cancel(list(futures))

    def check_folder(self, folder: Path) -> None:
        """Refuse to start if a worker cannot see a folder that exists here."""
        if self.client is not None and not all(self.client.run(Path.is_dir, folder).values()):
            raise InputError(f"{folder}: a worker cannot see it; inputs and output must be on a shared file system")


@contextmanager
def this_process(model: Model) -> Iterator[Workers]:
    """Run tasks here, one by one."""
    yield Workers(lambda: model)


@contextmanager
def dask_workers(client: "Client | str", model: ModelLike, device: str, precision: str) -> Iterator[Workers]:
    """Run tasks on a cluster. Each worker picks its own device; the first one settles the precision for all."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install ablang_airr with its `dask` extra") from error
    if isinstance(model, Model) and precision == "auto":
        precision = model.precision
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(distributed.Client(client, timeout=_CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {client}; start one with `dask scheduler`") from error
        assert not isinstance(client, str)
        source = model_source(model)
        first = client.submit(worker_model.describe, source, device, precision, pure=False).result()
        yield Workers(
            partial(worker_model.load, source, device, first["precision"], first["digest"], __version__), client
        )
