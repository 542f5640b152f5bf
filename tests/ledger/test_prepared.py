"""A prepared statement stores what SQLAlchemy would, in the same transaction."""

import pytest
import sqlalchemy as sa

from agent_harness_platform.errors import StorageError
from agent_harness_platform.ledger.database import rows, transact
from agent_harness_platform.ledger.prepared import Prepared
from agent_harness_platform.ledger.schema import steps
from tests.postgres import database, postgres  # noqa: F401

STEP = {
    "run_id": "r",
    "number": 1,
    "kind": "tool",
    "state": "done",
    "intent": {"command": "'; DROP TABLE ahp_steps; -- :number \0 \udcff é"},
    "outcome": None,
    "failed": True,
    "seconds": 0.5,
}
ADD = Prepared(steps.insert())
CHANGE = Prepared(
    steps.update()
    .where(steps.c.run_id == sa.bindparam("run"))
    .values(number=steps.c.number + 10)
    .returning(steps.c.number)
)


@pytest.fixture(autouse=True, params=["sqlite", "postgresql"])
def ledger(request):
    if request.param == "postgresql":
        request.getfixturevalue("database")


def stored():
    return [row._asdict() for row in rows(sa.select(*(steps.c[name] for name in STEP)))]


def test_values_come_back_as_they_were_given():
    transact(lambda connection: ADD.run(connection, STEP))
    assert stored() == [STEP]


def test_one_statement_sets_whichever_columns_it_is_given():
    def change(**columns):
        [(number,)] = transact(lambda connection: CHANGE.run(connection, {"run": "r", **columns}))
        return number

    transact(lambda connection: ADD.run(connection, STEP))
    assert [change(state="cut"), change(outcome={"a": 1}), change(state="over")] == [11, 21, 31]
    assert stored() == [STEP | {"number": 31, "state": "over", "outcome": {"a": 1}}]


def test_a_failed_transaction_takes_the_statement_back():
    def work(connection):
        ADD.run(connection, STEP)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        transact(work)
    transact(lambda connection: None)
    assert stored() == []


def test_the_drivers_error_is_explained():
    missing = Prepared(sa.select(sa.column("a")).select_from(sa.table("missing")))
    with pytest.raises(StorageError, match="Check the disk"):
        transact(lambda connection: missing.run(connection, {}))
