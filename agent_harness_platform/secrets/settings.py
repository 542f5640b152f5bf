"""A profile's options for a secret manager."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from .._util.fields import Duration, Lower, Settings
from .templates import NAME

TENANTS = "tenants"
"""The folder that holds each tenant's secrets. No option can name it."""
_OWN_OPTIONS = {"vault": {"address", "mount"}, "aws": {"region"}}


class SecretManager(Settings):
    """HashiCorp Vault or AWS Secrets Manager. The credentials for it come from the environment."""

    backend: Annotated[Literal["vault", "aws"], Lower] = Field(
        description="The secret manager to use."
    )
    prefix: str = Field(
        default="",
        description="Look for secrets in this folder, such as `ci`, within the tenant's own.",
    )
    ttl: Duration = Field(default=10, description="How long a value is used before it is reread.")
    timeout: Duration = Field(default=5, gt=0, description="How long to wait for an answer.")
    address: str | None = Field(
        default=None,
        pattern=r"^https?://[^\s@?#]+$",
        description="Vault's address, if not `VAULT_ADDR`. Only the tenant `default` "
        "may choose another.",
    )
    mount: str = Field(default="secret", description="Where Vault's KV v2 engine is mounted.")
    region: str | None = Field(
        default=None,
        pattern=r"^[a-z]+(-[a-z]+)+-\d+$",
        description="The AWS region, if not the one that the SDK finds.",
    )

    @field_validator("prefix", "mount")
    @classmethod
    def _stays_in_the_tenants_folder(cls, path: str) -> str:
        path = path.removesuffix("/")
        if path and not re.fullmatch(f"{NAME}(/{NAME})*", path):
            raise ValueError("write a path of letters, digits, '_', '.' and '-', such as team/ci")
        if TENANTS in path.lower().split("/"):
            raise ValueError(f"leave out `{TENANTS}`: a tenant's own folder is added for it")
        return path

    @field_validator("mount")
    @classmethod
    def _is_only_a_mount(cls, mount: str) -> str:
        if not mount or "data" in mount.split("/")[1:]:
            raise ValueError("name the mount alone, such as `secret`, and any folder as `prefix`")
        return mount

    @model_validator(mode="after")
    def _options_fit_the_backend(self) -> Self:
        for backend, options in _OWN_OPTIONS.items():
            if backend != self.backend and (misplaced := options & self.model_fields_set):
                raise ValueError(f"`{min(misplaced)}` is an option of {backend}; leave it out")
        return self
