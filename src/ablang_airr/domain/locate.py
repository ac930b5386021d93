"""Find the V domain in proteins or nucleotide reads, whatever else they hold or lack."""

import numpy as np
import polars as pl

from ablang_airr.domain import ends
from ablang_airr.domain.align import BAND, LEFT, SKIPPED, Paths, align, on_slots, slot_scores, straight_columns
from ablang_airr.domain.alleles import choose_j, choose_v
from ablang_airr.domain.domains import FEWEST_KNOWN, NO_LOCUS, Domains, Outcome
from ablang_airr.domain.reference import NAT, Genes, Reference
from ablang_airr.domain.seed import word_index, words
from ablang_airr.domain.sources import STATED
from ablang_airr.domain.template import (
    CYS,
    FR4,
    FR4_LENGTH,
    HEAD,
    HEAD_SLOTS,
    LONGEST_CDR3,
    N_IG_LOCI,
    NO_SLOT,
    TAIL_SLOTS,
    V_SLOTS,
    WIDTH,
)
from ablang_airr.domain.translate import UNREAD_CODON, six_frames, translate
from ablang_airr.letters import BLANK, STOP, UNKNOWN, between, first_true, to_codes, windows

_J_SLOTS = NO_SLOT - HEAD
_AFTER_CYS = LONGEST_CDR3 + _J_SLOTS
_WINDOW = LEFT + V_SLOTS + BAND + _AFTER_CYS
# Unrelated protein reaches about 18 nats against the best of all V genes, and about 8 against a J.
_SURE_V, _SURE_J, _SOME_J, _SURE_DOMAIN = 24 * NAT, 13 * NAT, 6 * NAT, 32 * NAT
_LONGEST_OPEN_CDR3, _LONGEST_ADAPTER = 35, 22

HINTS = {"v_call": pl.String, "j_call": pl.String, "cdr3_length": pl.Int64, "productive": pl.Boolean}
"""What the file says of a text. Any may be null."""


def locate(reference: Reference, texts: pl.DataFrame, *, nucleotides: bool, trim_start: int = 0) -> Domains:
    """Search rows of `text` (upper case, no gaps) and `allowance` (in nats; see `ends`), with the `HINTS`."""
    given = texts["text"].to_list()
    codons = six_frames(given) if nucleotides else None
    frames = to_codes(given)[:, None] if codons is None else translate(codons)
    index, reads = word_index(reference), np.arange(len(given))
    frame_words = words(frames)
    frame = index.best_frame(frame_words)
    guide = index.best_guide(frame_words[reads, frame])
    left = index.origin(frame_words[reads, frame], guide) - LEFT
    window = windows(frames[reads, frame], left, _WINDOW, BLANK)
    paths = align(window, reference.guides, guide)

    domains = Domains.blank(len(given), Outcome.not_antibody)
    domains.outcome[(frames[reads, frame] < UNKNOWN).sum(1) < FEWEST_KNOWN] = Outcome.too_short
    locus = reference.guides.locus[guide]
    domains.locus[:] = np.where(paths.score >= _SURE_DOMAIN, locus, NO_LOCUS)
    rows = np.flatnonzero((locus < N_IG_LOCI) & (paths.score > 0))
    if not len(rows):
        return domains

    paths = Paths(paths.columns[rows], paths.score[rows], paths.gap_cost[rows])
    search = _Search(reference, texts[rows], window[rows], paths, guide[rows], trim_start)
    found = search.domains()
    if codons is not None:
        found.codons[:] = search.cut(windows(codons[rows, frame[rows]], left[rows], _WINDOW, UNREAD_CODON))
        for step in (1, 2):
            sibling = frame[rows] // 3 * 3 + (frame[rows] + step) % 3
            n_shared = (index.shared_slots(frame_words[rows, sibling], guide[rows]) >= 0).sum(1)
            shifted = search.continues_in(windows(frames[rows, sibling], left[rows], _WINDOW, BLANK), n_shared)
            found.outcome[shifted] = Outcome.frameshift
    antibody = search.is_antibody()
    domains[rows[antibody]] = found[antibody]
    return domains


class _Search:
    """The steps from a rough alignment to a domain, for reads that look like antibodies."""

    def __init__(
        self, reference: Reference, texts: pl.DataFrame, window: np.ndarray, paths: Paths, guide: np.ndarray, trim: int
    ) -> None:
        self.reference, self.texts, self.window, self.guide = reference, texts, window, guide
        self.reads, self.locus = np.arange(len(window)), reference.guides.locus[guide]
        self.allowance = NAT * texts["allowance"].to_numpy()
        self.v_score = paths.score
        self.stated_cdr3 = texts["cdr3_length"].fill_null(-1).to_numpy()

        # An adapter must not choose the allele, and the allele may then explain what the guide could not.
        self._find_start(reference.guides, guide, paths.columns, trim)
        read_start = first_true(window != BLANK)
        marked = window[self.reads, (read_start + 1).clip(max=_WINDOW - 1)] == UNKNOWN
        calls = texts["v_call"]
        self.v = choose_v(reference, self._kept(_WINDOW), paths, self.locus, calls, np.where(marked, read_start, -1))
        self.columns = straight_columns(paths.columns[:, CYS])
        if len(gapped := np.flatnonzero(self.v.gapped)):
            self.columns[gapped] = align(window[gapped], reference.v, self.v.alleles[gapped, 0].astype(np.intp)).columns
        self.allele = self.v.alleles[:, 0].astype(np.intp)
        self._find_start(reference.v, self.allele, self.columns, trim)
        self._find_end()

    def _kept(self, stop: np.ndarray | int) -> np.ndarray:
        return np.where(between(self.first, stop, _WINDOW), self.window, np.uint8(BLANK))

    def _column_of(self, columns: np.ndarray, slot: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(columns, 1)[self.reads, slot].astype(np.int64)

    def _find_start(self, genes: Genes, gene: np.ndarray, columns: np.ndarray, trim: int) -> None:
        """Set `start`, the column of IMGT 1, and `first`, that of the first residue to believe."""
        self.start = self._column_of(columns, genes.first_slot[gene])
        scores = slot_scores(genes, gene, on_slots(self.window, columns))
        foreign = ends.overhang(scores, self.allowance + ends.start_allowance(self.window, self.start))
        self.first = np.maximum(self.start, self._column_of(columns, foreign.clip(max=CYS)))
        self.lost_start = between(self.start, self.first, _WINDOW)
        if trim:
            self.first = np.minimum(ends.known_span(self._kept(_WINDOW))[0] + trim, _WINDOW)

    def _find_end(self) -> None:
        """Set `stop`, the column after FR4, and `last`, that after the last residue to believe."""
        reference, cys = self.reference, self.columns[:, CYS].astype(np.int64)
        self.cys, self.last = cys, np.full(len(cys), _WINDOW)
        after_cys = windows(self.window, cys + 1, _AFTER_CYS, BLANK)
        self.junction = ends.find_fr4(reference, after_cys, self.locus, self.stated_cdr3)
        self.j_score = self.junction.j_score
        has_j = self.j_score >= np.where(self.junction.cdr3_length == self.stated_cdr3, -_SOME_J, _SOME_J)

        # With no J beyond it, a V that stops matching has run into an adapter; or, if the read goes on, is broken.
        scores = slot_scores(reference.v, self.allele, on_slots(self._kept(_WINDOW), self.columns))
        foreign = np.where(has_j, 0, ends.overhang(scores[:, ::-1], self.allowance))
        v_end, read_end = self._column_of(self.columns, (CYS - foreign).clip(0)) + 1, ends.known_span(self.window)[1]
        self.lost_j = ~has_j & (read_end - v_end > np.where(foreign, _LONGEST_ADAPTER, _LONGEST_OPEN_CDR3))
        if len(cut := np.flatnonzero(foreign)):
            self.last[cut] = v_end[cut]
            usual = ends.find_fr4(
                reference, np.full_like(after_cys[cut], BLANK), self.locus[cut], self.stated_cdr3[cut]
            )
            self.junction.cdr3_length[cut], self.junction.probability[cut] = usual.cdr3_length, usual.probability

        self.fr4 = cys + 1 + self.junction.cdr3_length
        self.stop = self.fr4 + FR4_LENGTH[self.locus]
        on_j = windows(self._kept(self.last), self.fr4 - HEAD_SLOTS, _J_SLOTS, BLANK)
        self.j_alleles, self.j_weights = choose_j(reference, on_j, self.allele, self.texts["j_call"])
        scores = slot_scores(reference.j, self.j_alleles[:, 0].astype(np.intp), on_j[:, HEAD_SLOTS:], FR4)
        foreign = ends.overhang(scores[:, ::-1], self.allowance + ends.end_allowance(self.window, self.stop))
        self.last = np.minimum(self.last, np.minimum(self.stop, self.fr4 + scores.shape[1] - foreign))

    def is_antibody(self) -> np.ndarray:
        """Flag the reads whose V, or V and J together, are beyond chance."""
        j_score = np.where(self.j_score >= _SURE_J, self.j_score, 0)
        return self.v_score + j_score >= _SURE_DOMAIN

    def continues_in(self, other_frame: np.ndarray, n_shared_words: np.ndarray) -> np.ndarray:
        """Flag the reads with part of their V, or their J, in this other frame."""
        shifted = np.zeros(len(other_frame), bool)
        # In a chain said to work, a slip near the start is a sequencing error: that start is just missing.
        other_frame[self.lost_start & self.texts["productive"].fill_null(False).to_numpy()[:, None]] = BLANK
        if len(rows := np.flatnonzero(n_shared_words >= 2)):
            shifted[rows] = align(other_frame[rows], self.reference.v, self.allele[rows]).score >= _SURE_V
        rows = np.flatnonzero(self.j_score < 2 * _SURE_J)
        after_cys = windows(other_frame[rows], self.cys[rows] + 1, _AFTER_CYS, BLANK)
        j_score = ends.find_fr4(self.reference, after_cys, self.locus[rows], np.full(len(rows), -1)).j_score
        shifted[rows] |= j_score >= np.maximum(self.j_score[rows], _SURE_J)
        return shifted

    def cut(self, codons: np.ndarray) -> np.ndarray:
        """Return the domain's part of a window of codons."""
        # Of a partial codon beside foreign bases, nothing can be believed.
        kept = np.where(between(self.first, self.last, _WINDOW), codons, np.uint16(UNREAD_CODON))
        return windows(kept, self.start, WIDTH, UNREAD_CODON)

    def domains(self) -> Domains:
        """Cut the domains out."""
        found = Domains.blank(len(self.window), Outcome.found)
        kept = windows(self._kept(self.last), self.start, WIDTH, BLANK)
        inside = between(0, self.stop - self.start, WIDTH)
        found.residues[:] = np.where(inside, np.where(kept == BLANK, np.uint8(UNKNOWN), kept), np.uint8(BLANK))
        found.locus[:], found.cys[:] = self.locus, self.cys - self.start
        found.cdr3_length[:] = self.junction.cdr3_length
        found.v_alleles, found.v_weights = self.v.alleles, self.v.weights
        found.j_alleles, found.j_weights = self.j_alleles, self.j_weights
        found.slots[:] = np.where(inside, self._slots(found), NO_SLOT)

        lacks_start, lacks_fr4 = found.residues[:, 0] == UNKNOWN, ends.known_span(kept)[1] < self.fr4 - self.start + 4
        found.length_probability[:] = np.where(lacks_start, self.v.length_probability, 1)
        found.length_probability *= np.where(lacks_fr4, self.junction.probability, 1)
        # What a file states of a chain that it calls unproductive is not adapter: it is the damage.
        damaged = ~self.texts["productive"].fill_null(True).to_numpy() & (self.allowance >= STATED * NAT)
        dropped = (self.lost_start | between(self.last, self.stop, _WINDOW)) & (damaged | self.lost_j)[:, None]
        found.outcome[self.lost_j | damaged & (dropped & (self.window < UNKNOWN)).any(1)] = Outcome.frameshift
        found.outcome[(kept == STOP).any(1) | (dropped & (self.window == STOP)).any(1)] = Outcome.stop_codon
        found.outcome[((kept < UNKNOWN).sum(1) < FEWEST_KNOWN) & ~(kept == STOP).any(1)] = Outcome.too_short
        return found

    def _slots(self, found: Domains) -> np.ndarray:
        reference, reads = self.reference, self.reads[:, None]
        slots = np.full((len(self.reads), WIDTH + 1), NO_SLOT, np.uint8)  # The last column takes what lies nowhere.
        cys, fr4 = found.cys[:, None], (found.cys + found.cdr3_length + 1)[:, None]
        slots[reads, (fr4 + np.arange(NO_SLOT - FR4)).clip(max=WIDTH)] = np.arange(FR4, NO_SLOT)
        # Recombination trims V's tail and J's head: each covers CDR3 from its anchor up to its second mismatch.
        for genes, gene, places, own in (
            (reference.j, self.j_alleles[:, 0], fr4 - 1 - np.arange(HEAD_SLOTS), np.arange(FR4 - 1, HEAD - 1, -1)),
            (reference.v, self.allele, cys + 1 + np.arange(TAIL_SLOTS), np.arange(V_SLOTS, HEAD)),
        ):
            germline, seen = genes.residues[gene][:, own], np.take_along_axis(found.residues, places.clip(0), 1)
            mismatches = ((seen < UNKNOWN) & (seen != germline)).cumsum(1)
            covered = (places > cys) & (places < fr4) & (germline != BLANK) & (mismatches < 2)
            slots[reads, np.where(covered, places, WIDTH)] = own
        places = self.columns - self.start[:, None]
        slots[reads, np.where((self.columns == SKIPPED) | (places < 0), WIDTH, places)] = np.arange(V_SLOTS)
        return slots[:, :WIDTH]
