"""Headers, static files, limits and error handling, on the app of test tasks."""

import base64
import copy
import gzip
import json
import random
import re
import secrets
import stat

import pytest
import requests

from hivdash.web.server.security import MAX_REQUEST_BYTES
from testkit.client import build_job_body, build_property

CALLBACK_PATH = "_dash-update-component"
INVALID_VALUES = [
    None,
    True,
    -1,
    10**400,
    1e308,
    float("nan"),
    "",
    "{",
    "a.b",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"id": {}},
]


def build_input_body(text):
    """Return the callback request that entering `text` in the echo input sends."""
    return {
        "output": "echo-request.data",
        "outputs": {"id": "echo-request", "property": "data"},
        "inputs": [build_property("echo-typed", "value", text)],
        "changedPropIds": ["echo-typed.value"],
    }


def post_text(client, text, **headers):
    return client.send_request(
        "POST", CALLBACK_PATH, data=text, headers={"Content-Type": "application/json", **headers}
    )


def mutate_document(document, rng):
    """Return a copy of `document` in which one node, chosen by `rng`, is removed or replaced by an invalid value."""
    document = node = copy.deepcopy(document)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.75):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(INVALID_VALUES)
    return document


def test_page_has_security_headers_and_no_debugger(client):
    response = client.send_request("GET", "")
    assert "script-src 'self'" in response.headers["Content-Security-Policy"].split("; ")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["X-Frame-Options"] == "DENY"
    assert response.headers["Referrer-Policy"] == "no-referrer"
    assert '"ui":false' in response.text
    assert not re.search(r'(src|href)="(https?:)?//', response.text)


def test_clientside_callbacks_are_served_as_a_file_and_none_is_inline(client):
    index_html = re.sub(r"(?s)<!--.*?-->", "", client.send_request("GET", "").text)
    inline_tags = [tag for tag in re.findall(r"<script[^>]*>", index_html) if " src=" not in tag]
    assert inline_tags == ['<script id="_dash-config" type="application/json">']

    script = client.send_request("GET", re.search(r'src="/(assets/dash-startup[^"]+)"', index_html)[1]).text
    functions = [
        callback["clientside_function"]
        for callback in client.send_request("GET", "_dash-dependencies").json()
    ]
    names = {
        function["function_name"]
        for function in functions
        if function and function["namespace"] == "_dashprivate_clientside_funcs"
    }
    assert names
    assert {name: script.count(name) for name in names} == dict.fromkeys(names, 1)


def test_cache_directory_is_private(fault_server):
    assert stat.S_IMODE(fault_server.cache_dir.stat().st_mode) == 0o700


def test_scripts_are_compressed_and_cached_for_a_year(client):
    urls = re.findall(r'src="/([^"]+)"', client.send_request("GET", "").text)
    assert any("plotly" in url for url in urls)
    assert any("assets/all.js" in url for url in urls)
    for url in urls:
        response = client.send_request("GET", url)
        assert response.headers["Content-Encoding"] == "gzip"
        assert response.headers["Cache-Control"] == "max-age=31536000"
        assert (
            response.content
            == client.send_request("GET", url, headers={"Accept-Encoding": "identity"}).content
        )


def test_unversioned_script_is_revalidated_by_etag(client):
    url = "_dash-component-suites/dash/dcc/async-graph.js"
    revalidation = client.send_request(
        "GET", url, headers={"If-None-Match": client.send_request("GET", url).headers["ETag"]}
    )
    assert (revalidation.status_code, revalidation.headers["Cache-Control"]) == (304, "no-cache")


def test_callback_responses_are_compressed_and_never_cached(client):
    response = client.post_callback(build_input_body(json.dumps("x" * 5000)))
    assert "Content-Encoding" in response.headers
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    "path",
    ["assets/absent.js", "_dash-component-suites/absent/a.js", "_dash-component-suites/dash/absent.js"],
)
def test_missing_file_returns_404(client, path):
    assert client.send_request("GET", path).status_code == 404


def test_size_limit_accepts_five_megabyte_upload_and_rejects_oversized_request(client, fault_server):
    upload = base64.b64encode(secrets.token_bytes(5 * 2**20)).decode()
    assert client.post_callback(build_input_body(json.dumps(upload))).status_code == 200
    assert client.post_callback(build_input_body("x" * MAX_REQUEST_BYTES)).status_code == 413
    assert fault_server.find_files_containing(upload[:50]) == []


def test_compressed_request_is_rejected(client):
    compressed_body = gzip.compress(json.dumps(build_input_body(" " * 2 * MAX_REQUEST_BYTES + "1")).encode())
    assert post_text(client, compressed_body, **{"Content-Encoding": "gzip"}).status_code == 415


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        "null",
        b"\xff\xfe\x00",
        pytest.param("[" * 100_000, id="deep"),
        '{"output": "absent.data"}',
        '{"output": "echo-request.data"}',
        json.dumps(build_input_body(5)),
        json.dumps(build_input_body("1") | {"changedPropIds": ["other.value"]}),
        json.dumps(build_input_body("1") | {"streamDownlink": 1}),
        json.dumps(build_job_body("echo", {"job": "../escape", "request": {}})),
        json.dumps(build_job_body("echo", None)),
    ],
)
def test_malformed_callback_is_rejected(client, text):
    assert 400 <= post_text(client, text).status_code < 500


def test_mutated_request_never_returns_500(client):
    rng = random.Random(0)
    job_body = build_job_body("echo", {"job": "0" * 32, "request": {"seconds": -1}})
    statuses = set()
    for body in [build_input_body("1"), job_body] * 200:
        job_body["inputs"][0]["value"]["job"] = f"{rng.getrandbits(128):032x}"
        mutated_body = json.dumps(mutate_document(body, rng))
        statuses.add(status := post_text(client, mutated_body).status_code)
        assert status < 500, mutated_body
    assert {200, 400} <= statuses


@pytest.mark.parametrize("handle", ["x", "x~y", "é~é"])
def test_invalid_job_handle_returns_no_data(client, handle):
    assert client.post_callback(build_job_body("echo", None), cacheKey=handle, job=handle).status_code in (
        204,
        400,
    )


@pytest.mark.parametrize("number", ["NaN", "Infinity", "1e999", "1" + "0" * 400])
def test_non_finite_number_in_job_request_is_rejected_with_message(client, number):
    job_id = secrets.token_hex(16)
    body = json.dumps(build_job_body("echo", {"job": job_id, "request": {"seconds": "?"}})).replace(
        '"?"', number
    )
    assert post_text(client, body).status_code == 200
    assert "seconds" in client.start_job("echo", None, job_id).get_status()["message"]


def test_callback_exception_returns_500_without_logging_request_data(client, fault_server):
    secret = secrets.token_hex(16)
    failing_body = {
        "output": "bug.children",
        "outputs": {"id": "bug", "property": "children"},
        "inputs": [build_property("bug", "title", secret)],
    }
    response = client.post_callback(failing_body)
    assert (response.status_code, "Traceback" in response.text) == (500, False)
    client.post_callback(build_input_body([secret]))
    client.post_callback(build_input_body("1") | {"outputs": {"id": secret, "property": "data"}})
    client.post_callback({"output": secret})
    assert "raise KeyError(title)" in fault_server.read_log()
    assert secret not in fault_server.read_log()


def test_health_reports_job_counts(fault_server):
    response = requests.get(f"{fault_server.url}health", timeout=60)
    assert (response.status_code, response.json()) == (200, {"status": "ok", "running": 0, "waiting": 0})
