"""Whether a process has a file open for writing. Linux only.

Such a file can change with no event and no new time: through a memory map, or in a long `write`.
"""

import fcntl
import signal


def has_writer(fd: int) -> bool | None:
    """None if the kernel will not say, as for a file of another user.

    It grants a read lease only while nobody has the file open or mapped for writing.
    """
    try:
        # Whoever opens it during the lease sets off a signal. The default one would end us.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
