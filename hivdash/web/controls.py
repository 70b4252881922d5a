"""Controls that display and edit one field of the design. Build them at import time.

`name` is a field name (see state/edits.py), `instance` distinguishes two controls of the same field, and `width` is
in pixels. `props` are passed to the Mantine component.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dash import html
from dash.development.base_component import Component

from hivdash.design.schema import Design
from hivdash.web.state.edits import get_accessor
from hivdash.web.state.stores import DISPLAYED_FIELDS

_DEFAULT_DESIGN = Design()


def build_attributes(**values: str | None) -> dict[str, Any]:
    """Return the `values` that are not None as HTML attributes, with aria_label renamed to aria-label and so on."""
    return {name.replace("_", "-"): value for name, value in values.items() if value is not None}


class Control(Component):
    """An input rendered by assets/controls.js, which reports an edit without the delay of a Dash callback."""

    _namespace = "hivdashComponents"
    _type = "Control"
    _valid_wildcard_attributes = available_wildcard_properties = []  # noqa: RUF012

    def __init__(self, kind: str, name: str, instance: str, **props: Any) -> None:
        DISPLAYED_FIELDS.add(name)
        props |= {"id": {"field": name, "place": instance}, "kind": kind, "field": name}
        props["initial"] = get_accessor(name).read(_DEFAULT_DESIGN)
        self._prop_names = self.available_properties = list(props)
        super().__init__(**props)


def _build_options(choices: Mapping[str, str] | Sequence[str]) -> list[dict[str, str]]:
    labels = choices if isinstance(choices, Mapping) else {choice: choice for choice in choices}
    return [{"value": value, "label": label} for value, label in labels.items()]


def build_number_input(
    name: str, label: str | None, instance: str = "", width: int = 150, **props: Any
) -> Control:
    return build_text_input(f"number:{name}", label, instance, width, **props)


def build_percent_input(name: str, label: str, width: int = 150, instance: str = "", **props: Any) -> Control:
    """Return a number input with a percent sign."""
    return build_number_input(name, label, instance, width, rightSection="%", **props)


def build_text_input(
    name: str, label: str | None, instance: str = "", width: int = 200, **props: Any
) -> Control:
    return Control("text", name, instance, label=label, w=width, **props)


def build_select(
    name: str, label: str, choices: Mapping[str, str] | Sequence[str], instance: str = "", width: int = 170
) -> Control:
    return Control("select", name, instance, label=label, data=_build_options(choices), w=width)


def build_segments(
    name: str, label: str, choices: Mapping[str, str], instance: str = "", **props: Any
) -> Control:
    """Return a segmented control. `choices` maps values to labels, and `label` is the accessible name."""
    return Control(
        "segments",
        name,
        instance,
        data=_build_options(choices),
        **build_attributes(aria_label=label),
        **props,
    )


def build_checkboxes(name: str, label: str, choices: Mapping[str, str]) -> Control:
    return Control("checkboxes", f"ticks:{name}", "", label=label, data=_build_options(choices))


def build_switch(name: str, label: str, instance: str = "") -> Control:
    return Control("switch", name, instance, label=label, className="switch")


def build_edit_button(
    label: Any, *edits: tuple[str, Any], next_view: str | None = None, primary: bool = False, **props: Any
) -> html.Button:
    """Return a button that applies the (field, value) `edits` as one undoable step, and then opens `next_view`."""
    data = build_attributes(data_edits=json.dumps(edits), data_then=next_view)
    return html.Button(label, className="button primary" if primary else "button", **data, **props)


def build_action_button(label: Any, action: str, **props: Any) -> html.Button:
    """Return a button that calls `window.hivdash.actions[action]` once pending edits have completed."""
    return html.Button(label, **{"className": "button", **props}, **build_attributes(data_action=action))


def build_row(*children: Any) -> html.Div:
    return html.Div(list(children), className="row")


def build_details(summary: str, *children: Any) -> html.Details:
    """Return a collapsed section titled `summary`, for expert settings."""
    return html.Details([html.Summary(summary), *children])


def build_card(*children: Any, **props: Any) -> html.Div:
    return html.Div(list(children), className="card", **props)
