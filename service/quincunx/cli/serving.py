"""The operator's commands: `quincunx serve`, `quincunx worker` and `quincunx adopt`."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from quincunx.cli import shell

if TYPE_CHECKING:
    from quincunx.jobs.dispatch import Dispatcher
    from quincunx.jobs.sandbox import Sandboxes
    from quincunx.jobs.settings import Settings
    from quincunx.store.sql.database import Database

log = logging.getLogger(__name__)


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs QUINCUNX_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Serve the API and the workbench. With no QUINCUNX_BROKER_URL, also run the jobs."""
    _require_unix()
    settings = _within_file_limit(_settings())
    sockets = _listen(host, port, has_keys=bool(settings.api_keys))
    with _resources(settings) as (database, sandboxes):
        from quincunx.api.server import Server
        from quincunx.api.services import Services
        from quincunx.web.app import create_site
        from quincunx.worker.runtime import WorkerRuntime

        if settings.api_keys:
            _warn_of_unowned_jobs(database)
        with WorkerRuntime(settings, database, sandboxes, runs_jobs=not settings.broker_url) as runtime:
            services = Services(settings, database, sandboxes, runtime.pool or _broker(settings), runtime.liveness)
            runtime.runner.on_end = services.watcher.ended
            threading.Thread(target=sandboxes.wait_until_ready, daemon=True).start()
            server = Server(create_site(services), on_stop=runtime.runner.stop)
            url = f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}"
            log.info("serving", extra={"url": url, "docs": f"{url}/docs"})
            # Once it has shut down, uvicorn raises the signal again. That must not cut the drain short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: None)
            server.run(sockets)


def worker(
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Large jobs run at once. Default: QUINCUNX_WORKERS.")
    ] = None,
) -> None:
    """Run a Celery worker for the QUINCUNX_BROKER_URL and QUINCUNX_DATABASE_URL that the server has."""
    _require_unix()
    settings = _settings()
    if not settings.broker_url:
        shell.stop("A worker needs QUINCUNX_BROKER_URL. Without a broker, `quincunx serve` runs the jobs itself.")
    settings = settings.model_copy(update={"workers": concurrency or settings.workers})
    with _resources(settings) as (database, sandboxes):
        from quincunx.worker.consumer import consume
        from quincunx.worker.runtime import WorkerRuntime

        sandboxes.wait_until_ready()
        with WorkerRuntime(settings, database, sandboxes, runs_jobs=True) as runtime:
            exit_code = consume(settings, runtime)
    raise typer.Exit(exit_code)


def adopt(
    key: Annotated[str, typer.Argument(metavar="NAME", help="The name of the key that is to have them.")],
    source: Annotated[
        str, typer.Option("--from", metavar="NAME", help="Take this key's instead, as after renaming a key.")
    ] = "",
) -> None:
    """Hand the jobs and models that were made before keys were set to a key. Give it the server's settings."""
    from quincunx.store import adoption
    from quincunx.store.sql.database import Unavailable

    settings = _settings()
    names = sorted({name for name, _ in settings.api_keys})
    if key not in names:
        shell.stop(f"QUINCUNX_API_KEYS has no key named '{key}'. Its names are: {', '.join(names) or 'none'}.")
    if key == source:
        shell.stop("Name two different keys.")
    with closing(_open_database(settings)) as database:
        try:
            adopted = adoption.adopt(database, source, key)
        except Unavailable as error:
            shell.stop(f"Nothing was moved: {error}", shell.UNAVAILABLE)
    typer.echo(f"Moved to '{key}': {adopted.jobs:,} jobs and {adopted.models:,} models.")
    if adopted.clashing_models:
        clashing = ", ".join(adopted.clashing_models)
        shell.stop(f"These models stayed, because '{key}' has its own of the same names: {clashing}.", shell.FAILED)


def _warn_of_unowned_jobs(database: "Database") -> None:
    from quincunx.store.adoption import count_jobs

    if count := count_jobs(database, ""):
        log.warning("some jobs belong to no key: `quincunx adopt NAME` hands them to one", extra={"jobs": count})


def _within_file_limit(settings: "Settings") -> "Settings":
    """The settings, with the limits on connections lowered to what the open-file limit allows."""
    from quincunx.api.traffic.connections import connections_within_file_limit

    connections = connections_within_file_limit(settings.max_connections)
    requests = min(settings.max_open_requests, max(connections // 2, 1))  # No key can take every connection.
    return settings.model_copy(update={"max_connections": connections, "max_open_requests": requests})


def _broker(settings: "Settings") -> "Dispatcher":
    from quincunx.worker.broker import Broker

    assert settings.broker_url
    return Broker(settings.broker_url.get_secret_value())


def _require_unix() -> None:
    if sys.platform == "win32":
        shell.stop("Servers and workers run on Linux and macOS. On Windows, use WSL or the containers.")


def _settings() -> "Settings":
    from quincunx.jobs.logs import configure_logs

    # Child processes inherit these. They make glibc keep freed arrays for the next job, which saves it page faults.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**27))
    settings = shell.read_settings()
    configure_logs(settings.log_level)
    return settings


def _listen(host: str, port: int, has_keys: bool) -> list[socket.socket]:
    from quincunx.api.access import is_loopback

    if not has_keys and not is_loopback(host):
        shell.stop(f"Anyone could use a server on '{host}'. Set QUINCUNX_API_KEYS to name:secret, or use 127.0.0.1.")
    try:
        return [socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)]
    except OSError as error:
        shell.stop(f"Cannot listen on {host}, port {port}: {error.strerror}.")


@contextmanager
def _resources(settings: "Settings") -> Iterator[tuple["Database", "Sandboxes"]]:
    """The database and the pool of child processes, whose fork server loads the kernels in the background."""
    from quincunx.jobs.sandbox import Sandboxes

    # Each child imports the program's main module again, so that should be loaded too.
    preload = ["quincunx.cli.main", "quincunx.worker.preload"]
    with closing(_open_database(settings)) as database:
        try:
            sandboxes = Sandboxes(settings.max_memory_bytes, settings.workers + 1, preload)
        except OSError as error:  # The fork server listens on a socket in the temporary folder.
            shell.stop(f"Cannot start child processes ({error}). Set TMPDIR to a short path that can be written.")
        with closing(sandboxes):
            yield database, sandboxes


def _open_database(settings: "Settings") -> "Database":
    from quincunx.store.sql.database import Database, Unavailable
    from quincunx.store.sql.engines import Unsuitable
    from quincunx.store.sql.migration import migrate

    try:
        url = settings.locate_database()
    except (OSError, RuntimeError) as error:  # The second means that this user has no home.
        shell.stop(f"Cannot keep jobs in the data folder ({error}). Set QUINCUNX_DATA_DIR to one that can be written.")
    try:
        database = Database(url)
        migrate(database)
    except (Unavailable, Unsuitable) as error:
        shell.stop(f"Cannot open the database: {error}")
    return database
