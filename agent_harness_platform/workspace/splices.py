"""An object that is stored as spans of other objects, with new bytes between them.

It is stored as a header, the digest of each source, a row for each part, and then the new bytes.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_HEADER = struct.Struct(">BH")  # sources, parts
_ROW = struct.Struct(">BII")  # source, start, length. The source after the last is the new bytes.
_DIGEST_SIZE = 32


class Span(NamedTuple):
    source: bytes
    """The digest of an object."""
    start: int
    length: int


Part = Span | bytes


def sources(parts: Iterable[Part]) -> list[bytes]:
    return list(dict.fromkeys([part.source for part in parts if isinstance(part, Span)]))


def encode(parts: Sequence[Part]) -> bytes:
    digests = sources(parts)
    rows = []
    new = b""
    for part in parts:
        if isinstance(part, Span):
            rows.append(_ROW.pack(digests.index(part.source), part.start, part.length))
        else:
            rows.append(_ROW.pack(len(digests), len(new), len(part)))
            new += part
    return b"".join([_HEADER.pack(len(digests), len(rows)), *digests, *rows, new])


def decode(data: bytes) -> list[Part]:
    """Raises `ValueError` if `encode` cannot have written this."""
    try:
        source_count, part_count = _HEADER.unpack_from(data)
        rows_start = _HEADER.size + source_count * _DIGEST_SIZE
        new_start = rows_start + part_count * _ROW.size
        rows = _ROW.iter_unpack(data[rows_start:new_start])
    except struct.error as error:
        raise ValueError(error) from None
    new = data[new_start:]
    parts: list[Part] = []
    for source, start, length in rows:
        if source < source_count:
            offset = _HEADER.size + source * _DIGEST_SIZE
            parts.append(Span(data[offset : offset + _DIGEST_SIZE], start, length))
        else:
            parts.append(new[start : start + length])
    return parts


def join(parts: Iterable[Part], data_of: Mapping[bytes, bytes]) -> bytes:
    """The object that these parts make up. `data_of` has each source, by its digest."""
    pieces = []
    for part in parts:
        if isinstance(part, Span):
            pieces.append(data_of[part.source][part.start : part.start + part.length])
        else:
            pieces.append(part)
    return b"".join(pieces)


def reuse(source: bytes, old: bytes, records: Iterable[bytes]) -> list[Part]:
    """These records, as spans of `old` wherever it has them. `source` is the digest of `old`."""
    parts: list[Part] = []
    start = end = 0
    for record in records:
        if old.startswith(record, end):
            end += len(record)
            continue
        if start < end:
            parts.append(Span(source, start, end - start))
        found = old.find(record)
        if found < 0:
            parts.append(record)
            start = end
        else:
            start = found
            end = found + len(record)
    if start < end:
        parts.append(Span(source, start, end - start))
    return parts
