"""Open a text file, gzipped or not, and turn what can go wrong into one line."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ablang_airr.errors import InputError

LONGEST_VALUE, LONGEST_LINE = 100_000, 1_000_000


class Lines:
    """A file's lines with their endings, one by one or many at once. `number` is that of the last one given."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path, self.number = file, path, 0
        self._returned = io.StringIO()

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        if not (line := self._returned.readline() or self._file.readline(LONGEST_LINE + 1)):
            raise StopIteration
        self.number += 1
        if "\0" in line:
            raise InputError(f"{self._path}, line {self.number}: binary or UTF-16 data; save the table as UTF-8 text")
        if len(line) > LONGEST_LINE:
            raise InputError(
                f"{self._path}, line {self.number}: over {LONGEST_LINE:,} characters; give one record per line"
            )
        return line

    def take(self, characters: int) -> str:
        """Return whole lines of about this size, unchecked and uncounted."""
        return self._returned.read() + self._file.read(characters) + self._file.readline(LONGEST_LINE + 1)

    def give_back(self, text: str) -> Iterator[str]:
        """Return lines to the file, and iterate to their end."""
        self._returned = returned = io.StringIO(text, newline="")
        return (next(self) for _ in iter(lambda: returned.tell() < len(text), False))


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    """Open a UTF-8 file. A name that ends in `.gz` is decompressed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield Lines(file, path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}); copy it again, or correct its name") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzipped"
        ) from error
