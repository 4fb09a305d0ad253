"""The files that jobs, training runs and sweeps store. Only this package reads and writes them."""
