"""One domain per record, from all the fields that hold a part of it."""

import numpy as np
import polars as pl

from ablang_airr.domain import sources
from ablang_airr.domain.domains import FEWEST_KNOWN, NO_LOCUS, Domains, Outcome
from ablang_airr.domain.ends import known_span
from ablang_airr.domain.locate import HINTS, locate
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import LOCI, N_IG_LOCI, NO_SLOT, V_SLOTS, WIDTH
from ablang_airr.domain.translate import UNREAD_CODON, translate_from_start
from ablang_airr.letters import STOP, UNKNOWN, between, from_codes, windows

_LETTERS_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 2048
# FR1's length, and by how many residues two searches of one molecule may differ at its ends.
_FR1, _ROUNDING = 25, 3


def search(
    reference: Reference, records: pl.DataFrame, text: pl.Expr, allowance: pl.Expr, trim_start: int = 0
) -> Domains:
    """Search one field of each record, protein or nucleotide. Each distinct text is searched once."""
    keys = ["text", "allowance", *HINTS]
    hints = (pl.col(name) if name in records else pl.lit(None, kind).alias(name) for name, kind in HINTS.items())
    texts = (
        records.with_columns(*hints, text=text, allowance=allowance)
        .select(keys)
        .with_row_index("row")
        .drop_nulls("text")
    )
    distinct = texts.group_by(keys).agg("row").with_columns(size=pl.col("text").str.len_bytes()).sort("size")
    domains = Domains.blank(len(records), Outcome.no_sequence)
    for (nucleotides,), kind in distinct.group_by(sources.is_nucleotide(pl.col("text")).alias("kind")):
        batch = pl.col("size").clip(_LETTERS_AT_ONCE // _ROWS_AT_ONCE).cum_sum() // _LETTERS_AT_ONCE
        for _, part in kind.group_by(batch.alias("batch"), pl.col("size").clip(512).log(2).ceil().alias("scale")):
            found = locate(reference, part, nucleotides=bool(nucleotides), trim_start=trim_start)
            copies = np.repeat(np.arange(len(part)), part["row"].list.len())
            domains[part["row"].explode().to_numpy()] = found[copies]
    return domains


def find_domains(reference: Reference, records: pl.DataFrame, trim_start: int = 0) -> Domains:
    """Find the domain of each record (see `choose_sources`), or the reason why it has none."""
    for_bases = pl.when(pl.col("stated").is_null()).then(sources.RAW_READ).otherwise(sources.CLIPPED)
    allowance = pl.when(sources.is_nucleotide(pl.col("read"))).then(for_bases).otherwise(sources.STATED)
    domains = search(reference, records, pl.col("read"), allowance, trim_start)

    rows = np.flatnonzero(_needs_stated(records, domains))
    stated = search(reference, records[rows], pl.col("stated"), pl.lit(sources.STATED), trim_start)
    domains[rows] = _merge(domains[rows], stated, records["productive"][rows], trimmed=trim_start > 0)

    # MiXCR marks a frameshift in a translation with an underscore.
    marked = records["stated"].str.contains("_", literal=True).fill_null(False).to_numpy()
    domains.outcome[marked & (domains.outcome == Outcome.found)] = Outcome.frameshift
    _heed_named_locus(domains, records["locus"])
    _add_file_germline(reference, domains, records)
    return domains


def _as_protein(texts: pl.Series) -> pl.Series:
    nucleotide = pl.select(sources.is_nucleotide(pl.lit(texts))).to_series()
    return translate_from_start(texts).zip_with(nucleotide, texts)


def _needs_stated(records: pl.DataFrame, read: Domains) -> np.ndarray:
    """Skip the second search where the stated text plainly holds the read's whole domain."""
    whole = (read.outcome == Outcome.found) & ~(read.residues == UNKNOWN).any(1)
    needed = records["stated"].is_not_null().to_numpy().copy()
    if len(rows := np.flatnonzero(whole & needed)):
        protein = pl.Series(from_codes(read.residues[rows]))
        needed[rows] = ~_as_protein(records["stated"][rows]).str.contains(pl.lit(protein), literal=True).to_numpy()
    return needed


def _merge(read: Domains, stated: Domains, productive: pl.Series, *, trimmed: bool) -> Domains:
    """Combine what the read holds with what the file states. The read decides lengths: alignments drop insertions."""
    said_to_work, not_said_broken = (productive.fill_null(default).to_numpy() for default in (False, True))
    both = (read.outcome == Outcome.found) & (stated.outcome == Outcome.found) & (read.locus == stated.locus)
    same_layout = (read.lengths == stated.lengths) & (read.cys == stated.cys)
    longer = (stated.residues < UNKNOWN).sum(1) > (read.residues < UNKNOWN).sum(1) + _ROUNDING
    # A broken read is overruled only by the file's word that the chain works.
    yields = np.select(
        [read.outcome == Outcome.stop_codon, read.outcome == Outcome.frameshift, read.outcome == Outcome.found],
        [said_to_work, not_said_broken, ~same_layout & longer],
        True,
    )
    broken = np.isin(stated.outcome, [Outcome.stop_codon, Outcome.frameshift])
    use_stated = np.where(stated.outcome == Outcome.found, yields, read.outcome == Outcome.no_sequence)
    use_stated |= broken & (read.outcome == Outcome.found) & ~said_to_work

    # Where the layouts differ, only FR1 and FR4 can be compared: from the start, and from the end.
    (read_first, _), (first, _) = known_span(read.residues), known_span(stated.residues)
    growth = read.lengths - stated.lengths
    early = between(0, np.where(same_layout, WIDTH, np.maximum(first, read_first).clip(max=_FR1)), WIDTH)
    laid = both[:, None] & (early | between(read.cys + read.cdr3_length + 1, WIDTH, WIDTH))
    residues = np.where(early, stated.residues, windows(stated.residues, -growth, WIDTH, UNKNOWN))
    codons = np.where(early, stated.codons, windows(stated.codons, -growth, WIDTH, UNREAD_CODON))

    read.clipped[:] = laid & (residues == UNKNOWN) & (read.residues < UNKNOWN)
    if trimmed:
        dropped = both[:, None] & between(0, first, WIDTH)
        read.residues[dropped], read.codons[dropped], read.clipped[dropped] = UNKNOWN, UNREAD_CODON, False
    read.residues[:] = np.where(laid & (residues < UNKNOWN), residues, read.residues)
    read.codons[:] = np.where(laid & (read.codons == UNREAD_CODON), codons, read.codons)
    read.length_probability[both] = np.maximum(read.length_probability, stated.length_probability * same_layout)[both]
    read[use_stated] = stated[use_stated]
    return read


def rebuild_from_calls(reference: Reference, calls: pl.DataFrame) -> Domains:
    """Make domains from rows of `v_call`, `j_call`, `junction`, and the germline `before` and `after` it."""
    records = calls.with_columns(protein=_as_protein(calls["junction"]))
    domains = search(reference, records, pl.concat_str("before", "protein", "after"), pl.lit(sources.CERTAIN))
    domains.outcome[domains.outcome == Outcome.found] = Outcome.from_calls
    junction = pl.col("junction")
    shifted = pl.col("before").is_not_null() & sources.is_nucleotide(junction) & (junction.str.len_bytes() % 3 > 0)
    domains.outcome[records.select(shifted).to_series().to_numpy()] = Outcome.frameshift
    # Only the junction was seen.
    unseen = ~between(domains.cys, domains.cys + domains.cdr3_length + 2, WIDTH) & (domains.residues <= STOP)
    domains.residues[unseen] = UNKNOWN
    return domains


def _heed_named_locus(domains: Domains, named: pl.Series) -> None:
    """Let the file's word decide where the sequence says little: a T-cell fragment can pass for a light chain."""
    locus = named.replace_strict(LOCI, range(len(LOCI)), default=NO_LOCUS).to_numpy()
    slight = (domains.outcome != Outcome.found) | ((domains.residues < UNKNOWN).sum(1) < 3 * FEWEST_KNOWN)
    t_cell = (locus >= N_IG_LOCI) & slight
    domains.outcome[t_cell], domains.locus[t_cell] = Outcome.not_antibody, locus[t_cell]
    unplaced = (locus >= 0) & (locus < N_IG_LOCI) & (domains.locus == NO_LOCUS)
    domains.outcome[unplaced & (domains.outcome == Outcome.not_antibody)] = Outcome.too_short


def _add_file_germline(reference: Reference, domains: Domains, records: pl.DataFrame) -> None:
    """Read the file's own germline V, for rows with something to fill there."""
    gaps = ((domains.observed == UNKNOWN) & (domains.slots < V_SLOTS)).any(1) & (domains.outcome == Outcome.found)
    rows = np.flatnonzero(gaps & records["germline"].is_not_null().to_numpy())
    germline = search(reference, records[rows], pl.col("germline"), pl.lit(sources.STATED))
    first_slot = reference.v.first_slot
    fits = (germline.locus == domains.locus[rows]) & (germline.outcome != Outcome.frameshift)
    fits &= first_slot[germline.v_alleles[:, 0]] == first_slot[domains.v_alleles[rows, 0]]
    template = np.full((len(rows), NO_SLOT + 1), UNKNOWN, np.uint8)
    np.put_along_axis(template, germline.slots, germline.residues.clip(max=UNKNOWN), 1)
    template[:, V_SLOTS:] = template[~fits] = UNKNOWN
    domains.file_germline[rows] = np.take_along_axis(template, domains.slots[rows], 1)
