"""A job panel in a real browser."""

import json
import re
import secrets

import pytest
from playwright.sync_api import expect

from testkit.browsers import open_page
from testkit.servers import FAULT_APP, run_server, wait_for

STALE_CLASS = re.compile(r"\bstale\b")


def start_job(page, name="echo", **request):
    """Enter `request` as JSON in the panel of the task `name`, and click its run button."""
    page.fill(f"#{name}-typed", json.dumps(request))
    page.click(f"#{name}-run")


def discard_network_errors(page):
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]


def test_panel_shows_progress_then_result_then_stale_state(page, fault_server, gate):
    page.goto(fault_server.url)
    expect(page.locator("#echo-run")).to_be_disabled()
    start_job(page, text="one", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("one")
    expect(page.locator("#echo-progress-text")).to_have_text("Echoing")
    expect(page.locator("#echo-run")).to_be_disabled()
    expect(page.locator("#echo-output")).to_have_class(re.compile("running"))

    gate.open()
    expect(page.locator("#echo-shown")).to_have_text("one")
    expect(page.locator("#echo-so-far")).to_be_empty()
    expect(page.locator("#echo-output")).to_have_class("result job-output")
    expect(page.locator("#echo-cancel")).to_be_hidden()

    page.fill("#echo-typed", '{"text": "two"}')
    expect(page.locator("#echo-output")).to_have_class(STALE_CLASS)
    page.fill("#echo-typed", json.dumps({**gate.request, "text": "one"}))
    expect(page.locator("#echo-output")).not_to_have_class(STALE_CLASS)


def test_cancel_keeps_last_result_and_enables_run_button(page, fault_server, gate):
    page.goto(fault_server.url)
    start_job(page, text="first")
    expect(page.locator("#echo-shown")).to_have_text("first")
    start_job(page, text="second", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("second")
    page.click("#echo-cancel")
    wait_for(fault_server.is_idle)
    expect(page.locator("#echo-shown")).to_have_text("first")
    expect(page.locator("#echo-error")).to_be_hidden()
    start_job(page, text="third")
    expect(page.locator("#echo-shown")).to_have_text("third")


def test_reload_restores_finished_and_running_jobs(page, fault_server, gate):
    page.goto(fault_server.url)
    start_job(page, text="finished")
    expect(page.locator("#echo-shown")).to_have_text("finished")
    start_job(page, text="running", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("running")

    page.reload()
    expect(page.locator("#echo-so-far")).to_have_text("running")
    expect(page.locator("#echo-shown")).to_have_text("finished")
    gate.open()
    expect(page.locator("#echo-shown")).to_have_text("running")

    page.reload()
    expect(page.locator("#echo-shown")).to_have_text("running")
    expect(page.locator("#echo-output")).to_have_class("result job-output")
    expect(page.locator("#echo-run")).to_be_enabled()


def test_job_survives_network_outage(page, fault_server, gate):
    page.goto(fault_server.url)
    start_job(page, text="patient", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("patient")
    page.context.set_offline(True)
    expect(page.locator("#echo-progress-text")).to_contain_text("No contact with the server")
    gate.open()
    wait_for(fault_server.is_idle)
    page.context.set_offline(False)
    expect(page.locator("#echo-shown")).to_have_text("patient")
    expect(page.locator("#echo-run")).to_be_enabled()
    discard_network_errors(page)


def test_cancel_during_outage_is_sent_after_reconnect(page, fault_server, gate):
    page.goto(fault_server.url)
    start_job(page, text="unwanted", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("unwanted")
    page.context.set_offline(True)
    page.click("#echo-cancel")
    expect(page.locator("#echo-run")).to_be_enabled()
    page.context.set_offline(False)
    wait_for(fault_server.is_idle)
    discard_network_errors(page)


def test_server_restart_shows_error_and_allows_rerun(page, gate):
    with run_server(FAULT_APP) as server:
        page.goto(server.url)
        start_job(page, text="interrupted", **gate.request)
        expect(page.locator("#echo-so-far")).to_have_text("interrupted")
        server.kill()
        server.start()
        expect(page.locator("#echo-error")).to_contain_text("restarted")
        gate.open()
        page.click("#echo-run")
        expect(page.locator("#echo-shown")).to_have_text("interrupted")
        expect(page.locator("#echo-error")).to_be_hidden()
    discard_network_errors(page)


def test_job_errors_show_readable_messages(page, fault_server):
    page.goto(fault_server.url)
    start_job(page, text="this", manner="refuse")
    expect(page.locator("#echo-error")).to_have_text("Choose something other than this.")
    start_job(page, manner="crash")
    expect(page.locator("#echo-error")).to_contain_text("stopped before it finished")
    expect(page.locator("#echo-run")).to_be_enabled()


def test_panels_run_concurrently_and_other_user_sees_only_queue_position(page, browser, fault_server, gate):
    page.goto(fault_server.url)
    start_job(page, "echo", text="mine", **gate.request)
    start_job(page, "private", text="mine too", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("mine")
    expect(page.locator("#private-so-far")).to_have_text("mine too")
    with open_page(browser) as other_page:
        other_page.goto(fault_server.url)
        start_job(other_page, text="theirs", **gate.request)
        expect(other_page.locator("#echo-progress-text")).to_contain_text("number 1 in the queue")
        expect(other_page.locator("#echo-so-far")).to_be_empty()
        gate.open()
        expect(other_page.locator("#echo-shown")).to_have_text("theirs")
    expect(page.locator("#echo-shown")).to_have_text("mine")
    expect(page.locator("#private-shown")).to_have_text("mine too")


def test_page_stays_responsive_with_twelve_jobs(page, fault_server, gate):
    page.goto(fault_server.url)
    page.fill("#many", json.dumps({**gate.request, "text": "crowded"}))
    expect(page.get_by_text("Waiting for your other jobs")).to_have_count(6)
    page.fill("#echo-typed", "{}")
    expect(page.locator("#echo-run")).to_be_enabled()
    gate.open()
    expect(page.locator("#crowd [id$=-shown]")).to_have_text(["crowded"] * 12)


def test_auto_panel_runs_on_mount_and_on_request_change(page, fault_server):
    job_requests = []
    page.on(
        "request",
        lambda request: job_requests.append(request) if "-job-order" in (request.post_data or "") else None,
    )
    page.goto(fault_server.url)
    page.fill("#echo-typed", "{}")
    expect(page.locator("#echo-run")).to_be_enabled()
    assert job_requests == []

    page.click("#open")
    expect(page.locator("#auto-shown")).to_have_text("unasked")
    page.fill("#auto-typed", '{"text": "changed"}')
    expect(page.locator("#auto-run")).to_be_hidden()
    expect(page.locator("#auto-shown")).to_have_text("changed")

    page.reload()
    page.click("#open")
    expect(page.locator("#auto-shown")).to_have_text("changed")


def test_superseded_job_is_cancelled_and_partial_result_cleared(page, fault_server, gate):
    page.goto(fault_server.url)
    page.click("#open")
    page.fill("#auto-typed", json.dumps({**gate.request, "text": "slow"}))
    expect(page.locator("#auto-so-far")).to_have_text("slow")
    start_job(page, text="by hand", **gate.request)
    expect(page.locator("#echo-so-far")).to_have_text("by hand")

    page.fill("#auto-typed", '{"text": "quick"}')
    page.fill("#echo-typed", '{"text": "not asked for"}')
    expect(page.locator("#auto-shown")).to_have_text("quick")
    expect(page.locator("#echo-error")).to_contain_text("settings changed")
    expect(page.locator("[id$=-so-far]:not(:empty)")).to_have_count(0)
    wait_for(fault_server.is_idle)  # before gate.open()
    expect(page.locator("#echo-shown")).to_be_empty()


def test_failure_marks_result_stale_until_request_is_reverted(page, fault_server):
    page.goto(fault_server.url)
    page.click("#open")
    expect(page.locator("#auto-shown")).to_have_text("unasked")
    page.fill("#auto-typed", '{"text": "this", "manner": "refuse"}')
    expect(page.locator("#auto-error")).to_have_text("Choose something other than this.")
    expect(page.locator("#auto-output")).to_have_class(STALE_CLASS)
    expect(page.locator("#auto-run")).to_be_visible()

    page.fill("#auto-typed", '{"text": "unasked"}')
    expect(page.locator("#auto-error")).to_be_hidden()
    expect(page.locator("#auto-output")).not_to_have_class(STALE_CLASS)


def test_private_data_is_not_stored_by_browser_or_server(page, fault_server, gate):
    secret = secrets.token_hex(16)
    page.goto(fault_server.url)
    start_job(page, "private", text=secret, **gate.request)
    expect(page.locator("#private-so-far")).to_have_text(secret)
    gate.open()
    expect(page.locator("#private-shown")).to_have_text(secret)
    assert secret not in page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")
    wait_for(lambda: not fault_server.find_files_containing(secret))


@pytest.mark.parametrize("image_format", ["svg", "png"])
def test_charts_download_under_content_security_policy(page, fault_server, image_format):
    page.goto(fault_server.url)
    page.click("#open")
    page.wait_for_selector(".js-plotly-plot .trace")
    with page.expect_download() as download:
        page.evaluate(
            "format => Plotly.downloadImage(document.querySelector('.js-plotly-plot'), {format})",
            image_format,
        )
    assert image_format.encode() in download.value.path().read_bytes()[:5].lower()


def test_charts_disable_send_to_plotly_cloud(page, server):
    page.goto(server.url)
    page.wait_for_selector(".js-plotly-plot .trace")
    cloud_flags = page.eval_on_selector_all(
        ".js-plotly-plot", "plots => plots.map(p => p._context.showSendToCloud)"
    )
    assert set(cloud_flags) == {False}
