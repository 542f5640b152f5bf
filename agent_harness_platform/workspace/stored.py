"""A snapshot, read and changed by path without writing its files anywhere."""

import os
import stat
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeGuard

from .listing import Listing
from .objects import Entry, Objects, data_ref

NEW_DIRECTORY = Entry(stat.S_IFDIR | 0o755, 0, b"")


def is_directory(entry: Entry | None) -> TypeGuard[Entry]:
    return entry is not None and stat.S_ISDIR(entry.mode)


def is_file(entry: Entry | None) -> TypeGuard[Entry]:
    return entry is not None and stat.S_ISREG(entry.mode)


def same_content(one: Entry | None, other: Entry | None) -> bool:
    """Modes aside. Any two directories are the same, since their files are compared one by one."""
    if one is None or other is None:
        return one is other
    if stat.S_IFMT(one.mode) != stat.S_IFMT(other.mode):
        return False
    return stat.S_ISDIR(one.mode) or one.ref == other.ref


def parent_of(path: str) -> str:
    """The top of a tree is the empty path."""
    return path.rstrip("/").rpartition("/")[0]


def parents_of(path: str) -> list[str]:
    """The directories above `path`, outermost first, without the top."""
    names = path.rstrip("/").split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]


class StoredTree:
    """With no `ref`, the tree is empty."""

    def __init__(self, objects: Objects, ref: bytes | None = None) -> None:
        self.objects = objects
        self.ref = ref
        self._listings: dict[str, dict[str, Entry]] = {}

    def get(self, path: str) -> Entry | None:
        parent, _, name = path.rstrip("/").rpartition("/")
        return self._listing(parent).get(name)

    def names(self, path: str) -> list[str]:
        return list(self._listing(path))

    def read(self, path: str) -> bytes:
        """The content of a regular file. Anything else reads as empty."""
        entry = self.get(path)
        return self.objects.read(entry.ref) if is_file(entry) else b""

    def store_with(self, updates: Mapping[str, Entry | None]) -> str:
        """Store this tree with some paths replaced, and return the id. Needs `Objects.writing`.

        None removes a path, but a directory only once it is empty. Missing parents are made.
        """
        direct: dict[str, Entry | None] = {}
        deeper: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        for path, entry in updates.items():
            name, _, rest = path.partition("/")
            if rest:
                deeper[name][rest] = entry
            else:
                direct[name] = entry

        listing = dict(self._listing(""))
        for name in direct.keys() | deeper.keys():
            present = listing.pop(name, None)
            wanted = direct.get(name, present)
            if entry := self._updated(present, wanted, deeper[name]):
                listing[name] = entry
        updated = Listing()
        for name, entry in listing.items():
            key = os.fsencode(name)
            updated.put(key, entry.record(key))
        return updated.store(self.objects).hex()

    def _updated(
        self, present: Entry | None, wanted: Entry | None, inside: Mapping[str, Entry | None]
    ) -> Entry | None:
        if wanted and not stat.S_ISDIR(wanted.mode):
            return wanted
        below = StoredTree(self.objects, present.ref if is_directory(present) else None)
        ref = bytes.fromhex(below.store_with(inside))
        if wanted is None and ref == data_ref(b""):
            return None
        return (wanted or NEW_DIRECTORY)._replace(ref=ref)

    def _listing(self, path: str) -> dict[str, Entry]:
        if path not in self._listings:
            ref = self.ref
            if path:
                entry = self.get(path)
                ref = entry.ref if is_directory(entry) else None
            self._listings[path] = self.objects.listing(ref) if ref else {}
        return self._listings[path]
