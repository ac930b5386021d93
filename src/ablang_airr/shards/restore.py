"""Restore shards: find by shard, link by donor, fill by shard."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains
from ablang_airr.model.engine import Model
from ablang_airr.pipeline import Restoration, Tally, in_blocks, keep_earlier, summary_counts
from ablang_airr.progress import Progress
from ablang_airr.record import Record
from ablang_airr.restore.clones import Members
from ablang_airr.restore.links import Links
from ablang_airr.restore.options import Options
from ablang_airr.shards.folder import Folder, digest, is_whole, load_frame, load_note, save_array, save_frame
from ablang_airr.shards.split import Shard, Split
from ablang_airr.shards.workers import Workers
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.terms import NOBODY

# Small donors are linked together, up to about this many rows.
_ROWS_PER_GROUP = 500_000


@dataclass(frozen=True)
class Parts:
    """One finished file per shard."""

    paths: list[Path]
    keys: list[str]
    n_skipped: int
    record: Record


def _starting_record(model: Callable[[], Model], options: Options) -> Record:
    return Restoration(model(), options).record


@dataclass(frozen=True)
class _Job:
    """The tasks. Each reads and writes files, and may be run again."""

    model: Callable[[], Model]
    options: Options
    scratch: Path
    record: Record

    def _found(self, shard: Shard, name: str) -> Path:
        return self.scratch / f"{digest(shard.key, self.record)}-{name}"

    def find(self, shard: Shard) -> None:
        if is_whole(self._found(shard, "labels.parquet")):
            return
        found = list(map(Restoration(self.model(), self.options).find, in_blocks(load_frame(shard.path))))
        save_array(np.concatenate([domains.observed for domains, _ in found]), self._found(shard, "observed.npy"))
        save_frame(pl.concat(domains.to_frame() for domains, _ in found), self._found(shard, "domains.parquet"))
        save_frame(pl.concat(labels for _, labels in found), self._found(shard, "labels.parquet"))

    def link(self, group: int, shards: Mapping[int, Shard], donors: pl.DataFrame, wanted: set[int]) -> None:
        """Link one group's rows, and leave with each wanted shard its rows' links and the chains that they name."""
        labels, observed = [], []
        for index, shard in shards.items():
            rows = load_frame(self._found(shard, "labels.parquet")).with_row_index("place")
            rows = rows.join(donors.filter(shard=index), on=[SOURCE, "donor"], nulls_equal=True, maintain_order="left")
            labels.append(rows.with_columns(donor="settled"))
            observed.append(np.load(self._found(shard, "observed.npy"), mmap_mode="r")[rows["place"].to_numpy()])
        members = Members(pl.concat(labels), np.concatenate(observed))
        observed.clear()
        links, first = Restoration(self.model(), self.options).link(members), 0
        for index, rows in zip(shards, labels, strict=True):
            own, first = links[first : first + len(rows)], first + len(rows)
            if index in wanted:
                others = np.column_stack([own.relatives, own.partners])
                named = np.unique(others[others != NOBODY])
                others = np.where(others == NOBODY, NOBODY, np.searchsorted(named, others))
                save_array(links.observed[named], self.scratch / f"links-{index}-{group}.npy")
                frame = own.labels.with_columns(rows["place"], pl.Series("others", others))
                save_frame(frame, self.scratch / f"links-{index}-{group}.parquet")

    def _links(self, index: int, groups: Sequence[int]) -> Links:
        frames, others, observed, offset = [], [], [], 0
        for group in groups:
            frames.append(load_frame(self.scratch / f"links-{index}-{group}.parquet"))
            observed.append(np.load(self.scratch / f"links-{index}-{group}.npy"))
            pointers = frames[-1]["others"].to_numpy()
            others.append(np.where(pointers == NOBODY, NOBODY, pointers + offset))
            offset += len(observed[-1])
        labels, pointers = pl.concat(frames), np.concatenate(others)
        # `NOBODY` points at the last row, so there must be one.
        chains = np.concatenate([*observed, np.zeros((1, observed[0].shape[1]), np.uint8)])
        return Links(labels, pointers[:, :-1], pointers[:, -1], chains)[labels["place"].arg_sort().to_numpy()]

    def fill(
        self, index: int, shard: Shard, groups: Sequence[int], specimen: pl.DataFrame, keep: bool, part: Path
    ) -> None:
        restoration, table = Restoration(self.model(), self.options), shard.load(specimen)
        if not len(table):
            return save_frame(table.with_columns(restoration.added_columns(table)), part, {})
        domains, links = load_frame(self._found(shard, "domains.parquet")), self._links(index, groups)
        blocks, total, first = [], Tally(), 0
        for block in in_blocks(table):
            rows, first = slice(first, first + len(block)), first + len(block)
            added, tally = restoration.fill(block, Domains.from_frame(domains[rows]), links[rows])
            blocks.append(block.with_columns(keep_earlier(block, added) if keep else added))
            total.update(tally)
        save_frame(pl.concat(blocks), part, total)


def _part_keys(split: Split, settings: object) -> list[str]:
    """A shard's result depends on the settings, on itself, and on every shard that holds one of its donors."""
    holders = split.donors.group_by("settled").agg(pl.col("shard").unique().sort())
    donor_keys = [digest([split.shards[index].key for index in shards]) for shards in holders["shard"].to_list()]
    keyed = split.donors.join(
        holders.select("settled", key=pl.Series(donor_keys, dtype=pl.String)), on="settled", nulls_equal=True
    )
    # Whether a row without a donor stands alone depends on the rest of its file.
    states = pl.concat_str("key", pl.col("settled").is_null())
    by_shard = dict(keyed.group_by("shard").agg(states.unique().sort()).iter_rows())
    return [digest(settings, shard.key, by_shard.get(index)) for index, shard in enumerate(split.shards)]


def restore_shards(
    split: Split,
    folder: Folder,
    options: Options,
    workers: Workers,
    progress: Progress,
    *,
    earlier: Mapping[str, Path] | None = None,
    keep_restored: bool = False,
) -> Parts:
    """Restore the shards that are neither finished in the folder nor among the `earlier` parts, by key."""
    options = options.from_anywhere()
    (record,) = workers.map("Loading the model", _starting_record, [(workers.model, options)], progress)
    job = _Job(workers.model, options, folder.scratch, record)
    keys = _part_keys(split, [record, str(split.specimen.schema), keep_restored])
    paths = [folder.finished / f"{key}.parquet" for key in keys]
    paths = [
        earlier[key] if earlier and key in earlier and is_whole(earlier[key]) else path
        for key, path in zip(keys, paths, strict=True)
    ]
    todo = {index for index, path in enumerate(paths) if not is_whole(path)}

    donors = split.donors.filter(pl.col("shard").is_in(todo).any().over(pl.col("settled").fill_null("")))
    sizes = donors.group_by(name=pl.col("settled").fill_null(""), maintain_order=True).agg(
        pl.col("rows").cast(pl.Int64).sum()
    )
    groups = sizes.select("name", group=(pl.col("rows").cum_sum() - pl.col("rows")) // _ROWS_PER_GROUP)
    donors = donors.join(groups, left_on=pl.col("settled").fill_null(""), right_on="name").sort("shard")
    workers.map("Finding V domains", job.find, [(split.shards[index],) for index in donors["shard"].unique()], progress)

    linking = []
    for (group,), members in donors.group_by("group"):
        shards = {index: split.shards[index] for index in members["shard"]}
        linking.append((group, shards, members.select("shard", SOURCE, "donor", "settled"), todo & shards.keys()))
    workers.map("Finding relatives", job.link, linking, progress)

    groups_of = dict(donors.group_by("shard").agg(pl.col("group").unique()).iter_rows())
    filling = [
        (index, split.shards[index], groups_of.get(index, []), split.specimen, keep_restored, paths[index])
        for index in sorted(todo)
    ]
    workers.map("Restoring shards", job.fill, filling, progress)

    total = Tally()
    for path in paths:
        total.update(load_note(path))
    return Parts(paths, keys, len(paths) - len(todo), record | summary_counts(split.donors["settled"], total))
