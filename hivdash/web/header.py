"""The header bar of every screen."""

from dash import html

from hivdash.model.assays import ASSAYS
from hivdash.model.schedule import format_days
from hivdash.web import controls
from hivdash.web.state.stores import register_live_region

HEADER = html.Header(
    [
        html.A([html.B("hiv"), "dash"], href="#schedule", className="logo"),
        controls.build_action_button(
            [html.Span("Designs: ", className="unseen"), html.Span(id="design-name")],
            "listDesigns",
            id="designs",
            title="The designs that this browser keeps",
            **controls.build_attributes(aria_haspopup="dialog"),
        ),
        register_live_region(
            "header-days", lambda design: f"Days {format_days(design.days)}", className="header-days"
        ),
        html.Div(
            [
                controls.build_segments(
                    "assay", "Assay", {name: assay.label for name, assay in ASSAYS.items()}, className="assay"
                ),
                controls.build_segments("units", "Units", {"bits": "bits", "nats": "nats"}, size="xs"),
                controls.build_action_button("New", "newDesign", id="new", title="Add a design to your list"),
                controls.build_action_button(
                    "Open", "open", id="open", title="Add a design file to your list"
                ),
                controls.build_action_button("Copy link", "copyLink", title="A link that opens this design"),
            ],
            className="header-tools",
        ),
        controls.build_action_button(
            "Undo", "undo", id="undo", title="Undo the last change to the design (Ctrl+Z)"
        ),
        controls.build_action_button("Redo", "redo", id="redo", title="Redo (Ctrl+Shift+Z)"),
        controls.build_action_button("Save", "save", title="Save the design as a file"),
    ],
    className="bar",
)
