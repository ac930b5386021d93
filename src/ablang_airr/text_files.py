"""Open a text file, gzipped or not, and turn what can go wrong into one line."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ablang_airr.errors import InputError

LONGEST_VALUE, LONGEST_LINE = 100_000, 1_000_000


def _bounded_lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
        if "\0" in line:
            raise InputError(f"{path}, line {number}: binary or UTF-16 data; save the table as UTF-8 text")
        if len(line) > LONGEST_LINE:
            raise InputError(f"{path}, line {number}: over {LONGEST_LINE:,} characters; give one record per line")
        yield line


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """Yield the lines of a UTF-8 file, with their endings. A name that ends in `.gz` is decompressed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield _bounded_lines(file, path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}); copy it again, or correct its name") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzipped"
        ) from error
