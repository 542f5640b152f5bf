"""What the proxy's processes run, and what the harness needs of such a process."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

ADDON_MODULES = [  # Each comes after those that it imports.
    "_util.urls",
    "secrets.masks",
    "proxy.addon.messages",
    "proxy.addon.rules",
    "proxy.addon.upstream",
    "proxy.addon.requests",
    "proxy.addon.content",
    "proxy.addon.codings",
    "proxy.addon.responses",
    "proxy.addon.authority",
    "proxy.addon.guard",
    "proxy.addon.engine",
    "proxy.addon.main",
]
_PACKAGE = Path(__file__).parents[1]

Sources = dict[str, str]
"""From a module's name to its text."""


class Process(Protocol):
    """A Python that has mitmproxy, started with `boot_arguments()`."""

    lines: Iterator[bytes]
    """What it prints."""

    def write(self, data: bytes) -> None:
        """Send to its stdin. Raises `OSError` or `ValueError` once it has ended."""

    def remove(self) -> None:
        """Kill it, and return when it is gone."""


def boot_arguments() -> list[str]:
    """`addon/boot.py` says what follows these."""
    [boot] = sources_of("proxy.addon.boot").values()
    return ["-I", "-c", boot]


def sources_of(*modules: str) -> Sources:
    return {
        module: (_PACKAGE / f"{module.replace('.', '/')}.py").read_text("utf-8")
        for module in modules
    }


def as_line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
