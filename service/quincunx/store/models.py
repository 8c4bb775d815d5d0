"""Stored models: simulation requests that an owner keeps under a name, in numbered versions."""

import math
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, null, select

from quincunx.store import storage
from quincunx.store.sql.database import Database
from quincunx.store.sql.schema import ByteLength, Now, models


class NewModel(NamedTuple):
    request: str
    """JSON text."""
    title: str | None
    fingerprint: str
    """A hash that is the same for requests that differ only in layout and in the order of their keys."""


class ModelVersion(NamedTuple):
    """`request` is JSON text. In a listing it is None."""

    name: str
    version: int
    created_at: float
    title: str | None
    request: str


_columns = [models.c[name] for name in ModelVersion._fields]
_is_owned = models.c.owner == bindparam("owner")
_is_named = _is_owned & (models.c.name == bindparam("name"))
_LATEST = select(*_columns, models.c.fingerprint).where(_is_named).order_by(models.c.version.desc()).limit(1)
_VERSION = select(*_columns).where(_is_named, models.c.version == bindparam("version"))
_ADD = insert(models).values(created_at=Now()).returning(models.c.created_at)
_DELETE = delete(models).where(_is_named).returning(ByteLength(models.c.request))
_latest_versions = (
    select(models.c.name, func.max(models.c.version).label("version"))
    .where(_is_owned, models.c.name > bindparam("after"))
    .group_by(models.c.name)
    .order_by(models.c.name)
    .limit(bindparam("most"))
    .subquery()
)
_PAGE = (
    select(*_columns[:-1], null())
    .where(_is_owned, models.c.name == _latest_versions.c.name, models.c.version == _latest_versions.c.version)
    .order_by(models.c.name)
)


class ModelStore:
    """Adds, reads and deletes stored models. A version is never changed, and no job refers to one in order to run."""

    def __init__(self, database: Database, storage_limit: float = math.inf) -> None:
        self._database, self._storage_limit = database, storage_limit

    def put(self, owner: str, name: str, new: NewModel) -> tuple[ModelVersion, bool]:
        """Store the next version, unless the latest is the same. Returns the version, and whether it is new."""
        with self._database.write() as session:
            session.lock(f"owner {owner}")
            version = 1
            for *latest, fingerprint in session.run(_LATEST, owner=owner, name=name):
                if fingerprint == new.fingerprint:
                    return ModelVersion(*latest), False
                version = ModelVersion(*latest).version + 1
            [(now,)] = session.run(_ADD, owner=owner, name=name, version=version, **new._asdict())
            storage.charge(session, owner, storage.size_of(new.request), self._storage_limit)
        return ModelVersion(name, version, now, new.title, new.request), True

    def get(self, owner: str, name: str, version: int | None = None) -> ModelVersion | None:
        """One version of a model: by default, the latest."""
        with self._database.read() as session:
            rows = session.run(_LATEST if version is None else _VERSION, owner=owner, name=name, version=version)
        return ModelVersion(*rows[0][: len(_columns)]) if rows else None

    def page(self, owner: str, most: int, after: str | None) -> list[ModelVersion]:
        """The latest version of each model whose name comes after `after`, in order of name."""
        with self._database.read() as session:
            return [ModelVersion(*row) for row in session.run(_PAGE, owner=owner, most=most, after=after or "")]

    def delete(self, owner: str, name: str) -> bool:
        """Delete every version. False if there is no such model."""
        with self._database.write(frees_space=True) as session:
            session.lock(f"owner {owner}")
            if sizes := [size for (size,) in session.run(_DELETE, owner=owner, name=name)]:
                storage.charge(session, owner, -sum(sizes))
            return bool(sizes)
