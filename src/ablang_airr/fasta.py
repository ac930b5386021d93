"""FASTA files, of reads or of germline genes."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.text_files import LONGEST_VALUE, open_lines


def _records(path: Path) -> Iterator[tuple[str, str]]:
    header, sequence = None, ""
    with open_lines(path) as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if line.startswith(">"):
                if header is not None:
                    yield header, sequence
                header, sequence = line[1:].strip(), ""
            elif line and line[0] not in "#;":
                if header is None:
                    raise InputError(f"{path}, line {number}: text before the first '>' header; remove it")
                sequence += "".join(line.split())
                if len(sequence) > LONGEST_VALUE:
                    raise InputError(f"{path}, line {number}: a sequence is over {LONGEST_VALUE:,} letters; trim it")
    if header is None:
        raise InputError(f"{path}: holds no FASTA record")
    yield header, sequence


def read_fasta(path: Path, rows_at_once: int = 20_000) -> Iterator[pl.DataFrame]:
    """Yield blocks of `sequence_id` (the whole header) and `sequence`."""
    records = _records(path)
    while block := list(islice(records, rows_at_once)):
        yield pl.DataFrame(block, {"sequence_id": pl.String, "sequence": pl.String}, orient="row")
