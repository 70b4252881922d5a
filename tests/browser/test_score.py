"""The live score when the server is slow, unreachable or failing."""

import re

from playwright.sync_api import expect

SCORE_ROUTE = re.compile("/api/score")


def test_score_error_is_not_cached_and_can_be_retried(app):
    def fail_next_request():
        app.page.route(SCORE_ROUTE, lambda route: route.fulfill(status=500, body="It went wrong."), times=1)

    fail_next_request()
    app.get_handle(28).press("ArrowRight")
    expect(app.score_status).to_contain_text("It went wrong.")
    app.get_handle(29).press("ArrowLeft")
    expect(app.score_status).to_contain_text("Buzon")
    app.get_handle(28).press("ArrowRight")
    app.expect_days(0, 2, 4, 9, 14, 29)
    expect(app.score_status).to_contain_text("Buzon")

    fail_next_request()
    app.get_handle(29).press("ArrowRight")
    app.click_button("Try again")
    expect(app.score_status).to_contain_text("Buzon")
    app.page.problems[:] = [problem for problem in app.page.problems if "500" not in problem]


def test_pending_score_is_polled_and_stays_busy_until_complete(app):
    pending_routes = []
    app.page.route(SCORE_ROUTE, lambda route: pending_routes.append(route))

    def wait_for_route():
        while not pending_routes:
            app.page.wait_for_timeout(20)
        return pending_routes.pop()

    app.get_handle(28).press("ArrowRight")
    wait_for_route().fulfill(json={"pending": True})
    retry_route = wait_for_route()
    assert retry_route.request.url.endswith("?slow")
    expect(app.score_status).to_contain_text("before this change")
    retry_route.fulfill(json={"pending": True, "value": "1.23 bits", "note": "", "sentence": "Comparing"})
    expect(app.score_status).to_contain_text("1.23 bits")
    expect(app.score_status).to_have_attribute("aria-busy", "true")
    while app.score_status.get_attribute("aria-busy") == "true":
        if pending_routes:
            pending_routes.pop().continue_()
        app.page.wait_for_timeout(20)
    app.expect_days(0, 2, 4, 9, 14, 29)
    expect(app.score_status).to_contain_text("Buzon")
