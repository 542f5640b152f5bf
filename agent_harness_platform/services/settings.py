"""The `services` section of a profile."""

from pydantic import Field

from ..fields import Settings, Strings


class ServiceSettings(Settings):
    modules: Strings = Field(default=[])
