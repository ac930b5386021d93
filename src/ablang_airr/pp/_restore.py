import logging
from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from ablang_airr.bars import progress_bars
from ablang_airr.cells.jobs import restore_repertoire
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.restore.options import EVIDENCE, Options
from ablang_airr.summary import describe_restoration

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

logger = logging.getLogger("ablang_airr")


def restore(
    adata: "AnnData | MuData",
    *,
    model: ModelLike = "compact",
    evidence: Iterable[str] = EVIDENCE,
    donor: str | None = None,
    germlines: str | PathLike[str] | None = None,
    trim_start: int = 0,
    min_confidence: float = 0.0,
    replace: bool = False,
    device: str = "auto",
    precision: str = "auto",
    inplace: bool = True,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> "AnnData | MuData | None":
    """Restore the missing and ambiguous residues of every antibody chain.

    Adds `sequence_aa_restored`, `restore_*` and `germline_fill_*` to each chain, and a record to `uns["ablang"]`.

    Parameters
    ----------
    adata
        Chains in scirpy's layout.
    model
        A name, a folder or a loaded model; see :func:`ablang_airr.load_model`, also for `device` and `precision`.
    evidence
        Which of `"read"`, `"codon"`, `"lineage"`, `"model"` and `"germline"` to use.
    donor
        The chain field or `obs` column that says whose chain it is. Evidence never crosses donors. By default the
        first of `subject_id`, `subject`, `donor` and `patient`, else the sample, else the input file.
    germlines
        A nucleotide FASTA file of V and J alleles, to use in place of the bundled ones.
    trim_start
        Treat this many residues at each read's start as missing, because a primer wrote them.
    min_confidence
        Leave a residue as `X` if its probability is below this.
    replace
        Also write the restored domain to `sequence_aa`, keeping the old value in `sequence_aa_original`.
    inplace
        If false, leave `adata` as it is and return a restored copy.
    airr_mod
        The modality of a MuData that holds the chains. If only one does, it is found.
    airr_key
        Their key in `obsm`.
    """
    options = Options(evidence, donor, germlines, trim_start, min_confidence, replace)
    repertoire = Repertoire(adata, airr_mod, airr_key)
    if not inplace and adata.isbacked:
        raise InputError("a backed object cannot be copied; use inplace=True, which leaves its file as it is")
    loaded = load_model(model, device=device, precision=precision)
    with progress_bars() as progress:
        restored = restore_repertoire(repertoire, loaded, options, progress)
    logger.info("\n".join(describe_restoration(restored.record)))
    if inplace:
        restored.store(repertoire)
        return None
    copy = adata.copy()
    restored.store(Repertoire(copy, airr_mod, airr_key))
    return copy
