"""Read a file that holds a single set."""

from hnn_lightning.io.reading import read_point_sets


def read_points(path, options, **arguments):
    (point_set,) = read_point_sets(path, options, **arguments)
    return point_set
