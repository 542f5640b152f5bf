"""A child's changes, merged into its parent's files.

All of this happens in the snapshot store. The merged snapshot counts only once it is committed with
the call's outcome, so a crash can neither double a merge nor leave half of one.
"""

import stat
from dataclasses import dataclass, field

from ..ledger import records
from ..ledger.records import Run
from ..workspace import MergeConflict, Snapshots
from ..workspace.changes import CONFLICTS, Delta, deltas
from ..workspace.objects import Entry
from ..workspace.selection import Scope
from ..workspace.stored import NEW_DIRECTORY, StoredTree, is_file

_MAX_PATCH = 8000


@dataclass(frozen=True)
class Merge:
    snapshot: str
    """The parent's files afterwards."""
    changed: list[str] = field(default_factory=list)
    """By the child."""
    ignored: list[str] = field(default_factory=list)
    """Changed too, but left out because git ignores them."""
    conflicts: list[str] = field(default_factory=list)
    """If there is one, nothing was merged, and the child's files are in `set_aside_in(child)`."""
    patch: str = ""
    """After a conflict: the start of the child's changes."""


def set_aside_in(child: Run) -> str:
    return f"{CONFLICTS}/{child.id}"


def merge_child(child: Run, ours: str) -> Merge:
    """`ours` is a snapshot of the parent's files as they are now."""
    base = child.base_snapshot
    theirs = records.snapshot_at(child, records.steps_of(child.id))
    if not (base and theirs and child.parent_id) or theirs == base:
        return Merge(ours)
    store = Snapshots(child.parent_id)
    Snapshots(child.id).copy_to(store, [theirs])

    before = store.open(base)
    after = store.open(theirs)
    found = list(deltas(before.objects, before.ref, after.ref))
    chosen = Scope(before).select(found, [before, after])
    changed = [delta.path for delta in chosen.deltas if delta.listed]
    try:
        return Merge(store.merge(base, ours, theirs), changed, chosen.left_out)
    except MergeConflict as conflict:
        with_copies = _set_aside(store.open(ours), set_aside_in(child), chosen.deltas)
        patch = store.diff(base, theirs, limit=_MAX_PATCH)
        return Merge(with_copies, changed, chosen.left_out, conflict.paths, patch)


def _set_aside(ours: StoredTree, folder: str, changes: list[Delta]) -> str:
    """Our files, with a copy of each file that the child changed. Git does not see the copies."""
    everything = b"*\n"
    with ours.objects.writing():
        ref = ours.objects.put_data(everything)
        ignore_file = Entry(stat.S_IFREG | 0o644, len(everything), ref)
        updates = {
            CONFLICTS: NEW_DIRECTORY,
            f"{CONFLICTS}/.gitignore": ignore_file,
            folder: NEW_DIRECTORY,
        }
        for delta in changes:
            if is_file(delta.new):
                updates[f"{folder}/{delta.path}"] = delta.new
        return ours.store_with(updates)
