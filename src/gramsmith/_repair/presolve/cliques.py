"""Cliques of a graph, of three or more vertices: the blocks of a matrix whose entries are all given."""

import random
from collections.abc import Iterator

import numpy as np

from gramsmith._types import Array


def clique_cost(size: int) -> float:
    """The work of gathering and factorising a block, in units of which a decomposition takes about 15 n^3."""
    return size * size * (size + 300.0)


class Graph:
    """An undirected graph in maximum cardinality order, whose neighbourhoods are the bits of integers."""

    def __init__(self, adjacent: Array) -> None:
        """`adjacent` is a symmetric mask that is False on the diagonal."""
        linked = np.flatnonzero(adjacent.any(axis=1))
        self._order = _maximum_cardinality_order(adjacent, linked)
        packed = np.packbits(adjacent[self._order].take(self._order, axis=1), axis=1, bitorder="little")
        self._neighbours = [int.from_bytes(row.tobytes(), "little") for row in packed]

    def sweep(self, budget: float = np.inf) -> list[Array]:
        """Cliques from all over the graph. If it is chordal and the budget allows, these are all the maximal ones."""
        cliques: list[list[int]] = []
        members, spent = 0, 0.0
        for v, neighbours in enumerate(self._neighbours):
            if cliques and members & neighbours == members:
                spent += clique_cost(len(cliques[-1]) + 1) - clique_cost(len(cliques[-1]))
                cliques[-1].append(v)
                members |= 1 << v
            elif (earlier := neighbours & ((1 << v) - 1)).bit_count() < 2 or spent <= budget * v / len(self._order):
                clique, members = self._grow(v, earlier, v)
                cliques.append(clique)
                spent += clique_cost(len(clique))
        return [self._order[clique] for clique in cliques if len(clique) > 2]

    def sample(self, rounds: int, budget: float) -> list[Array]:
        """Distinct maximal cliques, grown at random from each vertex in turn."""
        found: dict[int, list[int]] = {}
        for v, start in self._starts(rounds):
            clique, members = self._grow(v, self._neighbours[v], start)
            found[members] = clique
            if (budget := budget - clique_cost(len(clique))) < 0:
                break
        return [self._order[clique] for clique in found.values() if len(clique) > 2]

    def _starts(self, rounds: int) -> Iterator[tuple[int, int]]:
        generator, n = random.Random(0), len(self._order)
        for _ in range(rounds):
            for v in generator.sample(range(n), n):
                yield v, generator.randrange(n)

    def _grow(self, v: int, candidates: int, start: int) -> tuple[list[int], int]:
        """Add candidates to v for as long as they fit: first those before `start`, the nearest first."""
        clique, members, before = [v], 1 << v, (1 << start) - 1
        while candidates:
            v = (candidates & before or candidates).bit_length() - 1
            clique.append(v)
            members |= 1 << v
            candidates &= self._neighbours[v]
        return clique, members


def _maximum_cardinality_order(adjacent: Array, vertices: Array) -> Array:
    """Tarjan and Yannakakis's order, in which each vertex's earlier neighbours are a clique if the graph is chordal."""
    n = len(adjacent)
    visited_neighbours = np.full(n, -n - 1, np.int32)
    visited_neighbours[vertices] = 0
    order = np.empty(len(vertices), np.intp)
    for position in range(len(vertices)):
        order[position] = v = visited_neighbours.argmax()
        visited_neighbours += adjacent[v]
        visited_neighbours[v] = -n - 1
    return order
