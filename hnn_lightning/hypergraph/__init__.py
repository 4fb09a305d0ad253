"""Hyperedges, the association hypergraph, segment reductions and coordinate frames."""
