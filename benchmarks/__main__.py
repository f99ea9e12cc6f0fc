"""Print the tables of docs/performance.md and of the pages beside it."""

import argparse
import platform
from importlib import import_module, metadata

import psutil

SUITES = (
    "repair",
    "interior_point",
    "stacks",
    "sparse",
    "structured",
    "estimation",
    "risk",
    "completion",
    "budget",
    "proxies",
    "pairs",
    "online",
    "files",
    "resilience",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE[.TABLE]", help=f"of {', '.join(SUITES)}; default: all")
    names = parser.parse_args().names or SUITES
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in ("numpy", "scipy", "scikit-learn"))
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    for name in names:
        suite, _, only = name.partition(".")
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}")
        tables = {table.__name__: table for table in import_module(f"benchmarks.{suite}").TABLES}
        if only and only not in tables:
            parser.error(f"the tables of {suite} are {', '.join(tables)}")
        for title in [only] if only else tables:
            print(f"\n### {suite}.{title}\n", flush=True)
            tables[title]()


if __name__ == "__main__":
    main()
