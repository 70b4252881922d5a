"""The button that applies the papers' assumptions, and the values of a design in an older format."""

from pathlib import Path

from playwright.sync_api import expect

import hivdash
from hivdash.design import serialization
from hivdash.design.schema import Design
from hivdash.reporting.parts import Units
from testkit.dashboard import Dashboard

FORMAT_1_LINK = (Path(__file__).parents[1] / "samples/design-format-1.link").read_text("utf-8").strip()


def expect_bits(app, design):
    bits = hivdash.ekld(design.days, design.context.assay, design.prior, seed=design.seed).bits
    expect(app.score_status).to_contain_text(Units(design.units).format_bits(bits))


def test_papers_assumptions_can_be_applied_and_reverted(app):
    app.click_button("As in the papers")
    expect_bits(app, Design(ddpcr={"visit_sd": 0}))
    expect(app.get_handle(0)).to_have_attribute("aria-valuemin", "0")
    app.open_view("Assumptions")
    app.click_button("Back to a real trial")
    expect_bits(app, Design())
    assert app.save_design() == Design()


def test_format_1_design_opens_with_its_own_values(page, server):
    old_design = serialization.from_link(FORMAT_1_LINK)
    app = Dashboard(page, f"{server.url}#design={FORMAT_1_LINK}")
    expect_bits(app, old_design)
    assert app.save_design() == old_design
