"""The proxy as a process on this machine, for the bubblewrap sandbox."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import ProxyError
from ..sandbox.base import Egress
from .environment import ensure_mitmproxy
from .process import Launched, ProxyProcess
from .program import Process, Sources, boot_arguments
from .template import Template


class LocalProxy(ProxyProcess):
    """Its socket lies under a directory that only this user can enter. It listens on no port."""

    @staticmethod
    def install() -> str:
        return str(ensure_mitmproxy())

    def _reserve(self) -> Egress:
        try:
            self._private = Path(tempfile.mkdtemp(prefix="ahp-proxy-"))
            self._directory = self._private / "egress"
            self._directory.mkdir()
            self._directory.chmod(0o755)
        except OSError as error:
            raise ProxyError(
                f"Cannot make a directory for the proxy's socket: {error}. Check TMPDIR."
            ) from None
        return Egress(directory=self._directory)

    def _launch(self, installed: str, sources: Sources) -> Launched:
        process = _Subprocess(installed, self._directory, self._private)
        if sys.platform != "linux":  # The system libraries of macOS do not survive a fork.
            return Launched(process)
        template = _LocalTemplate.shared(installed, sources)
        return Launched(process, template, meeting_place=str(self._private / "fork.sock"))

    def _release(self) -> None:
        shutil.rmtree(self._private, ignore_errors=True)


class _LocalTemplate(Template):
    def _launch(self) -> Process:
        return _Subprocess(self._installed, Path("/"))


class _Subprocess:
    def __init__(self, python: str, directory: Path, *to_remove: Path) -> None:
        self._popen = subprocess.Popen(
            [python, *boot_arguments(), directory, *to_remove],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},
            # It outlives a signal to our process group, just long enough to clean up.
            start_new_session=True,
        )
        self.pid = self._popen.pid
        self.lines = self._lines_then_close()

    def write(self, data: bytes) -> None:
        assert self._popen.stdin
        self._popen.stdin.write(data)
        self._popen.stdin.flush()

    def remove(self) -> None:
        assert self._popen.stdin
        self._popen.kill()
        self._popen.wait()
        with contextlib.suppress(OSError):
            self._popen.stdin.close()

    def _lines_then_close(self) -> Iterator[bytes]:
        assert self._popen.stdout
        with self._popen.stdout as stream:
            yield from stream
