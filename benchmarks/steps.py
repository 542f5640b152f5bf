"""The harness's own cost: 30 tool steps with an instant model and 1 KB results, and the start of `ahp`.

Ours runs each step as a real command in bubblewrap, with snapshots, a command rule and the audit chain on, and each
run starts and stops its sandbox. A peer's tool returns a string, and its engine has default settings.
 Every side has a process, an environment and a new
store of its own, and is timed after its imports and one short run. Figures are medians.
"""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .report import Row, peer_python, print_table

CONTESTANT = Path(__file__).with_name("contestant.py")


def _run(command: list[str | Path], directory: Path) -> str:
    stores = {"AHP_HOME": str(directory / "home"), "KITARU_CONFIG_PATH": str(directory / "kitaru")}
    variables = os.environ | stores | {"ZENML_ANALYTICS_OPT_IN": "false"}
    done = subprocess.run(command, cwd=directory, env=variables, input="", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stdout


def _contest(root: Path, who: str, steps: int, repeats: int, python: str | Path = sys.executable) -> tuple[float, Path]:
    directory = Path(tempfile.mkdtemp(dir=root))
    script = shutil.copy(CONTESTANT, directory)
    printed = _run([python, script, who, str(steps), str(repeats)], directory)
    return statistics.median(json.loads(printed.splitlines()[-1])), directory


def _stored(directory: Path) -> int:
    for database in directory.glob("home/*.db"):
        connection = sqlite3.connect(database)
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.close()
    return sum(path.stat().st_size for path in (directory / "home").rglob("*") if path.is_file())


def _command(directory: Path, name: str, *arguments: str) -> float:
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        _run([Path(sys.executable).with_name(name), *arguments], directory)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def dbos_rows(root: Path) -> Iterator[Row]:
    python = peer_python("pydantic-ai-dbos", "pydantic-ai-slim[dbos]==2.21.0", "dbos==3.9.0")
    peer, _ = _contest(root, "pydantic-ai-dbos", 30, 9, python)
    for who, measure in (("ours-dbos", ""), ("ours-dbos-writing", ", each changing a file")):
        ours, _ = _contest(root, who, 30, 9)
        beside = f"PydanticAI on DBOS, no sandbox: {peer:.2f} s"
        yield Row(
            f"30 steps on DBOS{measure}",
            f"{ours:.2f} s",
            beside,
            f"{ours / peer:.2f}x",
            "within 1.5x",
            ours <= 1.5 * peer,
        )
    empty = _stored(_contest(root, "ours-dbos-writing", 0, 3)[1])
    (short, small), (long, large) = (_contest(root, "ours-dbos-writing", steps, 3) for steps in (30, 300))
    few, many = (_stored(small) - empty) / 3e3, (_stored(large) - empty) / 3e3
    yield Row(
        "Storage of 300 steps",
        f"{many:.0f} KB",
        f"30 steps: {few:.0f} KB",
        f"{many / few:.1f}x",
        "at most 11x",
        many <= 11 * few,
    )
    ratio = (long / 300) / (short / 30)
    beside = f"30 steps: {short / 30 * 1e3:.1f} ms"
    yield Row(
        "Time a step, over 300 steps",
        f"{long / 300 * 1e3:.1f} ms",
        beside,
        f"{ratio:.2f}x",
        "flat (1.1x)",
        ratio <= 1.1,
    )


def kitaru_rows(root: Path) -> Iterator[Row]:
    python = peer_python("kitaru-agent", "kitaru[pydantic-ai,local]==0.21.0", "zenml==0.98.0")
    peer, _ = _contest(root, "kitaru-agent", 30, 1, python)
    ours, store = _contest(root, "ours-kitaru", 30, 1)
    beside = f"`KitaruAgent` with `calls`: {peer:.1f} s"
    yield Row(
        "30 steps on Kitaru", f"{ours:.1f} s", beside, f"{peer / ours:.1f}x faster", "3x faster", peer >= 3 * ours
    )
    peer = _command(store, "kitaru", "executions", "list")
    for argument, target in (("--help", 20), ("runs", 8)):
        ours, beside = _command(store, "ahp", argument), f"`kitaru executions list`: {peer:.1f} s"
        yield Row(
            f"`ahp {argument}`",
            f"{ours:.2f} s",
            beside,
            f"{peer / ours:.0f}x faster",
            f"{target}x faster",
            peer >= target * ours,
        )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as root:
        yield from dbos_rows(Path(root))
        yield from kitaru_rows(Path(root))


if __name__ == "__main__":
    print_table(rows())
