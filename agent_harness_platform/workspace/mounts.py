"""Whether the mounts let this kernel see every change to a directory. Linux only."""

import os
import re
import select
from contextlib import closing
from pathlib import Path

_LOCAL = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "tmpfs", "xfs"}
"""Only this kernel writes to these. NFS, FUSE, 9p, virtiofs and overlays have other ways in."""
_OCTAL = re.compile(rb"\\([0-7]{3})")


class Mounts:
    """This process's table of mounts."""

    def __init__(self) -> None:
        self._table = open("/proc/self/mountinfo", "rb")  # noqa: SIM115
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)

    def have_changed(self) -> bool:
        """Since the last call."""
        return bool(self._changes.poll(0))

    def obstacle(self, directory: int) -> str | None:
        """Why some changes below this open directory would not be reported, or else None."""
        inside = os.readlink(b"/proc/self/fd/%d" % directory).rstrip(b"/") + b"/"
        facts = Path(f"/proc/self/fdinfo/{directory}").read_bytes()
        own_id = facts.partition(b"mnt_id:")[2].split()[:1]
        kind = "unknown"
        self._table.seek(0)
        for line in self._table.read().split(b"\n")[:-1]:
            fields = line.split(b" ")
            mount_point = _OCTAL.sub(lambda digits: bytes([int(digits[1], 8)]), fields[4])
            if mount_point.startswith(inside):
                return "something is mounted inside it"
            if fields[:1] == own_id:
                kind = os.fsdecode(fields[fields.index(b"-") + 1])
        if kind not in _LOCAL:
            return f"its file system ({kind}) may not report every change"
        return None

    def close(self) -> None:
        self._table.close()


def is_local(directory: int) -> bool:
    """Whether all that is below this open directory is written through this kernel alone."""
    try:
        with closing(Mounts()) as mounts:
            return mounts.obstacle(directory) is None
    except OSError:  # There is no /proc.
        return False
