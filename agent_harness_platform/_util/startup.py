"""For programs that own their process, such as `ahp` and the stages.

Most of a short run's time goes to imports.
"""

import atexit
import gc
import sys
from importlib.util import find_spec

from .installed import HAS_OLDEST_PYDANTIC_AI


def quicken() -> None:
    _put_off_garbage_collection()
    _pretend_is_missing("httpx._main")  # httpx's own command line, with Click, Rich and Pygments
    if HAS_OLDEST_PYDANTIC_AI and find_spec("fastmcp") is None:
        # That release would spend a second importing `mcp`, only to miss `fastmcp` and give up.
        # Later ones need the module for any `Agent`, such as an eval's judge.
        _pretend_is_missing("pydantic_ai.mcp")


def _put_off_garbage_collection() -> None:
    """Imports make up to a million objects and almost no garbage."""

    def collect_more_often(phase: str, info: dict[str, int]) -> None:
        gc.set_threshold(100_000, 20, 20)

    gc.set_threshold(1_000_000, 20, 20)
    gc.callbacks.append(collect_more_often)  # called at each collection
    atexit.register(gc.freeze)  # the last one would walk every object


def _pretend_is_missing(module: str) -> None:
    """For an optional part of a dependency, which carries on without it."""
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]
