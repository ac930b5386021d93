"""The one restoration behind every interface: find the domains, find the relatives, fill."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.domain.calls import flanks
from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import find_domains, rebuild_from_calls
from ablang_airr.domain.reference import load_reference
from ablang_airr.domain.sources import choose_sources
from ablang_airr.domain.template import WIDTH
from ablang_airr.letters import UNKNOWN
from ablang_airr.progress import Progress, silent
from ablang_airr.record import new_record
from ablang_airr.restore.clones import MOST_RELATIVES, Members, describe_members, find_relatives
from ablang_airr.restore.fill import fill
from ablang_airr.restore.options import Options
from ablang_airr.spool import Spool, spool
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.tables.donors import donor_origins, settle_donors
from ablang_airr.tables.replace import with_translation

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

ROWS_AT_ONCE = 8192


class Restoration:
    """One restoration, and its record."""

    def __init__(self, model: "Model", options: Options, progress: Progress = silent) -> None:
        self.model, self.options, self.progress = model, options, progress
        self.reference = load_reference(options.germlines)
        germlines = options.germlines and Path(options.germlines).name
        params = asdict(options) | {"evidence": ",".join(options.evidence), "germlines": germlines}
        self.record = new_record(model, self.reference.release, params)

    def added_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return the columns that restoration adds to, or replaces in, a table held in memory."""
        return pl.concat(added for _, added in self.run([table]))

    def run(self, tables: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield blocks of the input, in order and with all its columns, each with the columns to add.

        The whole input is read before the first block comes back, since any row may be another's relative.
        """
        with spool() as blocks, spool() as found:
            layout, members = self._find(tables, blocks, found)
            labels = members.labels
            if "lineage" in self.options.evidence:
                relatives = find_relatives(members)
            else:
                relatives = np.full((len(labels), MOST_RELATIVES), -1, np.int32)
            calls = labels.with_row_index("row").drop_nulls("junction").with_columns(pl.col("donor").fill_null(""))
            calls = calls.with_columns(flanks(self.reference, calls))

            advance, first = self.progress("Restoring", len(labels)), 0
            statuses: Counter[str] = Counter()
            letters: Counter[str] = Counter()
            for block, stored in zip(blocks, found, strict=True):
                rows, domains = slice(first, first + len(block)), Domains.from_frame(stored)
                if len(here := calls.filter(pl.col("row").is_between(rows.start, rows.stop, closed="left"))):
                    domains[here["row"].to_numpy() - first] = rebuild_from_calls(self.reference, here)
                added = fill(domains, self.reference, self.model, relatives[rows], members.observed, self.options)
                added = added.with_columns(restore_donor=labels["donor"][rows].replace("", None))
                statuses.update(dict(added["restore_status"].value_counts().iter_rows()))
                letters.update(added["restore_evidence"].str.join().item())
                block = pl.concat([layout, block], how="diagonal_relaxed")
                yield block, with_translation(block, added, replace=self.options.replace)
                advance(len(block))
                first = rows.stop
            self.record |= {"rows": dict(sorted(statuses.items())), "filled": dict(sorted(letters.items()))}

    def _find(self, tables: Iterable[pl.DataFrame], blocks: Spool, found: Spool) -> tuple[pl.DataFrame, Members]:
        """Spool the input and its domains. Return an empty frame with all its columns, and what links its rows."""
        advance = self.progress("Finding V domains", None)
        layouts, labels, observed = [], [], bytearray()
        for table in tables:
            layouts.append(table.clear())
            for block in table.iter_slices(ROWS_AT_ONCE) if len(table) else [table]:
                chains = chain_table(block, self.options.donor)
                records = choose_sources(chains)
                domains = find_domains(self.reference, records, self.options.trim_start)
                blocks.append(block)
                found.append(domains.to_frame())
                observed += domains.observed.tobytes()
                only_calls = pl.lit(pl.Series(domains.outcome == Outcome.no_sequence))
                calls = records.select(
                    pl.when(only_calls).then(name).alias(name) for name in ("v_call", "j_call", "junction")
                )
                junction_unread = (
                    domains.residues[np.arange(len(domains)), domains.cys + domains.cdr3_length] == UNKNOWN
                )
                groups = chains.select(
                    "donor", SOURCE, pl.col("clone", "cell").cast(pl.Categorical), open_cdr3=junction_unread
                )
                labels.append(groups.hstack(calls).hstack(describe_members(domains)))
                advance(len(block))
        linked = pl.concat(labels)
        linked = linked.with_columns(settle_donors(linked))
        donors = linked["donor"].drop_nulls().unique()
        self.record |= {"donor_from": ", ".join(donor_origins(donors)) or SOURCE, "n_donors": len(donors)}
        self.record["n_cdr3_guessed"] = linked.select((pl.col("open_cdr3") & pl.col("sequenced")).sum()).item()
        members = Members(linked, np.frombuffer(observed, np.uint8).reshape(-1, WIDTH))
        return pl.concat(layouts, how="diagonal_relaxed"), members
