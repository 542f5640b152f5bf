"""A directory's entries, cut into pages so that a change to one entry stores one page."""

import zlib
from bisect import bisect_left, bisect_right, insort

from .objects import Objects

_ENTRIES_PER_PAGE = 17  # on average. Every snapshot's id depends on it.
_LAST_PAGE = b"/"
"""Stands for the end of the last page. It is no file's name."""


class Listing:
    """It remembers what it has stored, so storing it again costs only the pages that changed."""

    __slots__ = ("_changed", "_ends", "_names", "_pages", "_per_page", "_records", "_ref")

    def __init__(self, entries_per_page: int = _ENTRIES_PER_PAGE) -> None:
        self._per_page = entries_per_page
        self._records: dict[bytes, bytes] = {}
        self._names: list[bytes] = []  # sorted
        self._ends: list[bytes] = []  # those of the names that end a page
        self._pages: dict[bytes, bytes] = {}  # the ref that each page last had, by its end
        self._changed: set[bytes] = set()  # the ends of the pages to store again
        self._ref: bytes | None = None

    @property
    def has_changed(self) -> bool:
        """Since it was last stored."""
        return self._ref is None or bool(self._changed)

    def get(self, name: bytes) -> bytes | None:
        return self._records.get(name)

    def put(self, name: bytes, record: bytes) -> None:
        earlier = self._records.get(name)
        if record == earlier:
            return
        self._records[name] = record
        end = self._end_after(name)
        self._changed.add(end)
        if earlier is None:
            insort(self._names, name)
            if self._ends_a_page(name):
                insort(self._ends, name)
                self._changed.add(name)
                if end in self._pages:
                    self._pages[name] = self._pages[end]  # It is split off that page.

    def remove(self, name: bytes) -> None:
        if self._records.pop(name, None) is None:
            return
        del self._names[bisect_left(self._names, name)]
        if self._ends_a_page(name):
            del self._ends[bisect_left(self._ends, name)]
            self._changed.discard(name)
            self._pages.pop(name, None)
        self._changed.add(self._end_after(name))

    def store(self, objects: Objects) -> bytes:
        """The ref of the directory. Needs `Objects.writing`."""
        if self._ref and not self._changed:
            return self._ref
        for end in sorted(self._changed):
            records = [self._records[name] for name in self._names_on(end)]
            earlier = self._pages.pop(end, None)
            if records:
                self._pages[end] = objects.put_records(records, like=earlier)
        self._changed = set()
        refs = [self._pages[end] for end in self._ends]
        if _LAST_PAGE in self._pages:
            refs.append(self._pages[_LAST_PAGE])
        self._ref = objects.join(refs, like=self._ref)
        return self._ref

    def _ends_a_page(self, name: bytes) -> bool:
        """A page ends at certain names, not at a count, so a new entry shifts no later page."""
        return zlib.crc32(name) % self._per_page == 0

    def _end_after(self, name: bytes) -> bytes:
        """The end of the page that holds this name, or would hold it."""
        page = bisect_left(self._ends, name)
        return self._ends[page] if page < len(self._ends) else _LAST_PAGE

    def _names_on(self, end: bytes) -> list[bytes]:
        if end == _LAST_PAGE:
            page = len(self._ends)
            stop = len(self._names)
        else:
            page = bisect_left(self._ends, end)
            stop = bisect_right(self._names, end)
        start = bisect_right(self._names, self._ends[page - 1]) if page else 0
        return self._names[start:stop]
