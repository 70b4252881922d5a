"""The live sample size, which is displayed beside the live score."""

import re

import pytest
from playwright.sync_api import expect

import hivdash
from hivdash.design.schema import Design
from testkit.dashboard import Dashboard

SIZE_ROUTE = re.compile("/api/size")
DEFAULT_DAYS = Design().days


def format_required_size(days, **plan):
    return f"{hivdash.detection(days, **plan).participants_per_arm} per arm"


def test_sample_size_updates_during_drag(app):
    app.expect_size(format_required_size(DEFAULT_DAYS), "for 80% power")
    app.drag_element(app.get_handle(2), app.get_tick_x(-14), release=False)
    app.expect_size(format_required_size([-14, 0, 4, 9, 14, 28]))
    expect(app.page.locator(".header-days")).to_have_text("Days 0, 2, 4, 9, 14, 28")
    app.page.keyboard.press("Escape")
    app.expect_size(format_required_size(DEFAULT_DAYS))


def test_pending_sample_size_is_marked_and_does_not_block_score(app):
    app.expect_size(format_required_size(DEFAULT_DAYS))
    pending_routes = []
    app.page.route(SIZE_ROUTE, lambda route: pending_routes.append(route), times=1)
    app.enter_text("Sample days", "0, 7")
    app.expect_days(0, 7)
    expect(app.score_status).to_contain_text(f"{hivdash.ekld([0, 7]).bits:.2f} bits")
    expect(app.size_status).to_contain_text(f"{format_required_size(DEFAULT_DAYS)}before this change")
    expect(app.size_status).to_have_attribute("aria-busy", "true")
    app.enter_text("Sample days", "0, 3")
    app.expect_days(0, 3)
    pending_routes.pop().continue_()
    app.expect_size(format_required_size([0, 3]))


@pytest.mark.parametrize("viewport", [(390, 844), (1366, 768)], ids=str)
def test_fixed_size_shows_power_on_every_screen_and_can_be_released(page, server, viewport):
    page.set_viewport_size({"width": viewport[0], "height": viewport[1]})
    app = Dashboard.from_design(page, server.url, Design(participants_per_arm=30))
    for screen in ("Schedule", "Assumptions"):
        app.open_view(screen)
        app.expect_size(f"{hivdash.power(DEFAULT_DAYS, 30).power:.0%} power", "fixed at 30 per arm")
        expect(app.size_status).to_be_in_viewport(ratio=1)
    app.click_button("Release")
    app.expect_size(format_required_size(DEFAULT_DAYS))
    expect(page.get_by_role("button", name="Release")).to_have_count(0)
