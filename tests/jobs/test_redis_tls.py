"""`rediss://` against a real Redis on loopback, whose certificate is self-signed."""

import secrets
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from hivdash.core.config import Config
from hivdash.jobs import messages
from hivdash.jobs.celery_runner import CELERY_TASK_NAME, _create_clients
from testkit.client import Client
from testkit.servers import (
    FAULT_APP,
    ManagedProcess,
    find_free_port,
    run_celery_worker,
    run_process,
    run_redis,
    run_server,
    wait_for,
)

LOOPBACK_NAME = x509.IPAddress(ip_address("127.0.0.1"))
OTHER_NAME = x509.DNSName("other.invalid")


def write_certificate(directory, alternative_name):
    """Write a self-signed certificate for `alternative_name`. Return its path and its key's path."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=hivdash test")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([alternative_name]), critical=False)
        .sign(key, hashes.SHA256())
    )
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return certificate_path, key_path


@contextmanager
def serve_tls_redis(executable, directory, alternative_name):
    """Run the Redis `executable` with a certificate for `alternative_name`, written to `directory`.

    The TLS port is for the code under test. The plain port is for reading Redis's statistics.
    """
    certificate_path, key_path = write_certificate(directory, alternative_name)
    port, password = find_free_port(), secrets.token_hex(8)
    options = (
        f"--tls-port {port} --tls-cert-file {certificate_path} --tls-key-file {key_path} "
        f"--tls-auth-clients no --requirepass {password}"
    )
    with run_redis(executable, options) as redis, Redis.from_url(redis.url, password=password) as admin:
        admin.config_resetstat()
        url = f"rediss://:{password}@127.0.0.1:{port}/0"
        yield SimpleNamespace(
            url=url,
            trusting_url=f"{url}?ssl_ca_certs={certificate_path}",
            get_received_commands=lambda: set(admin.info("commandstats")) - {"cmdstat_config|resetstat"},
        )


@pytest.mark.parametrize(
    ("alternative_name", "is_trusted", "reason"),
    [(LOOPBACK_NAME, False, "self-signed certificate"), (OTHER_NAME, True, "IP address mismatch")],
    ids=["untrusted", "other host"],
)
def test_clients_send_no_password_when_certificate_is_invalid(
    program, tmp_path, alternative_name, is_trusted, reason
):
    with serve_tls_redis(program("redis-server"), tmp_path, alternative_name) as redis:
        celery, client = _create_clients(Config(redis_url=redis.trusting_url if is_trusted else redis.url))
        celery.conf.broker_transport_options["max_retries"] = 0
        with pytest.raises(OperationalError, match=reason):
            celery.send_task(CELERY_TASK_NAME, ["ticket"])
        with pytest.raises(RedisError, match=reason):
            client.ping()
        assert redis.get_received_commands() == set()


def test_worker_and_server_reject_untrusted_certificate(program, tmp_path):
    with serve_tls_redis(program("redis-server"), tmp_path, LOOPBACK_NAME) as redis:
        env = {"HIVDASH_REDIS_URL": redis.url}
        with (
            run_process(
                lambda directory: ManagedProcess("celery --app worker worker", directory, FAULT_APP, env)
            ) as worker,
            run_server(FAULT_APP, **env) as server,
        ):
            worker.wait_until(lambda: "certificate verify failed" in worker.read_log())
            assert server.get_health() == {"status": messages.NO_REDIS}
            assert Client(server.url).run_job("echo", {})["message"] == messages.NO_REDIS
            assert "certificate verify failed" in server.read_log()
        assert redis.get_received_commands() == set()


def test_job_runs_with_trusted_certificate(program, tmp_path):
    with (
        serve_tls_redis(program("redis-server"), tmp_path, LOOPBACK_NAME) as redis,
        run_celery_worker("worker", FAULT_APP, HIVDASH_REDIS_URL=redis.trusting_url),
        run_server(FAULT_APP, HIVDASH_REDIS_URL=redis.trusting_url) as server,
    ):
        wait_for(server.is_idle)
        assert Client(server.url).run_job("echo", {"text": "verified"})["value"]["text"] == "verified"
        assert "cmdstat_brpop" in redis.get_received_commands()
