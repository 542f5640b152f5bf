"""The proxy as a container, for the Docker sandbox."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import SandboxError
from ..sandbox import containers
from ..sandbox.base import Egress
from .process import ProxyProcess, boot_arguments

_NOBODY = 65534
# A container ends when its stdin does, but a volume needs someone to remove it after we are killed.
_JANITOR = f"""import sys
sys.stdin.read()
sys.path.insert(0, sys.argv[1])
from {__name__} import remove_volume_once_free
remove_volume_once_free(sys.argv[2])"""


class DockerProxy(ProxyProcess):
    """The credential proxy, in a container.

    Its socket lies in a volume that only this run's sandbox mounts. It listens on no port.
    """

    _container: containers.AttachedContainer | None = None

    @staticmethod
    def install() -> str:
        return containers.ensure_image("proxy")

    def _loopback_name(self) -> str | None:
        return "host.docker.internal" if containers.traits().in_virtual_machine else None

    def _reserve(self) -> Egress:
        api = containers.client().api
        self._volume = f"ahp_proxy_{self.run_id}_{os.urandom(4).hex()}"
        self._janitor = _start_janitor(self._volume)
        in_memory = {"type": "tmpfs", "device": "tmpfs", "o": f"size=1m,uid={_NOBODY},mode=0755"}
        with containers.engine_errors("make the proxy's volume"):
            api.create_volume(self._volume, driver_opts=in_memory, labels=containers.owner_labels())
        return Egress(volume=self._volume)

    def _launch(self, installed: str) -> Iterator[bytes]:
        engine = containers.traits()
        self._container = containers.AttachedContainer(
            installed,
            ["/opt/mitmproxy/bin/python", *boot_arguments(), "/egress"],
            name=self._volume,
            user=f"{_NOBODY}:{_NOBODY}",
            volumes={self._volume: {"bind": "/egress", "mode": "rw"}},
            # On the host's network, addresses and names mean what they mean to the harness.
            network_mode="bridge" if engine.in_virtual_machine else "host",
            # An engine that remaps users lets no remapped container onto that network.
            userns_mode="host" if engine.remaps_users else None,
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges", *engine.label_options],
        )
        self._container.start()
        return _lines_of(self._container)

    def _write(self, data: bytes) -> None:
        if self._container and self._container.socket:
            self._container.write(data)

    def _remove(self) -> None:
        try:
            if self._container:
                self._container.remove()
            if _remove_volume(self._volume):
                self._janitor.kill()
                self._janitor.wait()
        finally:  # If a sandbox still has the volume, the janitor tries until that has stopped.
            assert self._janitor.stdin
            self._janitor.stdin.close()


def _lines_of(container: containers.AttachedContainer) -> Iterator[bytes]:
    yield from container.stdout
    yield container.stderr.encode()


def _start_janitor(volume: str) -> "subprocess.Popen[bytes]":
    import_root = Path(__file__).parents[__name__.count(".")]
    needed = ("DOCKER_", "HOME", "PATH")
    return subprocess.Popen(
        [sys.executable, "-I", "-c", _JANITOR, import_root, volume],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name.startswith(needed)},
        start_new_session=True,
    )


def remove_volume_once_free(name: str) -> None:
    """Try for a minute."""
    for _ in range(120):
        if _remove_volume(name):
            return
        time.sleep(0.5)


def _remove_volume(name: str) -> bool:
    try:
        with containers.engine_errors("remove the proxy's volume"):
            containers.client().api.remove_volume(name, force=True)
    except SandboxError:
        return False
    return True
