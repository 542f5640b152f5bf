"""The last part of `setup.sh`: the images, the mitmproxy environment and the dummy secrets."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

from agent_harness_platform import HarnessError
from agent_harness_platform.proxy.environment import ensure_mitmproxy

from . import backend, dummy_secret

log = logging.getLogger("agent_harness_platform.setup")


def build_images() -> None:
    # Imported here, since a fork may have deleted the Docker backend.
    from agent_harness_platform.sandbox.containers import ensure_image

    log.info("the images of the sandbox, the proxy and the mocks")
    with ThreadPoolExecutor() as builders:
        list(builders.map(ensure_image, ["sandbox", "proxy", "mock"]))


def main() -> None:
    chosen = backend()
    log.info("the sandbox is %s", chosen)
    if chosen == "docker":
        build_images()
    if sys.platform == "linux":
        log.info("the mitmproxy environment")
        ensure_mitmproxy()
    log.info("dummy secrets for the mocks, in Kitaru's store")
    dummy_secret("wiki-token")
    dummy_secret("webhook-token")
    log.info("ready")


if __name__ == "__main__":
    try:
        main()
    except HarnessError as error:
        sys.exit(f"[setup] {error}")
