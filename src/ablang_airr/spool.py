"""Frames kept between two passes over an input: in memory while they are few, then in a temporary file."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

_BYTES_IN_MEMORY = 64 << 20


class Spool:
    """Append frames, then iterate over them in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._in_memory = file, 0.0
        self._entries: list[pl.DataFrame | tuple[int, int]] = []

    def append(self, frame: pl.DataFrame) -> None:
        self._in_memory += frame.estimated_size()
        if self._in_memory <= _BYTES_IN_MEMORY:
            self._entries.append(frame)
        else:
            content = frame.write_ipc_stream(None, compression="lz4").getbuffer()
            self._entries.append((self._file.seek(0, io.SEEK_END), self._file.write(content)))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for entry in self._entries:
            if isinstance(entry, tuple):
                self._file.seek(entry[0])
                yield pl.read_ipc_stream(self._file.read(entry[1]))
            else:
                yield entry


@contextmanager
def spool() -> Iterator[Spool]:
    """Yield an empty spool; its file is removed afterwards."""
    with tempfile.TemporaryFile() as file:
        yield Spool(file)
