"""Tell a corpus from other inputs, without Polars, which a training host may lack."""

from pathlib import Path

import pyarrow.parquet

from ablang_airr.terms import CHAINS


def is_corpus(path: Path) -> bool:
    """Whether a file is Parquet with `sequence_aa` and `chain`: whole domains, to be used as they are."""
    try:
        names = pyarrow.parquet.read_schema(path).names
    except (OSError, pyarrow.ArrowInvalid):
        return False
    if not {"sequence_aa", "chain"} <= set(names):
        return False
    first = next(pyarrow.parquet.ParquetFile(path).iter_batches(1, columns=["chain"]), None)
    return first is not None and first["chain"][0].as_py() in CHAINS
