"""The server's settings, read from environment variables. docs/settings.md lists them."""

import os
import re
import sys
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

import platformdirs
from pydantic import Field, RedisDsn, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

ENV_PREFIX = "HIVDASH_"
DEFAULT_PORT = 8050
# Kubernetes describes every Service in variables named after it, so one called hivdash or hivdash-redis
# sets some with our prefix. They are not hivdash settings.
_SERVICE_NAME = re.compile(
    r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$"
)
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://")
# Celery and redis-py both read these from a URL's query. Given no `ssl_` option, Celery accepts any certificate.
_TLS_VERIFICATION = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_TLS_FILE_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def _is_service_variable(name: str, value: str) -> bool:
    """Return whether the environment variable `name` with `value` describes a Kubernetes Service."""
    return bool(_SERVICE_NAME.search(name) or (name.endswith("_PORT") and _SERVICE_ADDRESS.match(value)))


def _compute_default_slots() -> int:
    """Return the CPU count minus one for the web server, and at least 2, so that one long job blocks no other."""
    return max(2, (os.process_cpu_count() or 1) - 1)


class Config(BaseSettings):
    """The validated server settings. Each field is read from the variable that `get_variable_name` returns."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_ignore_empty=True,
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    host: str = "127.0.0.1"
    port: int = Field(default=DEFAULT_PORT, ge=1, le=65535)
    url_prefix: str = Field(default="/", pattern=r"^[A-Za-z0-9_/-]*$")
    password: SecretStr | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("hivdash", appauthor=False))
    cache_megabytes: int = Field(default=500, ge=50)
    cache_days: float = Field(default=30, gt=0)

    job_slots: int = Field(default_factory=_compute_default_slots, ge=1)
    queue_length: int = Field(default=20, ge=1, le=1000)
    job_seconds: float = Field(default=600, gt=0)
    job_grace_seconds: float = Field(default=60, gt=0)
    start_method: Literal["forkserver", "spawn"] = "forkserver" if sys.platform == "linux" else "spawn"
    redis_url: RedisDsn | None = None

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_port(cls, port: Any) -> Any:
        return DEFAULT_PORT if _is_service_variable(get_variable_name("port"), str(port)) else port

    @field_validator("url_prefix")
    @classmethod
    def _normalize_url_prefix(cls, prefix: str) -> str:
        return "/" + "".join(f"{part}/" for part in prefix.split("/") if part)

    @field_validator("cache_dir")
    @classmethod
    def _resolve_cache_directory(cls, directory: Path) -> Path:
        return directory.expanduser().absolute()

    @field_validator("redis_url")
    @classmethod
    def _require_tls_verification(cls, url: RedisDsn | None) -> RedisDsn | None:
        """Add certificate and host name verification to a `rediss://` URL. Reject options that disable it."""
        if url is None:
            return None
        parts = urlsplit(str(url))
        options = parse_qsl(parts.query)
        for name, value in options:
            if name.startswith("ssl") and url.scheme != "rediss":
                raise ValueError(f"{name} requires the rediss:// scheme")
            if name in _TLS_VERIFICATION and value.lower().removeprefix("cert_") != _TLS_VERIFICATION[name]:
                raise ValueError(
                    f"{name} must be {_TLS_VERIFICATION[name]}. "
                    "To trust a private certificate authority, set ssl_ca_certs to its PEM file"
                )
            if name in _TLS_FILE_OPTIONS and not os.access(value, os.R_OK):
                raise ValueError(f"{name} must be the path of a readable file")
        if url.scheme != "rediss":
            return url
        return RedisDsn(parts._replace(query=urlencode(dict(options) | _TLS_VERIFICATION)).geturl())


def get_variable_name(field: str) -> str:
    """Return the name of the environment variable that sets `field`."""
    return ENV_PREFIX + field.upper()


def load_config(**overrides: Any) -> Config:
    """Return the settings with `overrides` applied, or raise `SystemExit` naming each invalid variable.

    An unknown variable is rejected too: a misspelt password variable would otherwise disable authentication.
    """
    known_names = {get_variable_name(field) for field in Config.model_fields}
    problems = [
        f"{name}: there is no such setting"
        for name, value in os.environ.items()
        if name.startswith(ENV_PREFIX)
        and name.upper() not in known_names
        and not _is_service_variable(name, value)
    ]
    try:
        config = Config(**overrides)
    except ValidationError as error:
        for problem in error.errors():
            field = str(problem["loc"][0])
            problems.append(
                f"{f'--{field}' if field in overrides else get_variable_name(field)}: {problem['msg']}"
            )
    if problems:
        raise SystemExit("\n  ".join(["hivdash cannot start with these settings:", *problems]))
    return config
