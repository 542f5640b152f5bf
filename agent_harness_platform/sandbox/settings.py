"""The `sandbox` section of a profile."""

from ..fields import Settings


class SandboxSettings(Settings):
    backend: str = "auto"
