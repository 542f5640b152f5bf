"""For programs that own their process, such as `ahp` and the stages.

Most of a short run's time goes to imports.
"""

import atexit
import gc
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TypeVar

from .installed import HAS_OLDEST_PYDANTIC_AI

T = TypeVar("T")


def quicken() -> None:
    _put_off_garbage_collection()
    _pretend_is_missing("httpx._main")  # httpx's own command line, with Click, Rich and Pygments
    if HAS_OLDEST_PYDANTIC_AI and find_spec("fastmcp") is None:
        # That release would spend a second importing `mcp`, only to miss `fastmcp` and give up.
        # Later ones need the module for any `Agent`, such as an eval's judge.
        _pretend_is_missing("pydantic_ai.mcp")


def with_room_for_frames(work: Callable[[], T]) -> T:
    """Call `work` from a frame so large that the frames below it all fit in its block of memory.

    CPython keeps frames in blocks of 16 KB. It maps a new block for each call that does not fit,
    and unmaps it at the return. Imports and Pydantic's schemas do that 20,000 times in one run.
    """

    def call() -> T:
        return work()

    call.__code__ = call.__code__.replace(co_stacksize=2**15)  # half of a block of 512 KB
    return call()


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
