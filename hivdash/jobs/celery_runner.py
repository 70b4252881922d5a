"""The web server's and the worker's sides of running a job under Celery.

The Celery message carries only a ticket. The web server renews a lease in Redis, which the worker polls. The two
exchange a key, so Redis, which may persist its contents, holds the request and the statuses only encrypted. Every
Redis key expires within seconds, so each side detects the other's death and no data remains.
"""

import json
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from celery import Celery, signals
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from hivdash.core.config import Config
from hivdash.jobs import messages
from hivdash.jobs.encryption import Handshake
from hivdash.jobs.messages import JobError, to_failed_status
from hivdash.jobs.process_runner import POLL_SECONDS, LocalRunner, StatusUpdates, limit_blas_threads
from hivdash.jobs.status import Running, Status, decode_status, encode_status
from hivdash.jobs.task import TASKS, Task

PEER_TIMEOUT_SECONDS = 10  # without a message, after which the peer is considered lost
REDIS_TIMEOUT_SECONDS = 4  # for connecting and for each response
HEARTBEAT_INTERVAL_SECONDS = 2
POP_TIMEOUT_SECONDS = 2 * POLL_SECONDS
TICKET_BYTES = 16
KEEPALIVE = b""  # sent by a worker when it has no new status
CELERY_TASK_NAME = "hivdash.job"
WORKER_HEARTBEAT_KEY = "hivdash:worker-seen"


def _create_clients(config: Config) -> tuple[Celery, Any]:
    """Return a Celery app and a Redis client for `config.redis_url`."""
    url = str(config.redis_url)
    timeouts: dict[str, Any] = {
        "socket_timeout": REDIS_TIMEOUT_SECONDS,
        "socket_connect_timeout": REDIS_TIMEOUT_SECONDS,
    }
    celery = Celery("hivdash", broker=url)
    celery.conf.update(
        task_default_queue="hivdash",
        broker_transport_options=timeouts,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        worker_pool="threads",  # Each thread only monitors a job process.
        worker_concurrency=config.job_slots,
        worker_disable_prefetch=True,
    )
    return celery, Redis.from_url(url, **timeouts)


class _RedisKeys(NamedTuple):
    """The Redis keys of one job."""

    lease: str  # the web server's public key
    payload: str  # a list of one item: the encrypted task name, code version, request and timeout
    replies: str  # a list: the worker's public key, then encrypted statuses

    @classmethod
    def from_ticket(cls, ticket: str) -> _RedisKeys:
        return cls(*(f"hivdash:{part}:{ticket}" for part in ("lease", "order", "replies")))


def _push_message(redis: Any, key: str, content: bytes) -> None:
    """Append `content` to the list at `key`, and reset its expiry."""
    redis.pipeline().rpush(key, content).expire(key, PEER_TIMEOUT_SECONDS).execute()


@contextmanager
def _translate_redis_errors() -> Iterator[None]:
    """Raise `JobError` in place of a Redis or broker error."""
    try:
        yield
    except (RedisError, OperationalError) as error:
        raise JobError(messages.NO_REDIS) from error


class CeleryRunner:
    """The web server's side: sends jobs to Celery workers and relays their statuses."""

    slot_count = 0  # No local slots: a job waits in Celery's queue until a worker is free.

    def __init__(self, config: Config) -> None:
        self._celery, self._redis = _create_clients(config)
        # Only workers retry the connection to Redis.
        self._celery.conf.broker_transport_options["max_retries"] = 0

    @_translate_redis_errors()
    def check_health(self) -> None:
        """Raise `JobError` if Redis is unreachable or no worker has sent a heartbeat."""
        if not self._redis.exists(WORKER_HEARTBEAT_KEY):
            raise JobError(messages.NO_WORKER)

    def run_task(self, task: Task, request: Any, timeout_seconds: float) -> StatusUpdates:
        """Run `task` on `request` on a worker, with a deadline of `timeout_seconds`, and yield its statuses."""
        ticket = secrets.token_hex(TICKET_BYTES)
        keys = _RedisKeys.from_ticket(ticket)
        payload = json.dumps([task.name, task.code_version, request, timeout_seconds]).encode()
        self.check_health()
        try:
            with _translate_redis_errors():
                yield from self._exchange_messages(ticket, keys, payload)
        except GeneratorExit:
            # Only on close. After an error the keys expire, as an unresponsive Redis would block again.
            with suppress(RedisError):
                self._redis.delete(*keys)
            raise

    def _exchange_messages(self, ticket: str, keys: _RedisKeys, payload: bytes) -> StatusUpdates:
        """Enqueue `ticket`, send `payload` encrypted, and yield the worker's statuses while renewing the lease."""
        handshake, cipher = Handshake(), None
        self._redis.set(keys.lease, handshake.public_key, ex=PEER_TIMEOUT_SECONDS)
        self._celery.send_task(CELERY_TASK_NAME, [ticket])
        last_reply_time = time.monotonic()
        while self._redis.expire(keys.lease, PEER_TIMEOUT_SECONDS):
            status = None
            if popped := self._redis.blpop([keys.replies], timeout=POP_TIMEOUT_SECONDS):
                last_reply_time, reply = time.monotonic(), popped[1]
                if cipher is None:
                    cipher = handshake.derive_cipher(reply)
                    _push_message(self._redis, keys.payload, cipher.encrypt(payload))
                elif reply != KEEPALIVE:
                    status = decode_status(cipher.decrypt(reply))
            elif cipher is None:
                self.check_health()
            elif time.monotonic() - last_reply_time > PEER_TIMEOUT_SECONDS:
                raise JobError(messages.WORKER_LOST)
            yield status
        raise JobError(messages.JOB_LOST)


def _serve_job(redis: Any, runner: LocalRunner, keys: _RedisKeys) -> None:
    """Run the job at `keys` on `runner` and send its statuses. Stop when the lease expires or is deleted."""
    if not (server_public_key := redis.get(keys.lease)):
        return
    handshake = Handshake()
    cipher = handshake.derive_cipher(server_public_key)

    def send_status(status: Status | None) -> None:
        _push_message(redis, keys.replies, cipher.encrypt(encode_status(status)) if status else KEEPALIVE)

    _push_message(redis, keys.replies, handshake.public_key)
    while not (popped := redis.blpop([keys.payload], timeout=POP_TIMEOUT_SECONDS)):
        if not redis.exists(keys.lease):
            return
    name, code_version, request, timeout_seconds = json.loads(cipher.decrypt(popped[1]))
    try:
        if name not in TASKS or TASKS[name].code_version != code_version:
            raise JobError(messages.WORKER_VERSION_MISMATCH)
        with closing(runner.run_task(TASKS[name], request, timeout_seconds)) as updates:
            for status in updates:
                if not redis.exists(keys.lease):
                    return
                send_status(status)
                if status and not isinstance(status, Running):
                    return
    except Exception as error:
        send_status(to_failed_status(error))


def create_worker(config: Config, preload: Sequence[str] = ()) -> Celery:
    """Return a worker's Celery app, which runs any imported task. Job processes import the `preload` modules."""
    if config.redis_url is None:
        raise SystemExit("Set HIVDASH_REDIS_URL to the Redis that the web server uses.")
    limit_blas_threads()
    celery, redis = _create_clients(config)
    runner = LocalRunner(config, preload)
    shutdown_event = threading.Event()

    def send_heartbeats() -> None:
        """Refresh the heartbeat key until shutdown. Celery's own heartbeat is unsuitable: it can be disabled."""
        while not shutdown_event.is_set():
            with suppress(RedisError):
                redis.set(WORKER_HEARTBEAT_KEY, 1, ex=PEER_TIMEOUT_SECONDS)
            shutdown_event.wait(HEARTBEAT_INTERVAL_SECONDS)

    def serve_ticket(ticket: str) -> None:
        _serve_job(redis, runner, _RedisKeys.from_ticket(ticket))

    signals.worker_ready.connect(
        lambda **_: threading.Thread(target=send_heartbeats, daemon=True).start(), weak=False
    )
    signals.worker_shutting_down.connect(lambda **_: shutdown_event.set(), weak=False)
    celery.task(name=CELERY_TASK_NAME)(serve_ticket)
    return celery
