"""The genetic algorithm of Cannon et al. 2017, section II.G, as an ask-and-tell optimiser."""

import numpy as np

from hivdash.core.arrays import Array
from hivdash.model.schedule import Days
from hivdash.optimization.search_space import SearchSpace

GENE_COUNT = 3
_TRANSPOSITION_PROBABILITY = 0.2  # the papers give no figure


class GeneticAlgorithm:
    """A chromosome has one bit per day. The parents are the best schedule so far and the best other recent child."""

    def __init__(self, search_space: SearchSpace, child_count: int, rng: np.random.Generator) -> None:
        self._search_space, self._child_count, self._rng = search_space, child_count, rng
        self._parents: list[Days] = []
        self.best: Days = ()
        self.best_fitness = -np.inf

    def ask(self) -> list[Days]:
        """Return the next generation. Every child obeys the rules."""
        search_space = self._search_space
        chromosomes = (
            self._cross_parents()
            if self._parents
            else np.zeros((self._child_count, search_space.day_count), bool)
        )
        children = []
        for bits, uniform in zip(
            chromosomes & ~search_space.required_mask, self._rng.random(self._child_count), strict=True
        ):
            set_indices = bits.nonzero()[0]
            if len(set_indices) == search_space.optional_count > 0:
                # Clear a random bit. The repair then sets a random one.
                bits[set_indices[int(uniform * len(set_indices))]] = False
            children.append(search_space.to_days(search_space.repair_mask(bits, self._rng)))
        return children

    def tell(self, children: list[Days], fitness: Array) -> None:
        """Select the next parents from `children` by their `fitness`."""
        ranked = [children[index] for index in np.argsort(-fitness, kind="stable")]
        if fitness.max() > self.best_fitness:
            self.best, self.best_fitness = ranked[0], float(fitness.max())
        self._parents = [self.best, next((days for days in ranked if days != self.best), self.best)]

    def _cross_parents(self) -> Array:
        """Return chromosomes, (children, days), with each gene from a random parent and sometimes another position."""
        size, shape = self._search_space.day_count, (self._child_count, GENE_COUNT)
        genes = np.zeros((2, GENE_COUNT * -(-size // GENE_COUNT)), bool)
        for parent, days in zip(genes, self._parents, strict=True):
            parent[:size] = self._search_space.to_mask(days)
        is_transposed = self._rng.random(shape) < _TRANSPOSITION_PROBABILITY
        source_index = (
            np.arange(GENE_COUNT) + is_transposed * self._rng.integers(1, GENE_COUNT, shape)
        ) % GENE_COUNT
        crossed = genes.reshape(2, GENE_COUNT, -1)[self._rng.integers(2, size=shape), source_index]
        return crossed.reshape(self._child_count, -1)[:, :size]
