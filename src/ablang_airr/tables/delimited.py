"""Delimited text as people save it: any common separator, quotes, lines above the header, empty rows."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.tables.dialects import is_known
from ablang_airr.text_files import LONGEST_LINE, LONGEST_VALUE, open_lines

_SEPARATORS = "\t,;|"
_LINES_ABOVE_HEADER = 200
_CHARACTERS_AT_ONCE = 32_000_000


@dataclass(frozen=True)
class Header:
    """A table's first lines."""

    preamble: list[str]
    separator: str
    names: list[str]


def _find_header(lines: list[str], path: Path) -> Header:
    candidates = []
    for index, line in enumerate(lines):
        cells = {separator: next(csv.reader([line], delimiter=separator), []) for separator in _SEPARATORS}
        known = {separator: sum(map(is_known, names)) for separator, names in cells.items()}
        separator = max(known, key=known.__getitem__)
        candidates.append((known[separator], Header(lines[:index], separator, cells[separator])))
        if known[separator] >= 3:
            break
    if not any(line.strip() for line in lines):
        raise InputError(f"{path}: the file is empty")
    n_known, header = max(candidates, key=lambda candidate: candidate[0])
    if not n_known:
        raise InputError(
            f"{path}: no header line names an AIRR column such as `sequence`; is it a rearrangement table?"
        )
    return header


def _column_names(header: Header, path: Path) -> list[str]:
    names = list(header.names)
    while not names[-1].strip():
        names.pop()
    names = [name if name.strip() or not index else f"unnamed_{index + 1}" for index, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}, line {len(header.preamble) + 1}: {count} columns are named {name!r}; rename one")
    return names


def _rows(lines: Iterator[str], header: Header, width: int, path: Path) -> Iterator[tuple[list[str], int]]:
    """Yield each row, made as wide as the header, with its size in characters."""
    number = len(header.preamble) + 1
    for line in lines:
        number += 1
        if '"' not in line:
            row = line.rstrip("\r\n").split(header.separator)
        else:
            reader = csv.reader(chain([line], lines), delimiter=header.separator, strict=True)
            try:
                row = next(reader)
                # A stray quote would otherwise swallow the rows up to the next one.
                if reader.line_num > 1 and any(cell.count(header.separator) >= width - 1 > 0 for cell in row):
                    raise csv.Error
            except csv.Error as error:
                # AIRR has no quoting, so a value may simply start with a quoted word.
                row = line.rstrip("\r\n").split(header.separator)
                if reader.line_num > 1 or len(row) != width:
                    raise InputError(f"{path}, line {number}: a quote is not closed; close or remove it") from error
            number += reader.line_num - 1
        if len(row) != width:
            if len(row) == 1 and line.startswith("#"):
                continue
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, line {number}: {len(row)} fields under a header of {width}; "
                    "quote the value that holds a separator, or name the extra column"
                )
            row = row[:width] + [""] * (width - len(row))
        if len(line) > LONGEST_VALUE and max(map(len, row)) > LONGEST_VALUE:
            raise InputError(f"{path}, line {number}: a value is over {LONGEST_VALUE:,} characters; trim or drop it")
        if any(map(str.strip, row)) and row != header.names[:width]:
            yield row, len(line)


def read_delimited(path: Path) -> Iterator[tuple[Header, pl.DataFrame]]:
    """Yield a table in blocks of rows, at least one. Every value is text as written; an empty one is null."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    with open_lines(path) as lines:
        first_lines = list(islice(lines, _LINES_ABOVE_HEADER))
        header = _find_header(first_lines, path)
        names = _column_names(header, path)
        block: list[list[str]] = []
        size = 0
        for row, characters in _rows(chain(first_lines[len(header.preamble) + 1 :], lines), header, len(names), path):
            if size > _CHARACTERS_AT_ONCE:
                yield header, _frame(block, names)
                block, size = [], 0
            block.append(row)
            size += characters
        yield header, _frame(block, names)


def _frame(rows: list[list[str]], names: list[str]) -> pl.DataFrame:
    cells = pl.Series(list(chain.from_iterable(rows)), dtype=pl.String).replace("", None)
    return pl.DataFrame({name: cells.gather_every(len(names), index) for index, name in enumerate(names)})
