"""Days before the first dose, on the timeline and among the rules."""

import re

from playwright.sync_api import expect

from hivdash.design.schema import Design
from testkit.dashboard import Dashboard


def test_negative_day_can_be_clicked_dragged_stepped_and_typed(page, server):
    app = Dashboard.from_design(page, server.url, Design(days=(0, 7)))
    page.mouse.click(app.get_tick_x(-14), app.get_centre(page.locator("#overlay"))[1])
    app.expect_days(-14, 0, 7)
    app.drag_element(app.get_handle(-14), app.get_tick_x(-3))
    app.expect_days(-3, 0, 7)
    app.get_handle(-3).press("PageDown")
    expect(app.get_handle(-10)).to_have_attribute(
        "title", re.compile(r"Day -10, a Friday\. Without it you lose")
    )
    app.get_handle(7).press("Home")
    app.expect_days(-14, -10, 0)

    app.enter_text("Sample days", "−60, 0, 3")
    app.expect_days(-60, 0, 3)
    expect(app.get_handle(-60)).to_have_attribute("title", re.compile(r"is before the first day \(-14\)"))
    assert abs(app.get_centre(app.get_handle(-60))[0] - app.get_tick_x(-60)) < 2


def test_first_day_rule_closes_earlier_days_and_constrains_search(page, server):
    search = {"criterion": "participants", "generations": 3}
    design = Design(days=(-14, 0, 3), rules={"last_day": 3, "excluded": (1, 2)}, search=search)
    app = Dashboard.from_design(page, server.url, design)
    app.expand_section("Change the rules")
    app.enter_text("First day", -7)
    expect(app.view.get_by_text("Day -14 is before the first day (-7).")).to_be_visible()
    expect(page.locator(".closed > div")).to_have_count(7 + 2 + 1)  # too early, excluded, and too late
    expect(page.locator("#strip .annotation")).to_contain_text("day -7")

    app.run_search("days -7, 0, 3 needs")
    expect(page.locator(".ghost")).to_have_text(["-7", "0", "3"])
    app.click_button("Use these days")
    app.expect_days(-7, 0, 3)
