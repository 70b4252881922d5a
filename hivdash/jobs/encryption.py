"""The keys that encrypt participants' data wherever it could be written to disk."""

import base64
import hashlib
from dataclasses import dataclass, field

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

JOB_ID_PATTERN = r"^[0-9a-f]{32}$"
_KEY_BYTES = 32


def _derive_cipher(secret: bytes) -> Fernet:
    """Return a cipher whose key is derived from `secret` with HKDF-SHA256."""
    key = HKDF(SHA256(), _KEY_BYTES, salt=None, info=b"hivdash job").derive(secret)
    return Fernet(base64.urlsafe_b64encode(key))


@dataclass(frozen=True)
class Job:
    """A job's credentials, which the browser holds. The server stores neither field.

    The browser generates `id` at random, and knowing it authorizes access to the job. It appears in URLs, which a
    proxy may log, so the key also depends on `browser_secret`, which is sent in a cookie.
    """

    id: str = field(repr=False)
    browser_secret: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        """The digest of `id`, which identifies the job in the cache and the log."""
        return hashlib.sha256(self.id.encode()).hexdigest()

    @property
    def cipher(self) -> Fernet:
        return _derive_cipher(f"{self.id} {self.browser_secret}".encode())


class Handshake:
    """One side of an X25519 key exchange over a channel that may be recorded. The peers swap `public_key`."""

    def __init__(self) -> None:
        self._private_key = X25519PrivateKey.generate()
        self.public_key = self._private_key.public_key().public_bytes_raw()

    def derive_cipher(self, peer_public_key: bytes) -> Fernet:
        """Return the cipher shared with the owner of `peer_public_key`."""
        return _derive_cipher(self._private_key.exchange(X25519PublicKey.from_public_bytes(peer_public_key)))
