"""Which chains make each micro-batch: a pure function of the seed, so a run resumes exactly."""

import numpy as np

from ablang_airr.training.corpus import Corpus
from ablang_airr.training.recipes import Recipe

# A group's share of the draws grows with this power of its size.
_SPECIES_POWER, _DONOR_POWER, _CLONE_POWER = 0.7, 0.6, 0.5


def _group_totals(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    group = np.unique(keys, return_inverse=True)[1]
    return np.bincount(group, values)[group]


def balanced_weights(species: np.ndarray, donor: np.ndarray, clone: np.ndarray) -> np.ndarray:
    """Weigh chains so that no large clone, donor or species drowns the rest."""
    weights = ones = np.ones(len(species))
    for keys, power in ((clone, _CLONE_POWER), (donor, _DONOR_POWER), (species, _SPECIES_POWER)):
        weights = weights / _group_totals(keys, weights) * _group_totals(keys, ones) ** power
    return weights


class Sampler:
    """Deals the training chains, epoch by epoch, into micro-batches of nearly equal length."""

    def __init__(self, corpus: Corpus, recipe: Recipe) -> None:
        self.rows = np.flatnonzero(~corpus.held_out)
        self._lengths, self._seed, self._size = corpus.lengths, recipe.seed, recipe.micro_batch
        groups = (corpus.species[self.rows], corpus.donor[self.rows], corpus.clone[self.rows])
        self._cumulative = np.cumsum(balanced_weights(*groups) if recipe.balance else np.ones(len(self.rows)))
        self._per_epoch = -(-len(self.rows) // self._size)
        self._epoch, self._dealt = -1, np.empty(0)

    def micro_batch(self, number: int) -> np.ndarray:
        """Return the corpus rows of the run's `number`th micro-batch."""
        epoch, index = divmod(number, self._per_epoch)
        if epoch != self._epoch:
            self._epoch, self._dealt = epoch, self._deal(np.random.default_rng([self._seed, 0, epoch]))
        return self._dealt[index]

    def _deal(self, rng: np.random.Generator) -> np.ndarray:
        # Systematic sampling repeats a chain no more often than its weight demands.
        draws = self._per_epoch * self._size
        points = (np.arange(draws) + rng.random()) / draws * self._cumulative[-1]
        rows = rng.permutation(self.rows[np.searchsorted(self._cumulative, points)])
        rows = rows[np.argsort(self._lengths[rows], kind="stable")]
        return rng.permutation(rows.reshape(-1, self._size))
