"""Loading and validation of the server's settings."""

import os
import re

import pytest

from hivdash.core.config import Config, get_variable_name, load_config
from testkit.servers import ROOT


@pytest.fixture(autouse=True)
def empty_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HIVDASH_")]:
        monkeypatch.delenv(name)


def test_host_defaults_to_loopback():
    assert load_config().host == "127.0.0.1"


def test_override_takes_precedence_over_environment(monkeypatch):
    monkeypatch.setenv("HIVDASH_PORT", "9000")
    assert load_config().port == 9000
    assert load_config(port=9001).port == 9001


@pytest.mark.parametrize("prefix", ["lab/hiv", "/lab/hiv", "/lab//hiv/"])
def test_url_prefix_is_normalized(monkeypatch, prefix):
    monkeypatch.setenv("HIVDASH_URL_PREFIX", prefix)
    assert load_config().url_prefix == "/lab/hiv/"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HIVDASH_PORT", "70000"),
        ("HIVDASH_REDIS_PORT", "6379"),
        ("HIVDASH_JOB_SLOTS", "0"),
        ("HIVDASH_JOB_SECONDS", "nan"),
        ("HIVDASH_URL_PREFIX", "/<job>/"),
        ("HIVDASH_START_METHOD", "fork"),
        ("HIVDASH_REDIS_URL", "http://:sesame@localhost"),
        ("HIVDASH_REDIS_URL", "rediss://:sesame@localhost?ssl_cert_reqs=none"),
        ("HIVDASH_REDIS_URL", "rediss://:sesame@localhost?ssl_cert_reqs=CERT_OPTIONAL"),
        ("HIVDASH_REDIS_URL", "rediss://:sesame@localhost?ssl_check_hostname=false"),
        ("HIVDASH_REDIS_URL", "rediss://:sesame@localhost?ssl_ca_certs=absent.pem"),
        ("HIVDASH_REDIS_URL", "redis://:sesame@localhost?ssl_cert_reqs=required"),
        ("HIVDASH_PASWORD", "sesame"),
    ],
)
def test_invalid_variable_exits_with_its_name_but_not_its_value(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=name) as exc_info:
        load_config()
    assert "sesame" not in str(exc_info.value)


@pytest.mark.parametrize("query", ["", "?ssl_cert_reqs=CERT_REQUIRED", "?ssl_cert_reqs="])
def test_tls_redis_url_requires_verification_and_keeps_credentials(monkeypatch, query):
    url = "rediss://lab:a%2Fb%40c@localhost:6380/2"
    monkeypatch.setenv("HIVDASH_REDIS_URL", url + query)
    assert str(load_config().redis_url) == f"{url}?ssl_cert_reqs=required&ssl_check_hostname=true"


@pytest.mark.parametrize("service", ["HIVDASH", "HIVDASH_REDIS"])
def test_kubernetes_service_variables_are_ignored(monkeypatch, service):
    variables = {
        "SERVICE_HOST": "10.0.0.11",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": "tcp://10.0.0.11:80",
        "PORT_80_TCP": "tcp://10.0.0.11:80",
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "10.0.0.11",
    }
    default_config = load_config()
    for name, value in variables.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert load_config() == default_config
    assert load_config(port=9001).port == 9001


def test_docs_list_every_setting():
    documented_names = re.findall(
        r"^\| `(HIVDASH_\w+)`", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE
    )
    assert documented_names == [get_variable_name(field) for field in Config.model_fields]
