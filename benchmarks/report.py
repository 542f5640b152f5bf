"""One row format for every benchmark, so that `make bench` prints a single table."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from agent_harness_platform._util.paths import cache


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = False


def print_table(rows: Iterable[Row]) -> None:
    """Markdown, with each row printed as soon as it is measured."""
    logging.getLogger("agent_harness_platform").setLevel(logging.ERROR)  # no progress in the table
    print("| Measure | Ours | Peer, same run | Ratio | Target | Met |")
    print("|---|---|---|---|---|---|", flush=True)
    for row in rows:
        met = "yes" if row.met else "**no**"
        cells = [row.measure, row.ours, row.peer, row.ratio, row.target, met]
        print(f"| {' | '.join(cells)} |", flush=True)


def seconds_taken(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of an environment of its own that holds a peer."""
    environment = cache() / "peers" / name
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run(
            ["uv", "venv", "-q", "--no-config", "--python", sys.executable, environment], check=True
        )
    options = ["-q", "--no-config", "--compile-bytecode", "--python", str(python)]
    subprocess.run(["uv", "pip", "install", *options, *requirements], check=True)
    return python
