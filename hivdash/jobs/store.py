"""Progress, outcomes and cached results on disk, bounded in size and age."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from pydantic import ValidationError

from hivdash.core.logs import logger
from hivdash.jobs.database import Database, translate_disk_errors
from hivdash.jobs.status import Status, decode_status, encode_status

_MEGABYTE = 2**20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _prepend_checksum(key: str, payload: bytes) -> bytes:
    """The checksum covers `key` too, so a corrupt index cannot return another key's payload."""
    return hashlib.sha256(key.encode() + b"\0" + payload).digest() + payload


class StatusStore:
    """A mapping from keys to statuses in `directory`, limited to `megabytes` and to an age of `ttl_seconds`.

    Every value is a separate file and SQLite holds only the keys, so a deleted value leaves nothing in the
    database's free pages or its write-ahead log. Each file starts with a checksum, because a corrupt digit is
    still valid JSON.
    """

    def __init__(self, directory: Path, megabytes: int, ttl_seconds: float) -> None:
        self.ttl_seconds = ttl_seconds
        self._database = Database(directory, size_limit=megabytes * _MEGABYTE, disk_min_file_size=0)

    def __contains__(self, key: str) -> bool:
        return self._database.run_operation(lambda cache: key in cache)

    def get(self, key: str, cipher: Fernet | None = None) -> Status | None:
        """Return the status at `key`, or None if it is missing, corrupt or not encrypted with `cipher`."""
        record = self._database.run_operation(lambda cache: cache.get(key))
        if record is None:
            return None
        content = record[_CHECKSUM_BYTES:] if isinstance(record, bytes) else b""
        if record != _prepend_checksum(key, content):
            logger.warning("An entry in %s fails its checksum and is ignored.", self._database.directory)
            return None
        try:
            return decode_status(cipher.decrypt(content) if cipher else content)
        except InvalidToken, ValidationError:
            return None

    def set(self, key: str, status: Status, cipher: Fernet | None = None) -> None:
        """Store `status` at `key`, encrypted if `cipher` is given."""
        record = _prepend_checksum(
            key, cipher.encrypt(encode_status(status)) if cipher else encode_status(status)
        )
        self._database.run_operation(lambda cache: cache.set(key, record, expire=self.ttl_seconds))

    def delete(self, key: str) -> None:
        self._database.run_operation(lambda cache: cache.delete(key))

    def close(self) -> None:
        self._database.close()

    @translate_disk_errors()
    def evict_entries(self) -> None:
        """Delete expired values, then the oldest ones until the size limit is met."""
        self._database.run_operation(lambda cache: cache.cull())
        # A crash or a full disk can leave a value file that has no database row.
        for parent, _, names in os.walk(self._database.directory):
            for file in (Path(parent, name) for name in names if name.endswith(".val")):
                with suppress(FileNotFoundError):
                    if time.time() - file.stat().st_mtime > self.ttl_seconds:
                        file.unlink()
