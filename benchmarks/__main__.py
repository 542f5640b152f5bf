"""`make bench`: every benchmark, as one table. It needs Docker and a quiet machine.

Name modules to run only those. The long ones run only by name: `kills`, `team_kills`,
`remote_kills`, `backends` and `dojo`.
"""

import importlib
import sys
from collections.abc import Iterator

from .report import Row, print_table

MODULES = [
    "steps",
    "commands",
    "caching",
    "long_run",
    "live",
    "sandbox",
    "remote",
    "proxy",
    "proxy_memory",
    "snapshots",
    "skills",
    "console",
    "fleet",
    "tenants",
    "subagents",
    "flow",
]


def rows(modules: list[str]) -> Iterator[Row]:
    for name in modules:
        yield from importlib.import_module(f"benchmarks.{name}").rows()


if __name__ == "__main__":
    print_table(rows(sys.argv[1:] or MODULES))
