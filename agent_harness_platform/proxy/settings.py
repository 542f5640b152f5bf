"""The `sandbox_proxy_rules` and `upstream` sections of a profile."""

from pydantic import Field

from ..fields import LocalPath, Risk, Settings, Strings


class SandboxProxyRule(Settings):
    name: str
    hosts: Strings
    methods: Strings = Field(default=["GET", "HEAD"])
    paths: Strings = Field(default=["/*"])
    headers: dict[str, str] = Field(default={})
    connect_to: str | None = None
    allow_http: bool = False
    replay_safe: bool = False
    risk: Risk = "medium"


class UpstreamSettings(Settings):
    """How the proxy and the services reach the outside."""

    ca_bundle: LocalPath | None = Field(None, description="A PEM file of authorities to trust beside the public ones.")
    proxy: str | None = Field(None, description="The URL of a company proxy to go through.")
    connect_to: dict[str, str] = Field(default={}, description="Host name to `address:port`, as in curl.")
