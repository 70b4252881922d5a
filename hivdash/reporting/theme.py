"""Shared Plotly styles and builders. The palette is Okabe and Ito's, which is safe for colour-blind readers."""

import html
from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np

from hivdash.core.arrays import Array
from hivdash.core.formatting import format_significant
from hivdash.design.schema import USER_SCHEDULE_NAME
from hivdash.model.assays import ASSAYS
from hivdash.reporting.parts import Figure

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR, PALE_COLOUR = "#1b2733", "#56626e", "#e6eaee", "#aab4be"
ACCENT_COLOUR = "#5b3fa8"
ASSAY_COLOURS = {"qpcr": "#e69f00", "ddpcr": "#0072b2"}
_SCHEDULE_COLOURS = {
    USER_SCHEDULE_NAME: TEXT_COLOUR,
    "Hatano": "#009e73",
    "Lewin": "#cc79a7",
    "Buzon": "#d55e00",
    "Weekly": "#7f8a94",
}
TRIAL_SYMBOLS = {"Hatano": "diamond", "Lewin": "square", "Buzon": "triangle-up", "Weekly": "x"}
FONT_FAMILY = "-apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
SOFT_BREAK = " <br>"  # a line break that assets/charts.js may move
CONCENTRATION_TITLE = "2-LTR circles per million PBMC"
PLOTLY_CONFIG = {
    "displayModeBar": False,
    "showSendToCloud": False,
    "responsive": True,
    "doubleClick": False,
    "showTips": False,
}
_LABEL_EXTENT = 0.14  # distance from a marker to the top of its label, on a power axis
_FRAME_PIXELS = 130  # height reserved for a chart's title, legend and axis
_LINEAR_RANGE_DAYS = 3  # a stretched axis is nearly linear up to here, and logarithmic beyond
_PRE_DOSE_SCALE = 0.4  # axis length of days before the dose, relative to as many days after it
_MIN_AXIS_DAYS = 28
_MAX_LINEAR_TICKS = 16
# Where ticks would collide, assets/charts.js keeps the one listed first.
_MAJOR_DAY_TICKS = (0, 7, 28, 84, 336, -14, -60, 1, 3, 14, 56, 168, 730, -7)
_MINOR_DAY_TICKS = (2, 4, 10, 21, 42, 112, 252, 5, -3, -28, -1)


def get_schedule_colour(name: str) -> str:
    return _SCHEDULE_COLOURS.get(name, ACCENT_COLOUR)


def get_assay_label(name: str) -> str:
    return ASSAYS[name].label


def format_rgba(colour: str, opacity: float) -> str:
    """Return `colour` ("#rrggbb") with `opacity` (0 to 1) as a CSS rgba() string."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def escape_label(text: str) -> str:
    """Escape user-supplied `text`, because Plotly parses HTML tags and entities in every label."""
    return html.escape(text, quote=False)


def round_values(values: Iterable[float] | Array) -> list[float]:
    """Return `values` rounded to 5 significant digits, to keep the JSON short."""
    return [float(f"{value:.5g}") for value in values]


def _build_axis_title(text: str) -> dict[str, Any]:
    return {"text": text, "standoff": 8, "font": {"size": 14}}


def build_axis(title: str | None = None, **overrides: Any) -> dict[str, Any]:
    """Return a Plotly axis with `title` and the default style, updated with `overrides`."""
    defaults = {
        "gridcolor": GRID_COLOUR,
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,
        "ticklabelstandoff": 4,
    }
    return {
        **defaults,
        **({"title": _build_axis_title(title)} if title else {}),
        **overrides,
    }


def build_log_axis(
    title: str | None, low: float, high: float, max_ticks: int = 9, **overrides: Any
) -> dict[str, Any]:
    """Return a log axis from `low` to `high` with at most `max_ticks` ticks, at round numbers in plain notation."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for mantissas in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
        ticks = [tick for tick in np.outer(powers, mantissas).ravel().tolist() if low <= tick <= high]
        if len(ticks) <= max_ticks:
            break
    ticks = ticks[:: 1 + (len(ticks) - 1) // max_ticks] if len(ticks) > 1 else [low, high]
    labels = [format_significant(tick) for tick in ticks]
    return build_axis(
        title, type="log", range=np.log10([low, high]).tolist(), tickvals=ticks, ticktext=labels, **overrides
    )


def build_row_axis(labels: Sequence[str], **overrides: Any) -> dict[str, Any]:
    """Return an axis of rows 0, 1, 2... from the top. `labels` must already be escaped with `escape_label`."""
    rows = list(range(len(labels)))
    spacing = {"ticks": "outside", "tickcolor": "white", "showgrid": False}
    return build_axis(
        tickvals=rows, ticktext=list(labels), range=[len(rows) - 0.5, -0.5], **{**spacing, **overrides}
    )


def compute_chart_height(labels: Sequence[str]) -> int:
    """Return the height in pixels of a chart whose row axis has `labels`."""
    line_count = max(2, *(label.count("<br>") + 1 for label in labels))
    return _FRAME_PIXELS + (16 + 18 * line_count) * len(labels)


def build_panel_layout(
    panel_count: int, column_count: int, height: int, gap: int, shared_titles: tuple[str, str] | None = None
) -> dict[str, Any]:
    """Return a layout that arranges axes 1 to `panel_count` in `column_count` columns.

    Rows are `height` pixels high and `gap` pixels apart. With `shared_titles` for x and y, only the bottom and left
    panels are labelled.
    """
    row_count = ceil(panel_count / column_count)
    total_height = row_count * (height + gap) - gap
    layout: dict[str, Any] = {"height": _FRAME_PIXELS + total_height}
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        top = total_height - row * (height + gap)
        xaxis: dict[str, Any] = {"domain": [(column + 0.03) / column_count, (column + 0.94) / column_count]}
        yaxis: dict[str, Any] = {"domain": [(top - height) / total_height, top / total_height]}
        if shared_titles:
            xaxis["title"] = _build_axis_title(
                shared_titles[0] if index + column_count >= panel_count else ""
            )
            yaxis |= {
                "title": _build_axis_title("" if column else shared_titles[1]),
                "showticklabels": not column,
            }
        suffix = index + 1 if index else ""
        layout |= {f"xaxis{suffix}": xaxis, f"yaxis{suffix}": yaxis}
    return layout


def merge_layouts(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Return the union of layouts `first` and `second`, merging the settings of any axis that both have."""
    return {**first, **second, **{key: first[key] | second[key] for key in first.keys() & second.keys()}}


class DayScale:
    """Maps days `first_day` to `last_day` onto 0 to 1, stretched near the first dose unless `linear`."""

    def __init__(self, last_day: int, linear: bool = False, first_day: int = 0) -> None:
        self.first_day, self.last_day, self.linear = first_day, last_day, linear

    @classmethod
    def from_days(cls, days: Sequence[int]) -> DayScale:
        """Return a scale that includes `days` and spans at least days 0 to `_MIN_AXIS_DAYS`."""
        return cls(max(_MIN_AXIS_DAYS, *days), first_day=min(0, *days))

    @property
    def days(self) -> range:
        return range(self.first_day, self.last_day + 1)

    def _transform_days(self, days: Any) -> Array:
        """Return unnormalised positions: `days` if linear, else their signed log1p."""
        days = np.asarray(days, float)
        return (
            days
            if self.linear
            else np.log1p(np.abs(days) / _LINEAR_RANGE_DAYS) * np.where(days < 0, -_PRE_DOSE_SCALE, 1)
        )

    def __call__(self, days: Any) -> Array:
        """Return the axis position of each of `days`."""
        first, last = self._transform_days([self.first_day, self.last_day])
        return (self._transform_days(days) - first) / (last - first)

    def build_axis(
        self, title: str | None = "Days since the first dose", sparse: bool = False, **overrides: Any
    ) -> dict[str, Any]:
        """Return the Plotly axis for this scale, with `title`. `sparse` omits a stretched axis's minor ticks."""
        if self.linear:
            step = 7 * ceil((self.last_day - self.first_day) / (7 * _MAX_LINEAR_TICKS))
            ticks = [*range(0, self.last_day + 1, step), *range(-step, self.first_day - 1, -step)]
        else:
            title = title and f"{title} (early days stretched)"
            ticks = [*_MAJOR_DAY_TICKS, *(() if sparse else _MINOR_DAY_TICKS)]
        ticks = [day for day in ticks if self.first_day <= day <= self.last_day]
        return build_axis(
            title,
            tickvals=round_values(self(ticks)),
            ticktext=[str(day).replace("-", "−") for day in ticks],
            tickangle=0,
            range=[-0.025, 1.025],
            **overrides,
        )


def build_line(
    x: Any,
    y: Any,
    colour: str,
    name: str | None = None,
    width: float = 2.5,
    dash: str = "solid",
    **overrides: Any,
) -> Figure:
    """Return a line trace through `x` and `y`. It has a legend entry and hover text only if it has a `name`."""
    trace = {
        "type": "scatter",
        "mode": "lines",
        "x": round_values(x),
        "y": round_values(y),
        "showlegend": name is not None,
    }
    name_props = {"name": name} if name else {"hoverinfo": "skip"}
    return {**trace, **name_props, "line": {"color": colour, "width": width, "dash": dash}, **overrides}


def build_markers(
    x: Any,
    y: Any,
    colour: Any,
    name: str | None = None,
    size: float = 11,
    symbol: Any = "circle",
    **overrides: Any,
) -> Figure:
    """Return a marker trace at `x` and `y`. It has a legend entry only if it has a `name`."""
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": round_values(x),
        "y": round_values(y),
        "showlegend": name is not None,
    }
    marker = {"color": colour, "size": size, "symbol": symbol}
    return {**trace, "name": name or "", "marker": marker, "cliponaxis": False, **overrides}


def build_bars(
    values: Any, colour: Any, name: str | None = None, number_format: str = ".2f", **overrides: Any
) -> Figure:
    """Return horizontal bars of `values` for a row axis, each labelled with its value in `number_format`."""
    lengths = [None if value is None else float(value) for value in values]
    return {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "y": list(range(len(lengths))),
        "name": name or "",
        "showlegend": name is not None,
        "marker": {"color": colour},
        "text": ["" if value is None else f"  {value:{number_format}}" for value in lengths],
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "skip",
        **overrides,
    }


def build_reference_line(value: float, text: str, horizontal: bool = False, side: str = "center") -> Figure:
    """Return a dashed line at `value`, labelled with `text`, for a layout's `shapes`.

    It is vertical unless `horizontal`. `side` is the side of the label that a vertical line touches.
    """
    value_axis, span_axis = ("y", "x") if horizontal else ("x", "y")
    label = {"text": text, "textposition": "end", "textangle": 0, "font": {"size": 13, "color": TEXT_COLOUR}}
    anchor = {"xanchor": "right", "yanchor": "top"} if horizontal else {"xanchor": side, "yanchor": "bottom"}
    endpoints = {
        f"{value_axis}0": value,
        f"{value_axis}1": value,
        f"{span_axis}0": 0,
        f"{span_axis}1": 1,
        f"{span_axis}ref": "paper",
    }
    return {
        "type": "line",
        **endpoints,
        "line": {"color": MUTED_COLOUR, "width": 1.5, "dash": "dash"},
        "label": {**label, **anchor},
    }


def is_just_below_target(power: float, target: float) -> bool:
    """Return whether the reference line at `target` would cross a label above the marker at `power`."""
    return target - _LABEL_EXTENT < power < target


def build_figure(
    title: str | None,
    traces: Sequence[Figure],
    height: int = 380,
    breakpoints: Mapping[int, Mapping[str, Any]] | None = None,
    **layout: Any,
) -> Figure:
    """Return a figure of `traces`, `height` pixels high, with `title` top left and the legend in a row below it.

    `layout` overrides the defaults. On the page, assets/charts.js fits the text to the chart's width. Where the
    layout itself must differ, `breakpoints` maps a width in pixels to the changes that apply below that width.
    """
    legend_count = sum(bool(trace.get("showlegend")) for trace in traces)
    defaults = {
        "font": {"family": FONT_FAMILY, "size": 14, "color": TEXT_COLOUR},
        "height": height,
        "margin": {"l": 10, "r": 30, "t": 72 if legend_count else 58, "b": 10},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": legend_count > 0,
        "legend": {
            "orientation": "h",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "font": {"size": 13},
        },
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "dragmode": False,
    }
    if breakpoints:
        defaults["meta"] = {
            "narrower": [[width, breakpoints[width]] for width in sorted(breakpoints, reverse=True)]
        }
    if title:
        position = {
            "x": 0,
            "xref": "container",
            "xanchor": "left",
            "y": 1,
            "yref": "container",
            "yanchor": "top",
        }
        defaults["title"] = {
            "text": title,
            "font": {"size": 16, "weight": 600},
            "pad": {"t": 12, "l": 8},
            **position,
        }
    return {"data": list(traces), "layout": {**defaults, **layout}}
