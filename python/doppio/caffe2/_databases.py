"""minidb, LMDB and LevelDB through Caffe2's cursors and transactions."""

import enum
import os
import weakref
from pathlib import Path

from doppio import _core


class Mode(enum.Enum):
    read = 0
    write = 1  # keeps the records that are there
    new = 2


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class Cursor:
    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind = path, kind
        self.seek_to_first()

    def seek_to_first(self) -> None:
        self._records = _core.Records(self._path, self._kind)
        self.next()

    def supports_seek(self) -> bool:
        return self._kind != "minidb"

    def seek(self, key: str | bytes) -> None:
        """To the first record whose key is not below this one."""
        if not self.supports_seek():
            raise _core.Error("a minidb is not sorted, so it cannot seek")
        self.seek_to_first()
        while self.valid() and self.key() < _as_bytes(key):
            self.next()

    def next(self) -> None:
        self._record = next(self._records, None)

    def valid(self) -> bool:
        return self._record is not None

    def _here(self) -> tuple[bytes, bytes]:
        if self._record is None:
            raise _core.Error(f"{self._path}: the cursor is past the last record")
        return self._record

    def key(self) -> bytes:
        return self._here()[0]

    def value(self) -> bytes:
        return self._here()[1]


class Transaction:
    def __init__(self, database: "DB", writer: _core.RecordWriter) -> None:
        self._database = database  # which must stay open
        self._writer = writer

    def put(self, key: str | bytes, value: str | bytes) -> None:
        self._writer.put(_as_bytes(key), _as_bytes(value))

    def commit(self) -> None:
        """The records are already written aside. They appear when the database is closed."""


class DB:
    """What is written replaces the database, whole, when this is closed or dropped."""

    def __init__(self, db_type: str, source: str | os.PathLike[str], mode: Mode) -> None:
        self._path, self._kind = Path(source).absolute(), db_type.lower()
        self._writer = None
        if mode is Mode.read:
            self.new_cursor()  # so that a bad path fails here
            return
        self._writer = _core.RecordWriter(self._path, self._kind)
        if mode is Mode.write and _core.database_exists(self._path, self._kind):
            for key, value in _core.Records(self._path, self._kind):
                self._writer.put(key, value)
        weakref.finalize(self, _close_in_process, self._writer, os.getpid())

    def new_cursor(self) -> Cursor:
        if self._writer:
            raise _core.Error(f"{self._path}: close the database before reading it")
        return Cursor(self._path, self._kind)

    def new_transaction(self) -> Transaction:
        if not self._writer:
            raise _core.Error(f"{self._path}: the database is not open for writing")
        return Transaction(self, self._writer)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()


def _close_in_process(writer: _core.RecordWriter, owner: int) -> None:
    if os.getpid() == owner:
        writer.close()


create_db = DB


def registered_dbs() -> list[str]:
    return ["leveldb", "lmdb", "minidb"]
