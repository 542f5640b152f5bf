"""The keys that sign audit records. They are never in the database."""

import contextlib
import functools
import logging
import os
import secrets
from pathlib import Path

from .._util.paths import deployment_home
from ..errors import StorageError
from .database import database_url

log = logging.getLogger("agent_harness_platform.audit")
FILE_NAME = "audit.key"


def all_keys() -> list[bytes]:
    """The first key signs. The others, kept after a rotation, still verify."""
    return from_environment() or [_from_file_in(deployment_home())]


def from_environment() -> list[bytes]:
    listed = os.environ.get("AHP_AUDIT_KEY", "").split(",")
    return [key.strip().encode() for key in listed if key.strip()]


def write_once(path: Path, key: bytes) -> None:
    """The file appears whole. If another process wrote one first, that one stays."""
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(key + b"\n")
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@functools.lru_cache(maxsize=8)
def _from_file_in(home: Path) -> bytes:
    path = home / FILE_NAME
    if not path.exists():
        if database_url().get_backend_name() != "sqlite":
            log.warning(
                "AHP_AUDIT_KEY is not set, so other hosts cannot verify what this one records."
            )
        write_once(path, secrets.token_hex(32).encode())
    key = path.read_bytes().strip()
    if not key:
        raise StorageError(
            f"{path} is empty. Bring it back from a backup, or delete it to get a new key."
        )
    return key
