"""Runs migrations on the connection that `quincunx.store.sql.migration` has opened and locked."""

from alembic import context

from quincunx.store.sql.schema import metadata

context.configure(target_metadata=metadata, **context.config.attributes)
context.run_migrations()
