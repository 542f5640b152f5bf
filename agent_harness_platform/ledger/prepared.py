"""The few statements that every step runs.

SQLAlchemy's work around such a statement takes several times as long as SQLite's own. So it is
compiled once, and SQLite's driver is handed the text. PostgreSQL goes the usual way.
"""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

Statement = sa.Select[Any] | sa.Insert | sa.Update | sa.Delete
Values = dict[str, Any]


@dataclass(frozen=True)
class _Compiled:
    text: str
    constants: Values
    """The values that are part of the statement, such as the 1 in `count + 1`."""
    encoders: dict[str, Callable[[Any], Any]]
    """For the parameters whose type changes a value before it is stored, as JSON does."""


class Prepared:
    """Rows come back undecoded, so select only numbers and text. An insert names every column."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def run(self, connection: sa.Connection, values: Values) -> Sequence[Sequence[Any]]:
        driver = connection.connection.dbapi_connection
        if not isinstance(driver, sqlite3.Connection):
            result = connection.execute(self._statement, values)
            return result.all() if result.returns_rows else []

        names = tuple(values)
        if names not in self._compiled:
            self._compiled[names] = _compile(self._statement, names)
        compiled = self._compiled[names]
        parameters = compiled.constants | values
        for name, encode in compiled.encoders.items():
            parameters[name] = encode(parameters[name])
        return driver.execute(compiled.text, parameters).fetchall()


def _compile(statement: Statement, names: tuple[str, ...]) -> _Compiled:
    dialect = sqlite.dialect(paramstyle="named")
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    constants: Values = {}
    encoders: dict[str, Callable[[Any], Any]] = {}
    for parameter, name in compiled.bind_names.items():
        if name not in names:
            constants[name] = parameter.value
        if encode := parameter.type.bind_processor(dialect):
            encoders[name] = encode
    return _Compiled(compiled.string, constants, encoders)
