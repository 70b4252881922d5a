"""A page with one panel per test task. Each takes its request as JSON typed into a text input."""

from typing import Any

import dash_mantine_components as dmc
from dash import Input, Output, callback, clientside_callback, dcc, html
from pydantic import RootModel

from hivdash.core.validation import parse_model
from hivdash.jobs import Task
from hivdash.web.job_panel import JobPanel
from hivdash.web.server.app import create_app
from testkit import tasks

echo_panel = JobPanel(tasks.ECHO, "Echo", shows_partial=True)
auto_panel = JobPanel(tasks.AUTO, "Again", auto=True, shows_partial=True)
private_panel = JobPanel(tasks.PRIVATE, "Fit", shows_partial=True)
concurrent_panels = [
    JobPanel(Task(f"many{index}", tasks.EchoRequest, tasks.run_echo), auto=True) for index in range(12)
]
panels = [echo_panel, auto_panel, private_panel, JobPanel(tasks.PREVIOUS_TEXT), *concurrent_panels]


def build_view(panel, request_text=""):
    """Return the controls and outputs of `panel`, with a request input that initially holds `request_text`."""
    name = panel.task.name
    return html.Div(
        [
            dmc.TextInput(id=f"{name}-typed", value=request_text, persistence=not panel.task.private),
            panel.build_controls(),
            panel.wrap_output([html.Pre(id=f"{name}-shown"), html.Pre(id=f"{name}-so-far")]),
        ]
    )


for panel in panels:
    name = panel.task.name

    @callback(Output(panel.request, "data"), Input(f"{name}-typed", "value"), prevent_initial_call=False)
    def fill_request(request_text):
        return parse_model(
            RootModel[Any],
            (parse_model(RootModel[str], request_text).root or "null").encode(errors="replace"),
        ).root

    for store, output_id in ((panel.result, f"{name}-shown"), (panel.partial, f"{name}-so-far")):
        clientside_callback(
            "data => data ? data.value.text : ''", Output(output_id, "children"), Input(store, "data")
        )


@callback(Output("lazy", "children"), Input("open", "n_clicks"), prevent_initial_call=True)
def open_view(_):
    return [build_view(auto_panel, '{"text": "unasked"}'), dcc.Graph(figure={"data": [{"y": [1, 3, 2]}]})]


@callback(Output("crowd", "children"), Input("many", "value"), prevent_initial_call=True)
def open_concurrent_views(request_text):
    return [build_view(panel, request_text) for panel in concurrent_panels]


@callback(Output("bug", "children"), Input("bug", "title"), prevent_initial_call=True)
def raise_key_error(title):
    raise KeyError(title)


stores = [store for panel in panels for store in panel.build_stores()]
page = [
    build_view(echo_panel),
    build_view(private_panel),
    html.Button("Open", id="open"),
    html.Div(id="lazy"),
    html.Div(id="bug"),
]
page += [dmc.TextInput(id="many"), html.Div(id="crowd")]
app = create_app(layout=dmc.MantineProvider([*stores, *page]))
server = app.server
