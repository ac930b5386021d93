"""Claim 1: seq-codings carry the germline gene, the number of mutations and the cell type."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ablang_airr.evaluation.results import Result

KMERS = "3-mer counts"
_FEWEST_PER_CLASS = 5


def kmer_counts(chains: pl.DataFrame) -> np.ndarray:
    """The baseline: how often each of the commonest words of three residues occurs."""
    counter = CountVectorizer(analyzer="char", ngram_range=(3, 3), max_features=4000, dtype=np.float32)
    return counter.fit_transform(chains["sequence_aa"]).toarray()


def cell_classes(chains: pl.DataFrame) -> pl.Series:
    """Sort cell-type labels into `naive`, `experienced` (memory or antibody-secreting) and null."""
    label = pl.col("cell_type").str.to_lowercase()
    naive, experienced = (
        label.str.contains("naive"),
        label.str.contains(r"memory|plasma|secreting|(^|[^a-z])asc([^a-z]|$)"),
    )
    classes = pl.when(naive & ~experienced).then(pl.lit("naive")).when(experienced & ~naive).then(pl.lit("experienced"))
    return chains.select(classes).to_series()


def probes(method: str, vectors: np.ndarray, chains: pl.DataFrame) -> Iterator[Result]:
    """Fit each probe on the first two thirds of the chains, and score it on the rest."""
    fit = np.arange(len(chains)) < 2 * len(chains) // 3
    for setting, column in (("V identity, ridge R2", "v_identity_aa"), ("mutation count, ridge R2", "mutations")):
        target = chains[column].to_numpy()
        ridge = RidgeCV(np.logspace(-4, 3, 8)).fit(vectors[fit].astype(np.float64), target[fit])
        yield Result("probes", method, setting, ridge.score(vectors[~fit], target[~fit]), len(chains))

    if not chains["v_call"].has_nulls():
        genes = chains["v_call"].to_numpy()
        nearest = KNeighborsClassifier(1).fit(vectors[fit], genes[fit])
        yield Result(
            "probes", method, "V gene, nearest neighbour", nearest.score(vectors[~fit], genes[~fit]), len(chains)
        )

    classes = cell_classes(chains)
    known, naive = classes.is_not_null().to_numpy(), (classes == "naive").fill_null(False).to_numpy()
    if all(np.bincount(naive[known & part], minlength=2).min() >= _FEWEST_PER_CLASS for part in (fit, ~fit)):
        logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, class_weight="balanced", max_iter=1000))
        guesses = logistic.fit(vectors[known & fit], naive[known & fit]).predict(vectors[known & ~fit])
        accuracy = balanced_accuracy_score(naive[known & ~fit], guesses)
        yield Result("probes", method, "cell type, balanced accuracy", accuracy, int(known.sum()))
