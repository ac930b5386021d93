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
from ablang_airr.text_files import LONGEST_LINE, LONGEST_VALUE, Lines, open_lines

_SEPARATORS = "\t,;|"
_SPACE = r"\s\x1c-\x1f"
"""What `str.strip` strips."""
_LINES_ABOVE_HEADER = 200
_CHARACTERS_AT_ONCE = 16_000_000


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


def _plain_frame(text: str, header: Header, names: list[str]) -> pl.DataFrame | None:
    """Let Polars parse lines that need none of the care in `_rows`; else return None."""
    if '"' in text or "\0" in text or "\r" in text and text.count("\r") != text.count("\r\n"):
        return None
    schema = {str(index): pl.String for index in range(len(names))}
    try:
        content = f"{header.separator.join(schema)}\n{text}".encode()
        frame = pl.read_csv(content, separator=header.separator, quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    longest = frame.select(pl.all().str.len_bytes().max()).fill_null(0).row(0)
    if max(longest) > LONGEST_VALUE or sum(longest) + len(names) >= LONGEST_LINE:
        return None
    first = pl.col("0").fill_null("")
    doubtful = frame.filter(first.str.contains(rf"^[#{_SPACE}]|^$") | (first == header.names[0]))
    visible = pl.concat_str(pl.all(), ignore_nulls=True).str.contains(f"[^{_SPACE}]")
    joined = pl.concat_str(pl.all().fill_null(""), separator="\n")
    is_data = visible & ~first.str.starts_with("#") & (joined != "\n".join(header.names[: len(names)]))
    if len(doubtful) and not doubtful.select(is_data.all()).item():
        return None
    return frame.rename(dict(zip(schema, names, strict=True)))


def _rows(text: str, lines: Lines, header: Header, width: int, path: Path) -> Iterator[list[str]]:
    """Yield each row of a text, made as wide as the header. A quoted value may run on into the file."""
    for line in lines.give_back(text):
        number = lines.number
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
            yield row


def read_delimited(path: Path) -> Iterator[tuple[Header, pl.DataFrame]]:
    """Yield a table in blocks of rows, at least one. Every value is text as written; an empty one is null."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    with open_lines(path) as lines:
        first_lines = list(islice(lines, _LINES_ABOVE_HEADER))
        header = _find_header(first_lines, path)
        names = _column_names(header, path)
        lines.number = len(header.preamble) + 1
        text = "".join(first_lines[lines.number :]) + lines.take(_CHARACTERS_AT_ONCE)
        while True:
            if (frame := _plain_frame(text, header, names)) is not None:
                lines.number += len(frame)
            else:
                frame = _frame(_rows(text, lines, header, len(names), path), names)
            yield header, frame
            if not (text := lines.take(_CHARACTERS_AT_ONCE)):
                return


def _frame(rows: Iterator[list[str]], names: list[str]) -> pl.DataFrame:
    cells = pl.Series(list(chain.from_iterable(rows)), dtype=pl.String).replace("", None)
    return pl.DataFrame({name: cells.gather_every(len(names), index) for index, name in enumerate(names)})
