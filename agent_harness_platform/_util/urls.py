"""Bring hosts and paths to one spelling, and refuse what could be read in two ways.

Proxy rules and requests go through the same functions. The proxy's process runs this file too, so
it imports only the standard library.
"""

import ipaddress
import re
import socket
import unicodedata
from contextlib import suppress
from urllib.parse import unquote

_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_LONGEST_HOST_NAME = 253
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_AUTHORITY = re.compile(
    r"(?:\[(?P<ipv6>[^\]]*:[^\]]*)\]|(?P<name>[^:/@\[\]]+))(?::(?P<port>[0-9]{1,5}))?"
)
_MOST_ENCODINGS = 3


class Malformed(ValueError):
    """The message is for the agent, or for the author of a rule."""


def normal_host(host: str) -> str:
    """Lower-case ASCII with no final dot. An IP address gets its one usual spelling."""
    with suppress(ValueError, OSError):
        if ":" in host and "%" not in host:
            return str(ipaddress.IPv6Address(host))
        name = host.encode("idna").decode().lower().removesuffix(".")
        if _HOST_NAME.fullmatch(name) and len(name) <= _LONGEST_HOST_NAME:
            last_label = name.rpartition(".")[2]
            if _NUMBER.fullmatch(last_label):  # As in 127.1 or 0x7f000001.
                return socket.inet_ntoa(socket.inet_aton(name))
            return name
    raise Malformed(f"{host!r} is not a host name or an IP address.")


def split_authority(text: str) -> tuple[str, int | None]:
    """The host and the port of `host`, `host:port` or `[IPv6]:port`."""
    match = _AUTHORITY.fullmatch(text)
    port = int(match["port"]) if match and match["port"] else None
    if not match or (port is not None and not 0 < port < 65536):
        raise Malformed(
            "Write a host as name, name:port or [IPv6]:port, with no scheme, user or path."
        )
    return normal_host(match["ipv6"] or match["name"]), port


def host_pattern(text: str) -> tuple[str, int | None]:
    """Like `split_authority`, and the host may be `*.domain` or `*`."""
    if text != "*" and not text.startswith(("*.", "*:")):
        return split_authority(text)
    host, port = split_authority("x" + text[1:])
    return "*" + host[1:], port


def authority(host: str, port: int | None) -> str:
    """The inverse of `split_authority`."""
    if ":" in host:
        host = f"[{host}]"
    return f"{host}:{port}" if port else host


def short_authority(host: str, port: int) -> str:
    """As a person would write it, with no port if that is HTTP's or HTTPS's own."""
    return authority(host, None if port in (80, 443) else port)


def without_dot_segments(path: str) -> str:
    """`/a/./b` is `/a/b`, as apt writes it for a flat repository. Only a plain `.` is dropped."""
    return re.sub(r"(?<=/)\.(/|\Z)", "", path)


def normal_path(path: str) -> str:
    """The form that is matched: decoded, but for `%2F` and `%25`."""
    if not path.startswith("/") or re.search(r"[\x00-\x20\x7f#?]", path):
        raise Malformed("A path starts with /, and has no space, control character, ? or #.")
    path = without_dot_segments(path)
    if any("." in segment and not segment.strip(". ") for segment in _segments(path)):
        raise Malformed("A path may not have a .. segment, or a . or .. segment in disguise.")
    pieces = re.split("(?i)%2f", path)
    return "%2F".join(unquote(piece).replace("%", "%25") for piece in pieces)


def loose_path(path: str) -> str:
    """One form for all the spellings that a lenient server might take for the same path."""
    names = [segment.rstrip(". ") for segment in _segments(path)]
    return "/" + "/".join(filter(None, names)).casefold()


def _segments(path: str) -> list[str]:
    """The segments as the most lenient server would read them."""
    for _ in range(_MOST_ENCODINGS + 1):
        try:
            decoded = unicodedata.normalize("NFKC", unquote(path.encode(), errors="strict"))
        except UnicodeError:
            break
        if decoded == path and not re.search(r"[\x00-\x1f]", path):
            return [segment.partition(";")[0] for segment in re.split(r"[/\\]", path)]
        path = decoded
    raise Malformed(
        "A path must be UTF-8 with no control character, and be encoded at most three times."
    )
