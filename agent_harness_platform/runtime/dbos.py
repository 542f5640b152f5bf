"""The DBOS runtime: SQLite under `AHP_HOME`, or PostgreSQL by `AHP_DATABASE_URL`.

DBOS recovers only workflows of the same executor and code version. Here every attempt at a run is a new workflow
that picks up from the ledger, so a run resumes on any host and after any upgrade.
"""

import fcntl
import getpass
import os
import select
import sys
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from dbos import DBOS, DBOSConfig, SetWorkflowID
from dbos import error as dbos_error
from sqlalchemy.exc import SQLAlchemyError

from ..errors import RunPaused, StorageError
from ..ledger.database import database_url
from ..paths import home
from .base import Json, RunHandle, Wait

_bodies: dict[str, Callable[[], None]] = {}
_launching = threading.Lock()
_launched_for: str | None = None


def system_database_url() -> str:
    url = database_url()
    return f"sqlite:///{home() / 'dbos.db'}" if url.get_backend_name() == "sqlite" else url.render_as_string(False)


def launch() -> None:
    """Start DBOS, once for each database. A process that only drives its own runs listens to no queue."""
    global _launched_for
    with _launching, open(home() / "dbos.lock", "a") as lock:
        if _launched_for == (url := system_database_url()):
            return
        fcntl.flock(lock, fcntl.LOCK_EX)
        config: DBOSConfig = {
            "name": "agent-harness",
            "system_database_url": url,
            "application_version": "1",
            "executor_id": uuid.uuid4().hex,
            "log_level": "ERROR",
        }
        if _launched_for:
            DBOS.destroy()
        DBOS(config=config)
        DBOS.listen_queues([])
        DBOS.launch()
        _launched_for = url


@DBOS.workflow(name="agent_run")
def _agent_run() -> None:
    _bodies[DBOS.workflow_id or ""]()


class DBOSRuntime:
    def __init__(self, run: RunHandle) -> None:
        self._run = run

    def execute(self, body: Callable[[], None]) -> None:
        execution = f"{self._run.key}/{uuid.uuid4().hex[:8]}"
        _bodies[execution] = body
        try:
            self.abandon()
            self._run.record_execution(execution)
            with SetWorkflowID(execution):
                _agent_run()
        except (dbos_error.DBOSException, SQLAlchemyError, OSError) as error:
            raise StorageError(f"DBOS failed: {str(error).splitlines()[0]} Check its database and the disk.") from None
        finally:
            del _bodies[execution]

    def step(self, name: str, fn: Callable[[], Json]) -> Json:
        return DBOS.run_step({"name": name}, fn)

    def wait(self, request: Wait) -> None:
        if not request.live and not request.over():
            raise RunPaused(f"Run {self._run.id} is waiting for a person.")
        terminal: Any = sys.stdin if sys.stdin and sys.stdin.isatty() else None
        if terminal:
            print(request.question, "> ", sep="\n", end="", file=sys.stderr, flush=True)
        while not request.over():
            if not terminal:
                time.sleep(0.2)
            elif select.select([terminal], [], [], 0.2)[0]:
                if not (line := os.read(terminal.fileno(), 65536).decode(errors="replace")):
                    raise RunPaused(f"Run {self._run.id} is still waiting for a person.")
                if line.strip():
                    request.answer(line, by=getpass.getuser(), channel="terminal")

    def abandon(self) -> None:
        launch()
        for execution in self._run.executions[-2:]:
            if (workflow := DBOS.get_workflow_status(execution)) and workflow.status == "PENDING":
                DBOS.cancel_workflow(execution)

    def forget(self) -> None:
        launch()
        DBOS.delete_workflows(self._run.executions)
