"""The dashboard as docs/deployment.md deploys it: the systemd unit's command behind the nginx block."""

import base64
import re

import pytest
import requests
from playwright.sync_api import expect

from hivdash.design.schema import Design
from testkit.browsers import open_page
from testkit.client import Client
from testkit.dashboard import Dashboard
from testkit.servers import (
    ROOT,
    ManagedProcess,
    find_free_port,
    is_listening,
    run_process,
    run_server,
    wait_for,
)

MAX_HEADER_BYTES = 1024  # A quarter of nginx's default proxy_buffer_size.
PASSWORD = "sésame ouvre-toi"
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; {block} }}
}}
"""


def search_manual(pattern):
    """Return group 1 of `pattern` in docs/deployment.md."""
    return re.search(pattern, (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8"))[1]


@pytest.fixture(scope="module")
def deployment(program):
    """The server behind nginx. Only the ports and the installation and cache directories differ from the manual."""
    block = search_manual(r"(?s)```nginx\n(.*?)```")
    command = search_manual(r"ExecStart=\S*/(gunicorn .*)").replace(":8050", ":$PORT")
    prefix = search_manual(r"Environment=.*HIVDASH_URL_PREFIX=(\S+)")
    executable, port = program("nginx"), find_free_port()

    def create_proxy(directory):
        proxy = ManagedProcess(f"{executable} -p {directory} -c nginx.conf -e stderr", directory)
        config = NGINX_CONFIG.format(port=port, block=block.replace(":8050", f":{server.port}"))
        (proxy.directory / "nginx.conf").write_text(config)
        return proxy

    with (
        run_server(command=command, HIVDASH_URL_PREFIX=prefix, HIVDASH_PASSWORD=PASSWORD) as server,
        run_process(create_proxy) as server.proxy,
    ):
        server.proxy.wait_until(lambda: is_listening(port))
        server.public_url = f"http://127.0.0.1:{port}{prefix}"
        yield server


@pytest.fixture
def authenticated_page(browser):
    with open_page(browser, http_credentials={"username": "lab", "password": PASSWORD}) as page:
        yield page
        assert page.problems == []


@pytest.mark.parametrize("auth", [None, ("lab", "wrong"), ("lab", "")])
def test_password_is_required_for_every_route_except_health(deployment, auth):
    def get_status_code(method, path):
        return requests.request(method, deployment.public_url + path, auth=auth, timeout=60).status_code

    assert get_status_code("GET", "health") == 200
    for path in ("", "_dash-layout", "_dash-dependencies", "assets/all.js", "other/health"):
        assert get_status_code("GET", path) == 401
    assert (
        get_status_code("POST", "_dash-update-component")
        == get_status_code("DELETE", f"jobs/{'0' * 32}")
        == 401
    )


@pytest.mark.parametrize("path", ["", "health", "_dash-layout", "assets/all.js"])
def test_response_headers_are_far_below_the_proxy_buffer_size(deployment, path):
    response = requests.get(deployment.public_url + path, auth=(b"lab", PASSWORD.encode()), timeout=60)
    assert response.status_code == 200
    assert sum(len(f"{name}: {value}\r\n") for name, value in response.headers.items()) < MAX_HEADER_BYTES


def test_large_upload_is_not_buffered_to_disk(deployment):
    content = b"id,day,copies\na,0,1\n".ljust(5 * 10**6, b"\n")
    request = {"files": [{"name": "large.csv", "content": base64.b64encode(content).decode()}]}
    assert Client(deployment.public_url, PASSWORD).run_job("pilot-read", request)["value"]["names"] == [
        "large.csv"
    ]
    assert "temporary file" not in deployment.proxy.read_log()


def test_edit_search_and_download_work_behind_proxy(deployment, authenticated_page):
    design = Design(days=(0, 7), rules={"last_day": 10}, search={"most": 2, "generations": 3})
    app = Dashboard.from_design(authenticated_page, deployment.public_url.rstrip("/"), design)
    app.enter_text("Sample days", "0, 1")
    app.expect_days(0, 1)
    app.run_search()
    assert re.search(r"job optimise \w+ done", deployment.read_log())
    assert app.save_design().days == (0, 1)


def test_job_can_be_cancelled_behind_proxy(deployment, authenticated_page):
    design = Design(search={"generations": 1000})
    app = Dashboard.from_design(authenticated_page, deployment.public_url, design)
    app.click_button("Find better days")
    wait_for(lambda: deployment.get_health()["running"])
    app.click_button("Cancel")
    expect(app.page.get_by_role("button", name="Find better days")).to_be_enabled()
    wait_for(lambda: re.search(r"job optimise \w+ cancelled", deployment.read_log()))


def test_browser_blocks_inline_script(deployment, authenticated_page):
    page = Dashboard(authenticated_page, deployment.public_url).page
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("""() => document.body.append(
            Object.assign(document.createElement("script"), { textContent: "window.inlineScriptRan = true" })
        )""")
    assert page.evaluate("window.inlineScriptRan") is None
    page.problems.pop()
