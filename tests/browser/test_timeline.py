"""The timeline: its handles, charts and live score."""

import re

import pytest
from playwright.sync_api import expect

from hivdash import ekld, sample_value
from testkit.browsers import open_page
from testkit.dashboard import Dashboard
from testkit.servers import wait_for

DEFAULT_DAYS = (0, 2, 4, 9, 14, 28)


def format_score(days, assay="ddpcr"):
    return f"{ekld(days, assay).bits:.2f} bits"


def test_first_screen_shows_trajectories_schedule_and_score(app):
    app.expect_days(*DEFAULT_DAYS)
    expect(app.page.get_by_role("status").first).to_contain_text(format_score(DEFAULT_DAYS))
    expect(app.score_status).to_contain_text("responding participant")
    expect(app.page.locator("#trajectories .legendtext")).to_have_count(11)
    expect(app.page.locator("#strip .annotation")).to_be_visible()
    for locator in (app.score_status, app.page.locator("#timeline"), app.view.locator("figcaption")):
        expect(locator).to_be_in_viewport(ratio=1)
    expect(app.view.get_by_text("a reconstruction")).to_be_visible()


@pytest.mark.parametrize("width", [390, 1366])
def test_timeline_works_before_plotly_loads_without_layout_shift(browser, server, width):
    with open_page(browser, width, 800) as page:
        page.route("**/plotly.*.min.js", lambda route: route.abort())
        app = Dashboard(page, server.url, charts=False)
        expect(page.locator("#sketch img")).to_be_visible()
        app.get_handle(28).press("ArrowRight")
        app.expect_days(*DEFAULT_DAYS[:-1], 29)
        app.click_button("SVG")
        expect(app.toast).to_contain_text("still loading")

        page.unroute("**/plotly.*.min.js")
        expect(page.locator("#strip .annotation")).to_be_visible()
        expect(page.locator("#sketch img")).to_be_hidden()
        sketch_box, plot_box = page.evaluate(
            "['#sketch', '#trajectories .nsewdrag']"
            ".map(selector => document.querySelector(selector).getBoundingClientRect())"
        )
        assert sketch_box == pytest.approx(plot_box, abs=1)


def test_schedule_can_be_dragged_optimised_and_compared(app):
    app.drag_element(app.get_handle(9), app.get_tick_x(7), y=400)  # the handle must ignore vertical movement
    app.expect_days(0, 2, 4, 7, 14, 28)
    expect(app.score_status).to_contain_text(format_score([0, 2, 4, 7, 14, 28]))
    assert app.get_centre(app.get_handle(7)) == pytest.approx(
        (app.get_tick_x(7), app.get_centre(app.get_handle(0))[1]), abs=1.5
    )
    app.click_label("qPCR")
    expect(app.score_status).to_contain_text(format_score([0, 2, 4, 7, 14, 28], "qpcr"))

    days, bits = re.match(r"Sampling on days ([\d, ]+) gives (\S+ bits) with qPCR", app.run_search()).groups()
    expect(app.page.locator(".ghost")).to_have_text(days.split(", "))
    app.click_button("Use these days")
    app.expect_days(*map(int, days.split(", ")))
    expect(app.page.locator(".ghost")).to_have_count(0)
    assert app.get_days()[0] == 0
    expect(app.score_status).to_contain_text(bits)

    app.open_view("Compare")
    app.wait_for_answer(bits)
    expect(app.view.locator(".chart-information .barlayer .point")).to_have_count(12)
    expect(app.view.locator(".chart-single-trials path.violin")).to_have_count(12)
    app.expect_charts("sample-days", "sigma-patients")
    for name in ("Optimised 6, qPCR", "Hatano", "Lewin", "Buzon", "Weekly"):
        expect(
            app.view.locator(".table-comparison-qpcr").get_by_role("cell", name=name, exact=True)
        ).to_be_visible()


def test_score_updates_during_drag_and_escape_cancels_drag(app):
    app.drag_element(app.get_handle(28), app.get_tick_x(56), release=False)
    expect(app.score_status).to_have_attribute("data-days", "0,2,4,9,14,56")
    expect(app.score_status).to_contain_text(format_score([0, 2, 4, 9, 14, 56]))
    app.page.keyboard.press("Escape")
    app.page.mouse.up()
    app.expect_days(*DEFAULT_DAYS)


def test_superseded_score_is_not_shown_as_current(app):
    pending_routes = []
    app.page.route("**/api/score", lambda route: pending_routes.append(route))
    app.get_handle(28).press("ArrowRight")
    app.get_handle(29).press("ArrowRight")
    expect(app.score_status).to_contain_text("before this change")
    while not pending_routes:
        app.page.wait_for_timeout(20)
    pending_routes[0].continue_()  # the request for day 29
    while len(pending_routes) < 2:
        app.page.wait_for_timeout(20)
    expect(app.score_status).to_have_attribute("aria-busy", "true")
    pending_routes[1].continue_()
    app.expect_days(0, 2, 4, 9, 14, 30)


def test_keyboard_moves_locks_adds_and_removes_samples(app):
    app.get_handle(2).focus()
    for key in ("ArrowRight", "ArrowRight", "PageUp"):
        app.page.keyboard.press(key)
    app.expect_days(0, 4, 9, 12, 14, 28)
    app.page.keyboard.press("l")
    expect(app.get_handle(12)).to_have_attribute("aria-valuetext", re.compile("Locked"))
    app.page.keyboard.press("Delete")
    expect(app.toast).to_contain_text("Day 12 is locked")
    app.page.keyboard.press("Tab")
    app.page.keyboard.press("Delete")
    app.expect_days(0, 4, 9, 12, 28)
    app.page.locator("#tray").press("Enter")
    app.expect_days(0, 4, 9, 12, 28, 35)
    expect(app.get_handle(35)).to_be_focused()


def test_mouse_adds_and_removes_samples(app):
    app.drag_element(app.page.locator("#tray"), app.get_tick_x(56), y=420)
    app.expect_days(0, 2, 4, 9, 14, 28, 56)
    app.page.mouse.click(app.get_tick_x(1), 520)
    app.expect_days(0, 1, 2, 4, 9, 14, 28, 56)
    app.get_handle(9).click()
    app.click_button("Remove")
    app.expect_days(0, 1, 2, 4, 14, 28, 56)


def test_touch_moves_and_adds_samples(browser, server):
    with open_page(browser, 1024, 768, has_touch=True) as page:
        app = Dashboard(page, server.url)
        (x, y), target_x, cdp_session = (
            app.get_centre(app.get_handle(9)),
            app.get_tick_x(7),
            page.context.new_cdp_session(page),
        )
        for event_type, x_positions in (
            ("Start", [x]),
            ("Move", [(x + target_x) / 2]),
            ("Move", [target_x]),
            ("End", []),
        ):
            points = [{"x": point_x, "y": y} for point_x in x_positions]
            cdp_session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{event_type}", "touchPoints": points}
            )
        app.expect_days(0, 2, 4, 7, 14, 28)
        page.touchscreen.tap(app.get_tick_x(56), y + 150)
        app.expect_days(0, 2, 4, 7, 14, 28, 56)
        assert page.problems == []


def test_typed_and_preset_days_support_undo_redo_and_reload(app):
    app.enter_text("Sample days", "56 14, 7 and 0")
    app.expect_days(0, 7, 14, 56)
    app.enter_text("Sample days", "0, 7, soon")
    expect(app.toast).to_contain_text("'soon' is not a day")
    expect(app.view.get_by_label("Sample days")).to_have_value("0, 7, soon")
    app.click_button("Buzon")
    app.expect_days(0, 14, 28, 84, 168, 336)
    expect(app.view.get_by_label("Sample days")).to_have_value("0, 14, 28, 84, 168, 336")
    app.click_button("Undo")
    app.expect_days(0, 7, 14, 56)
    app.page.keyboard.press("Control+z")
    app.expect_days(*DEFAULT_DAYS)
    app.click_button("Redo")
    app.expect_days(0, 7, 14, 56)
    app.page.reload()
    app.expect_days(0, 7, 14, 56)


def test_typed_days_survive_click_on_handle(app):
    app.view.get_by_label("Sample days").fill("0, 5, 9")
    app.get_handle(14).click(delay=300)
    app.expect_days(0, 5, 9)


def test_chart_fills_container_height_on_large_screen(app):
    app.page.set_viewport_size({"width": 1920, "height": 1080})
    app.click_label("Linear")
    expect(app.page.locator("#trajectories .xtitle")).to_have_text(re.compile("dose$"))
    container_height = app.page.locator("#trajectories").bounding_box()["height"]
    assert container_height > 600
    wait_for(
        lambda: (
            abs(
                float(app.page.locator("#trajectories .main-svg").first.get_attribute("height"))
                - container_height
            )
            < 1
        )
    )


def test_adjacent_handles_do_not_overlap_on_either_axis_scale(app):
    app.enter_text("Sample days", "0-4, 56, 57")
    for axis in ("Stretch early days", "Linear"):
        app.click_label(axis)
        app.expect_days(0, 1, 2, 3, 4, 56, 57)
        expect(app.page.locator("#trajectories .xtitle")).to_have_text(
            re.compile("dose$" if axis == "Linear" else "stretched")
        )
        centres = [app.get_centre(handle) for handle in app.handles.all()]
        assert all(
            abs(centre[0] - other_centre[0]) >= 38 or abs(centre[1] - other_centre[1]) >= 35
            for index, centre in enumerate(centres)
            for other_centre in centres[:index]
        )
        assert app.get_centre(app.get_handle(56))[0] == pytest.approx(app.get_tick_x(56), abs=1.5)


def test_handle_shows_loss_and_strip_shows_best_gain(app):
    app.click_button("Hatano")
    value = sample_value([0, 7, 14, 56], last_day=365)
    expect(app.get_handle(7)).to_contain_text(f"−{value.loss[1]:.2f}")
    expect(app.page.locator("#strip .annotation")).to_contain_text(f"day {value.gain.index(max(value.gain))}")


def test_assay_bands_and_units_update_display(app):
    app.select_option("Assay bands", "strong replication")
    expect(app.page.locator("#trajectories .legendtext", has_text="95% of readings")).to_have_count(2)
    app.click_label("nats")
    expect(app.score_status).to_contain_text(f"{ekld(DEFAULT_DAYS).nats:.2f} nats")


def test_offline_edit_is_applied_after_reconnect(app):
    expect(app.page.locator("#strip .annotation")).to_be_visible()
    app.page.context.set_offline(True)
    app.get_handle(28).press("ArrowRight")
    expect(app.toast).to_contain_text("No contact")
    app.page.context.set_offline(False)
    app.expect_days(0, 2, 4, 9, 14, 29)
    app.page.problems[:] = [
        problem for problem in app.page.problems if "INTERNET_DISCONNECTED" not in problem
    ]


def test_handles_stay_aligned_when_plot_margins_change(app):
    for width in (390, 1920):
        app.page.set_viewport_size({"width": width, "height": 844})
        wait_for(lambda: abs(app.get_centre(app.get_handle(28))[0] - app.get_tick_x(28)) < 1.5)
        assert app.page.locator("#overlay").bounding_box()["width"] > width / 2.5


@pytest.mark.parametrize("width", [390, 1280])
def test_stacked_handles_lie_between_title_and_plot_area(app, width):
    has_clearance_script = """() => {
      const box = (selector) => document.querySelector(`#trajectories ${selector}`).getBoundingClientRect();
      const handles = [...document.querySelectorAll(".handle")].map((handle) => handle.getBoundingClientRect());
      return new Set(handles.map(({ top }) => top)).size > 1
        && box(".gtitle").top >= timeline.getBoundingClientRect().top
        && handles.every(({ top, bottom }) => top >= box(".gtitle").bottom && bottom <= box(".nsewdrag").top);
    }"""
    expect(app.page.locator("#trajectories .gtitle")).to_be_visible()
    app.page.set_viewport_size({"width": width, "height": 844})
    app.page.wait_for_function(has_clearance_script)
    app.click_button("Weekly")
    app.expect_days(*range(0, 50, 7))
    app.page.wait_for_function(has_clearance_script)


def test_plot_does_not_shift_until_drag_into_new_lane_ends(app):
    plot = app.page.locator("#trajectories")

    def get_top():
        return wait_for(plot.bounding_box)["y"]  # the box is None while the chart is replaced

    top = get_top()
    app.drag_element(app.get_handle(28), app.get_tick_x(3), release=False)
    expect(app.score_status).to_have_attribute("data-days", "0,2,3,4,9,14")
    assert get_top() == top
    app.page.mouse.up()
    wait_for(lambda: get_top() > top)


def test_key_replaces_legend_on_phone(app):
    legend, key = (
        app.page.locator("#trajectories .legendtext"),
        app.page.locator("#key").get_by_role("listitem"),
    )
    expect(legend).to_have_count(11)
    expect(key).to_have_count(0)
    names = legend.all_text_contents()
    app.page.set_viewport_size({"width": 390, "height": 844})
    expect(legend).to_have_count(0)
    expect(key).to_have_text(names)
    app.select_option("Assay bands", "strong replication")
    expect(key.filter(has_text="95% of readings")).to_have_count(2)
