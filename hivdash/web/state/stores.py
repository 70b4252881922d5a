"""The page state derived from a design. Views register what they need here; assets/design.js distributes it."""

from collections.abc import Callable
from typing import Any

from dash import ALL, ClientsideFunction, Input, Output, clientside_callback, dcc, html

from hivdash.design import serialization
from hivdash.design.schema import Design
from hivdash.web.state.edits import get_accessor

_STORE_GETTERS: dict[str, Callable[[Design], Any]] = {}
_LIVE_GETTERS: dict[str, Callable[[Design], Any]] = {}
_SHELL_STORE_IDS: list[str] = []
DISPLAYED_FIELDS: set[str] = set()


def bind_store(store_id: str, get_content: Callable[[Design], Any]) -> None:
    """Set the existing store `store_id` to `get_content(design)` whenever the design changes."""
    _STORE_GETTERS[store_id] = get_content


def register_store(store_id: str, get_content: Callable[[Design], Any]) -> str:
    """Add a store to the page's shell, bind it to `get_content` and return `store_id`. Call at import time."""
    _SHELL_STORE_IDS.append(store_id)
    bind_store(store_id, get_content)
    return store_id


def register_live_region(name: str, get_content: Callable[[Design], Any], **props: Any) -> html.Div:
    """Return a container whose children are `get_content(design)`, under a unique `name`. Call at import time."""
    _LIVE_GETTERS[name] = get_content
    return html.Div(id={"live": name}, **props)


def build_shell_stores() -> list[dcc.Store]:
    return [dcc.Store(id=store_id) for store_id in ("live", *_SHELL_STORE_IDS)]


def build_page_state(design: Design) -> dict[str, Any]:
    """Return the JSON file, link, title, control values and store contents of `design`."""
    contents = {store_id: get_content(design) for store_id, get_content in _STORE_GETTERS.items()}
    contents["live"] = {name: get_content(design) for name, get_content in _LIVE_GETTERS.items()}
    return {
        "file": serialization.to_json(design),
        "link": serialization.to_link(design),
        "title": design.title,
        "fields": {name: get_accessor(name).read(design) for name in sorted(DISPLAYED_FIELDS)},
        "stores": contents,
    }


clientside_callback(
    ClientsideFunction("hivdash", "syncLive"),
    Output({"live": ALL}, "children"),
    Input("live", "data"),
    Input({"live": ALL}, "id"),
)
