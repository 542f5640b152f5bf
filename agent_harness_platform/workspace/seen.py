"""What the last look at a directory found, so that the next one reads only what changed."""

import os
import stat
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from .listing import Listing

Stamp = tuple[int, int, int, int, int, int]
"""What `lstat` says about a file. A plain tuple, because a scan makes one for every file."""
stamp_of = attrgetter("st_ctime_ns", "st_mode", "st_size", "st_ino", "st_mtime_ns", "st_nlink")
CTIME, MODE, SIZE, INODE, MTIME, LINKS = range(6)
ABSENT: Stamp = (0, 0, 0, 0, 0, 0)
_TIMES_PER_PAGE = 256
"""On average. No id depends on it, and most directories then have one page of times to store."""


def look_at(name: bytes, parent: int) -> Stamp:
    try:
        return stamp_of(os.lstat(name, dir_fd=parent))
    except FileNotFoundError:
        return ABSENT


def is_settled(stamp: Stamp, now: int) -> bool:
    """Whether any later write must change this stamp.

    No program can set a ctime, but its clock moves in ticks, of up to two seconds on some disks.
    """
    ctime = stamp[CTIME]
    tick = 20_000_000 if ctime % 1_000_000 else 2_100_000_000
    return ctime < now - tick


class Refs(NamedTuple):
    """Where a directory is stored."""

    content: bytes
    times: bytes


class Seen:
    """One directory. An entry is *in doubt* unless a watcher would report any change to it."""

    def __init__(self) -> None:
        self.stamps: dict[bytes, Stamp] = {}
        self.children: dict[bytes, Seen] = {}
        self.content = Listing()
        self.times = Listing(entries_per_page=_TIMES_PER_PAGE)
        self.unread: set[bytes] = set()
        """The entries whose stamps do not vouch for what the listings say of them."""
        self.to_store: set[bytes] = set()
        """The entries that the survey has left for this snapshot to visit."""
        self.listed_at: Stamp | None = None
        """The directory's own stamp, if it vouches for the names."""

        self.is_watched = False
        """Until it is, the names and all entries are in doubt."""
        self.doubts: set[bytes] = set()
        self.names_in_doubt = False
        self.watches: dict[bytes, int] = {}
        """The watcher's number for the last watch on each file."""

        self.file_bytes = 0
        """Of the files right in it."""
        self.total_bytes = 0
        self.total_entries = 0

    def note(self, name: bytes, stamp: Stamp) -> None:
        """Take in what `lstat` now says of an entry."""
        earlier = self.stamps.get(name, ABSENT)
        if stamp == earlier:
            return
        self.file_bytes += _bytes_in(stamp) - _bytes_in(earlier)
        if not stat.S_ISDIR(stamp[MODE]):
            self.children.pop(name, None)
        elif name not in self.children:
            self.children[name] = Seen()
        if stamp == ABSENT:
            del self.stamps[name]
            self.unread.discard(name)
            self.watches.pop(name, None)
            self.unlist(name)
        else:
            self.stamps[name] = stamp
            self.unread.add(name)

    def unlist(self, name: bytes) -> None:
        self.content.remove(name)
        self.times.remove(name)

    def doubt_all(self) -> None:
        """Rely on no watch, here or below."""
        for seen in self._and_below():
            seen.is_watched = False

    def forget_watches(self) -> None:
        """As `doubt_all`, when the watcher is gone. The next one uses the same numbers again."""
        for seen in self._and_below():
            seen.is_watched = False
            seen.watches = {}

    def count_entries(self) -> None:
        self.total_entries = sum(len(seen.stamps) for seen in self._and_below())

    def _and_below(self) -> Iterator["Seen"]:
        pending = [self]
        while pending:
            seen = pending.pop()
            yield seen
            pending += seen.children.values()


class Place:
    """Where a directory is in the tree."""

    def __init__(self, seen: Seen, above: "Place | None" = None, name: bytes = b"") -> None:
        self.seen = seen
        self.above = above
        self.name = name

    def doubt(self, name: bytes) -> None:
        """Also puts the way to this entry in doubt, so that the snapshot comes by."""
        self.seen.doubts.add(name)
        self.doubt_itself()

    def doubt_itself(self) -> None:
        if self.above:
            self.above.doubt(self.name)


def _bytes_in(stamp: Stamp) -> int:
    return stamp[SIZE] if stat.S_ISREG(stamp[MODE]) else 0
