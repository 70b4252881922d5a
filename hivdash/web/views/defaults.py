"""The button that toggles between the papers' assumptions and the defaults for a real trial."""

from dash import html

from hivdash.design.schema import Design
from hivdash.web import controls
from hivdash.web.state.stores import register_live_region

_DEFAULT_DESIGN = Design()


def _build_toggle_button(design: Design) -> html.Button:
    if design != design.with_paper_settings():
        title = "No variation between visits, and no days before the dose"
        return controls.build_edit_button("As in the papers", ("as_in_papers", None), title=title)
    title = (
        f"These numbers are as in the papers. Go back to visit variation {_DEFAULT_DESIGN.ddpcr.visit_sd:g}"
        f" and days from {_DEFAULT_DESIGN.rules.first_day}, or Undo for the values that you had."
    )
    return controls.build_edit_button("Back to a real trial", ("as_real_trial", None), title=title)


def build_papers_toggle(instance: str) -> html.Div:
    """Return the toggle, which follows the design. `instance` distinguishes its copies."""
    return register_live_region(f"papers-{instance}", _build_toggle_button, className="papers")
