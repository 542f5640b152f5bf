"""A child process whose stdin and stdout are one socket."""

import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias

from ..errors import SandboxError

Process: TypeAlias = "subprocess.Popen[bytes]"


def start_child(
    command: Sequence[str],
    theirs: socket.socket,
    await_end: Callable[[Process], object],
    **options: Any,
) -> tuple[Process, threading.Thread]:
    """The process, and the thread that started it and then calls `await_end`.

    bubblewrap and QEMU ask to die with the thread that started them, so it cannot be the caller's.
    """
    spawned: Future[Process] = Future()

    def spawn_and_stay() -> None:
        try:
            with theirs:
                process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    start_new_session=True,
                    **options,
                )
        except Exception as error:
            spawned.set_exception(SandboxError(f"Cannot run {command[0]}: {error}"))
        else:
            spawned.set_result(process)
            await_end(process)

    parent = threading.Thread(target=spawn_and_stay, name="ahp-parent", daemon=True)
    parent.start()
    return spawned.result(), parent
