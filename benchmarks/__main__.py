import argparse

from benchmarks import (
    calibration,
    framework,
    hard_cases,
    input_types,
    interfaces,
    many,
    networks,
    pretrained,
    reading,
    solvers,
    stars,
)
from benchmarks.measuring import describe_machine

SUITES = {
    "framework": framework.main,
    "hnn": networks.report_hnn,
    "directed": networks.report_directed,
    "factored": networks.report_factored,
    "solvers": solvers.main,
    "pretrained": pretrained.main,
    "calibration": calibration.main,
    "calibration_3d": lambda: calibration.main(dimensions=3),
    "hard_cases": hard_cases.main,
    "many": many.main,
    "stars": stars.main,
    "interfaces": interfaces.main,
    "hypergraph_interfaces": lambda: interfaces.main(interfaces.HYPERGRAPHS),
    "input_types": input_types.main,
    "reading": reading.main,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suite", nargs="?", choices=SUITES, help="default: all")
    arguments = parser.parse_args()
    print(describe_machine())
    for suite in [arguments.suite] if arguments.suite else SUITES:
        SUITES[suite]()


if __name__ == "__main__":
    main()
