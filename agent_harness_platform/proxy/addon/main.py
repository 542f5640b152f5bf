"""The proxy's process. It talks to the harness as `messages.py` says, and ends when stdin does."""

import asyncio
import contextlib
import ctypes
import functools
import gc
import importlib
import itertools
import json
import logging
import os
import resource
import ssl
import sys
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

import certifi

from .authority import Authority
from .engine import Connection, install
from .guard import Run
from .messages import Answer, Content, Credentials, Record, Startup
from .rules import Rule
from .upstream import Upstream

_REST_SECONDS = 1


def main(startup: Startup) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold the secrets.
    logging.disable()  # So might mitmproxy's log.
    os.umask(0o022)
    install()
    asyncio.new_event_loop().run_until_complete(_Server(startup).serve())


def warm_up() -> None:
    """Load what every proxy would load at its first request, so that forks can share it."""
    importlib.import_module("concurrent.futures.thread")
    importlib.import_module("encodings.idna")
    _client_context()
    # This sets up OpenSSL's tables. The keys are thrown away, and OpenSSL reseeds in each fork.
    Authority().accept("warm-up.invalid")


class _Server:
    def __init__(self, startup: Startup) -> None:
        self._startup = startup
        self._question_numbers = itertools.count()
        self._unanswered: dict[int, asyncio.Future[Answer]] = {}
        self._rest: asyncio.TimerHandle | None = None
        context = _client_context()
        if startup["authorities"]:
            context.load_verify_locations(cadata=startup["authorities"])
        upstream = Upstream(
            context,
            connect_to=startup["connect_to"],
            proxy=startup["company_proxy"],
            loopback=startup["loopback"],
        )
        rules = [Rule(**fields) for fields in startup["rules"]]
        self._run = Run(rules, upstream, self._ask, self._record, startup["screening"])
        self._learn(startup["credentials"])

    async def serve(self) -> None:
        self._write_files()
        await asyncio.start_unix_server(self._accept, "proxy.sock", backlog=1024)
        # Who can reach the socket is decided by the directory or volume around it.
        os.chmod("proxy.sock", 0o666)
        os.chdir("/")  # For a fork, that directory leads into its placeholder's container.
        lines = _lines_of_stdin()
        while (line := await lines.get()).endswith(b"\n"):
            self._receive(json.loads(line))

    def _write_files(self) -> None:
        Path("ca.pem").write_bytes(self._run.authority.pem)
        Path("ca.jks").write_bytes(self._run.authority.java_trust_store)
        for name, content in self._startup["files"].items():
            Path(name).write_text(content)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await Connection(self._run, reader, writer).serve()
        if self._rest:
            self._rest.cancel()
        self._rest = asyncio.get_running_loop().call_later(_REST_SECONDS, _give_back_memory)

    def _receive(self, message: Any) -> None:
        if "sync" in message:
            _send(synced=message["sync"])
        elif "answer" in message:
            self._unanswered.pop(message["answer"]).set_result(message)
        else:
            self._learn(message)

    def _learn(self, credentials: Credentials) -> None:
        rendered = credentials["rendered"]
        self._run.masker.learn(credentials["secrets"])
        self._run.rendered = rendered
        self._run.upstream.proxy_authorization = rendered.get(self._startup["company_login"])

    async def _ask(self, record: Record, content: Content | None) -> Answer:
        number = next(self._question_numbers)
        self._unanswered[number] = asyncio.get_running_loop().create_future()
        to_screen = {"content": content} if content else {}
        _send(question=number, request=asdict(record), **to_screen)
        return await self._unanswered[number]

    def _record(self, record: Record) -> None:
        _send(record=asdict(record))


@functools.cache
def _client_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(certifi.where())
    return context


def _give_back_memory() -> None:
    """A run mostly waits for its model, and its proxy would keep the buffers of past requests."""
    gc.collect()
    with contextlib.suppress(AttributeError):  # Only glibc has this.
        ctypes.CDLL(None).malloc_trim(0)


def _lines_of_stdin() -> asyncio.Queue[bytes]:
    """A queue that a thread fills. Its last line is empty."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with contextlib.suppress(OSError):
            for line in sys.stdin.buffer:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    return lines


def _send(**message: object) -> None:
    with contextlib.suppress(OSError):  # If the harness is gone, stdin is about to say so.
        print(json.dumps(message), flush=True)
