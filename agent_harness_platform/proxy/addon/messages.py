"""What the harness and the proxy's process say to each other, as JSON lines on stdin and stdout.

To the proxy:   the addon and its `Startup`, once
                `Credentials`, when a secret has changed
                {"sync": N}
                `Answer`
To the harness: {"synced": N}, once all that came before the `sync` is dealt with
                {"question": N, "request": `Record`}, and the request waits for the `Answer`;
                    with "content": `Content` too, it is for the gate's `screen`
                {"record": `Record`}
"""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict


class Credentials(TypedDict):
    rendered: dict[str, str]
    """From a header's template to its value. A secret that cannot be read just now has no entry."""
    secrets: list[str]
    """The values to mask."""


class Startup(TypedDict):
    rules: list[dict[str, Any]]
    """The fields of each `Rule`."""
    connect_to: dict[str, str]
    company_proxy: str
    company_login: str
    """The template of the company proxy's `Proxy-Authorization` header."""
    loopback: str | None
    """The name under which the harness's loopback interface is reached, if it is another one."""
    authorities: str | None
    """Certificates in PEM, to trust beside the public ones."""
    files: dict[str, str]
    """To be put beside the socket, for the sandbox's programs."""
    credentials: Credentials
    screening: bool
    """Whether the harness is asked about every request."""


class TemplateSettings(TypedDict):
    """What a template is sent in place of a `Startup`."""

    forbid_tracing: bool
    """Whether to keep processes of the same user from reading the memory of forks."""
    idle_seconds: float


class Answer(TypedDict):
    answer: int
    """The question's number."""
    refusal: str | None
    needs_body: bool


class Content(TypedDict):
    """As `proxy.base.Content` describes it."""

    query: str
    headers: list[str]
    body_start: str
    body_size: int | None
    digest: str
    rules: list[str]


@dataclass
class Record:
    """A `ProxyRequest` in the making. It says "denied" until the request has passed every check."""

    method: str
    host: str
    port: int
    path: str
    mutating: bool
    rule: str | None = None
    risk: str = "medium"
    verdict: Literal["allowed", "denied"] = "denied"
    status: int | None = None
    reason: str = ""
