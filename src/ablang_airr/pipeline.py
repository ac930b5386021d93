"""The one restoration behind every interface: find the domains, link the rows, fill."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import find_domains, rebuild_from_calls
from ablang_airr.domain.reference import is_same_release, load_reference
from ablang_airr.domain.sources import choose_sources
from ablang_airr.domain.template import WIDTH
from ablang_airr.letters import UNKNOWN
from ablang_airr.progress import Progress, silent
from ablang_airr.record import Record, new_record
from ablang_airr.restore.clones import Members, describe_members
from ablang_airr.restore.fill import fill
from ablang_airr.restore.links import Links, link
from ablang_airr.restore.options import Options
from ablang_airr.spool import spool
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.tables.donors import donor_origins, settle_donors
from ablang_airr.tables.replace import with_translation

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

ROWS_AT_ONCE = 8192
_CDR3_GUESSED = "cdr3_guessed"

Tally = Counter[str]
"""Rows by status, filled residues by evidence letter, and the rows whose CDR3 was guessed."""


def in_blocks(table: pl.DataFrame) -> Iterable[pl.DataFrame]:
    """Cut a table into the blocks that the stages take; an empty one gives one block."""
    return table.iter_slices(ROWS_AT_ONCE) if len(table) else [table]


def summary_counts(donors: pl.Series, tally: Tally) -> Record:
    """Return what a finished restoration adds to its record."""
    donors, counts = donors.drop_nulls().unique(), sorted(tally.items())
    return {
        "donor_from": ", ".join(donor_origins(donors)) or SOURCE,
        "n_donors": len(donors),
        "n_cdr3_guessed": tally[_CDR3_GUESSED],
        "rows": {name: count for name, count in counts if len(name) > 1 and name != _CDR3_GUESSED},
        "filled": {name: count for name, count in counts if len(name) == 1},
    }


class Restoration:
    """One restoration: its three stages, a way to run them in this process, and its record."""

    def __init__(self, model: "Model", options: Options, progress: Progress = silent) -> None:
        self.model, self.options, self.progress = model, options, progress
        self.reference = load_reference(options.germlines)
        germlines = options.germlines and Path(options.germlines).name
        params = asdict(options) | {"evidence": ",".join(options.evidence), "germlines": germlines}
        self.record = new_record(model.describe(), self.reference.release, params)

    def find(self, block: pl.DataFrame) -> tuple[Domains, pl.DataFrame]:
        """Return a block's domains, and the labels that `link` needs once `settle_donors` has seen them all."""
        chains = chain_table(block, self.options.donor)
        records = choose_sources(chains)
        domains = find_domains(self.reference, records, self.options.trim_start)
        only_calls = pl.lit(pl.Series(domains.outcome == Outcome.no_sequence))
        calls = records.select(pl.when(only_calls).then(name).alias(name) for name in ("v_call", "j_call", "junction"))
        groups = chains.select("donor", SOURCE, pl.col("clone", "cell").cast(pl.Categorical))
        return domains, groups.hstack(calls).hstack(describe_members(domains))

    def link(self, members: Members) -> Links:
        """Look across all the rows of one or more donors."""
        paired = self.model.is_paired and "model" in self.options.evidence
        return link(members, self.reference, lineage="lineage" in self.options.evidence, paired=paired)

    def fill(self, block: pl.DataFrame, domains: Domains, links: Links) -> tuple[pl.DataFrame, Tally]:
        """Return the columns to add to a block, or to replace in it."""
        last = domains.residues[np.arange(len(domains)), domains.cys + domains.cdr3_length]
        tally = Counter({_CDR3_GUESSED: int(((last == UNKNOWN) & (domains.outcome == Outcome.found)).sum())})
        if len(calls := links.labels.with_row_index("row").drop_nulls("junction")):
            domains[calls["row"].to_numpy()] = rebuild_from_calls(self.reference, calls)
        added = fill(domains, self.reference, self.model, links, self.options)
        added = added.with_columns(restore_donor=links.labels["donor"].replace("", None))
        tally.update(dict(added["restore_status"].value_counts().iter_rows()))
        tally.update(added["restore_evidence"].str.join().item())
        return with_translation(block, added, replace=self.options.replace), tally

    def added_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return the columns that restoration adds to, or replaces in, a table held in memory."""
        return pl.concat(added for _, added in self.run([table]))

    def run(self, tables: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield blocks of the input, in order and with all its columns, each with the columns to add.

        The whole input is read before the first block comes back, since any row may be another's relative.
        """
        with spool() as blocks, spool() as found:
            advance = self.progress("Finding V domains", None)
            layouts, labels, observed = [], [], bytearray()
            for block in (block for table in tables for block in in_blocks(table)):
                domains, block_labels = self.find(block)
                blocks.append(block)
                found.append(domains.to_frame())
                layouts.append(block.clear())
                labels.append(block_labels)
                observed += domains.observed.tobytes()
                advance(len(block))
            layout, settled = pl.concat(layouts, how="diagonal_relaxed"), pl.concat(labels)
            settled = settled.with_columns(settle_donors(settled))
            links = self.link(Members(settled, np.frombuffer(observed, np.uint8).reshape(-1, WIDTH)))

            advance, first, total = self.progress("Restoring", len(settled)), 0, Tally()
            for block, stored in zip(blocks, found, strict=True):
                block = pl.concat([layout, block], how="diagonal_relaxed")
                added, tally = self.fill(block, Domains.from_frame(stored), links[first : first + len(block)])
                yield block, added
                total.update(tally)
                advance(len(block))
                first += len(block)
            self.record |= summary_counts(settled["donor"], total)


def keeps_restoration(options: Options, earlier: Record | None) -> bool:
    """Whether embedding with these options leaves restored chains alone. Naming their germlines asks for nothing."""
    same_genes = options.germlines is None or is_same_release(earlier, load_reference(options.germlines))
    return same_genes and replace(options, germlines=None) == Options()


def all_restored(table: pl.DataFrame) -> bool:
    """Whether a table has been through restoration, every row of it."""
    return "restore_status" in table.columns and not table["restore_status"].has_nulls()


def keep_earlier(table: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """Put back in `added` the fields of the rows that the table had restored already, perhaps with other options."""
    if "restore_status" not in table.columns:
        return added
    done = table["restore_status"].is_not_null()
    earlier = (table[name].cast(kind, strict=False) for name, kind in added.schema.items() if name in table.columns)
    return added.with_columns(column.zip_with(done, added[column.name]) for column in earlier)
