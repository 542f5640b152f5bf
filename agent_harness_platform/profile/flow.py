"""The `policy.flow` section of a profile: what may leave a run that has read untrusted text."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field, field_validator

from .._util.fields import Lower, Settings, Strings

FLOW_MODES = ("off", "ask", "block")
"""From the loosest to the strictest."""


class Flow(Settings):
    """Each name is that of a proxy rule, a service or a tool. For services it may be a glob."""

    after_untrusted: Annotated[Literal["off", "ask", "block"], Lower] = Field(
        default="off", description="What happens to a request or an outside call after such text."
    )
    trusted: Strings = Field(
        default=[], description="Only your own people write what these return."
    )
    contained: Strings = Field(
        default=[], description="What is sent to these reaches no outsider and changes nothing."
    )
    targets: dict[str, Annotated[Strings, Field(min_length=1)]] = Field(
        default={},
        description="A call needs no approval if a person's own words name these arguments' "
        "values. A proxy rule has `host` and `url`.",
    )
    starts_untrusted: bool = Field(
        default=False, description="The task or the workspace came from a stranger."
    )

    @field_validator("after_untrusted", mode="before")
    @classmethod
    def _bare_off(cls, mode: object) -> object:
        return "off" if mode is False else mode  # YAML 1.1 reads a bare `off` as false

    @property
    def is_on(self) -> bool:
        return self.after_untrusted != "off"

    @property
    def names(self) -> list[str]:
        """Each name or glob that the section holds, once."""
        return list(dict.fromkeys([*self.trusted, *self.contained, *self.targets]))


def is_among(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
