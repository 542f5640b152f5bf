"""`ahp eval`: run each case of a suite many times, check the runs, and report how often they pass."""

from .trial import Trial

__all__ = ["Trial"]
