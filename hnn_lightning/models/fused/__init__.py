"""CPU kernels for the association hyperedges, where the HNN spends its time."""
