"""The Celery app, and the sending side of the broker.

A message only says that there is one more task. The worker that gets it leases from the database whichever task's turn
it is, so a late or repeated message does no harm, and a lost one delays a task only until a worker's next sweep.
"""

import logging
import os
import threading
from contextlib import AbstractContextManager, nullcontext
from queue import SimpleQueue
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery

from quincunx.store.records import LANES

log = logging.getLogger(__name__)
TASK = "quincunx.run"
_VERIFY_CERTIFICATE = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_PROBE_KEY, _PROBE_SECONDS = "quincunx.probe", 10
_CELERY_OVERRIDES = ("CELERY_BROKER_", "CELERY_RESULT_BACKEND", "CELERY_CONFIG_MODULE", "CELERY_LOADER")


def queue_name(lane: str) -> str:
    return f"quincunx.{lane}"


def celery_app(url: str, socket_timeout: float = 2) -> Celery:
    # Celery lets these variables override any app's settings. Where they are set, they are meant for another app.
    for name in [name for name in os.environ if name.startswith(_CELERY_OVERRIDES)]:
        del os.environ[name]
    app = Celery("quincunx", broker=_verified(url), set_as_current=False)
    app.conf.update(
        task_queues={queue_name(lane): {} for lane in LANES},
        task_default_queue=queue_name(LANES[0]),
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=0,  # No limit: a worker that has no free slot drops a message at once.
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # A Redis that is out of memory, or is a replica, may recover.
        broker_transport_options={
            "ack_emulation": False,  # Leases do the work of acknowledgements, and a Redis restart can crash these.
            "max_retries": 0,
            "socket_timeout": socket_timeout,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
    )
    return app


def _verified(url: str) -> str:
    """Celery accepts any certificate for `rediss://` unless it is told not to. Options in the URL still win."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    return parts._replace(query=urlencode(_VERIFY_CERTIFICATE | dict(parse_qsl(parts.query)))).geturl()


class Broker:
    """A `Dispatcher` that publishes from a thread of its own, so that a frozen Redis delays no request."""

    splits_jobs = True

    def __init__(self, url: str) -> None:
        self._app = celery_app(url)
        self._unsent: SimpleQueue[tuple[str, str]] = SimpleQueue()
        threading.Thread(target=self._publish_forever, daemon=True).start()

    def reserve(self, owner: str, lane: str) -> AbstractContextManager[None]:
        return nullcontext()

    def announce(self, job_id: str, lane: str, tasks: int) -> None:
        for _ in range(tasks):
            self._unsent.put((lane, job_id))

    def health(self) -> dict[str, bool]:
        """Whether Redis takes a write. One that is out of memory or read-only would still answer a ping."""
        try:
            with self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                connection.default_channel.client.set(_PROBE_KEY, 1, ex=_PROBE_SECONDS)
        except Exception as error:
            log.warning("the broker is unavailable", extra={"reason": str(error)})
            return {"broker": False}
        return {"broker": True}

    def _publish_forever(self) -> None:
        while True:
            message = self._unsent.get()
            try:
                with self._app.connection_for_write() as connection:
                    producer = self._app.amqp.Producer(connection, auto_declare=False)
                    while True:
                        self._app.send_task(
                            TASK, message, queue=queue_name(message[0]), producer=producer, ignore_result=True
                        )
                        message = self._unsent.get()
            except Exception as error:
                log.warning("the broker is unavailable", extra={"reason": str(error)})
                while not self._unsent.empty():  # The workers' next sweeps will find these tasks.
                    self._unsent.get()
