"""A pilot study: its readings, the earlier prior against the fitted one, and each participant's fit."""

import numpy as np

from hivdash.core.formatting import format_significant
from hivdash.inference.intervals import (
    IDENTIFIABLE_QUANTITIES,
    QUANTITIES,
    Interval,
    compute_percentiles,
    compute_population_intervals,
    sample_typical_patients,
)
from hivdash.lab_files.readings import Pilot, Reading
from hivdash.model import kinetics
from hivdash.pilot.fit import ParticipantFit, PilotFit
from hivdash.reporting import participant_charts, theme
from hivdash.reporting.parts import Chart, Column, Part, Sentence, Table

_MAX_PREVIEW_ROWS = 300
_EARLIER_LABEL, _FITTED_LABEL = "Earlier prior", "Fitted to the pilot"
_COLOURS = {_EARLIER_LABEL: theme.MUTED_COLOUR, _FITTED_LABEL: theme.ACCENT_COLOUR}


def build_readings_table(pilot: Pilot) -> Table:
    """Return the first `_MAX_PREVIEW_ROWS` readings of `pilot`."""

    def format_reading(reading: Reading) -> str:
        value = f"{'below ' if reading.below else ''}{reading.value:,.10g}"
        if reading.droplets:
            return f"{value} of {reading.droplets:,}"
        return value if reading.value else "not detected"

    rows = [
        (
            participant.name,
            "control" if participant.control else "intensified",
            reading.day,
            format_reading(reading),
            reading.million_cells,
        )
        for participant in pilot.participants
        for reading in participant.readings
    ]
    columns = [
        Column("Participant"),
        Column("Arm"),
        Column("Day", "{:g}"),
        Column(
            "Positive droplets" if pilot.has_droplets else f"Copies per million {pilot.denominator}", "{}"
        ),
        Column("Million cells assayed", "{:g}"),
    ]
    title = f"The first {_MAX_PREVIEW_ROWS} readings" if len(rows) > _MAX_PREVIEW_ROWS else "Every reading"
    return Table("pilot-readings", title, columns, rows[:_MAX_PREVIEW_ROWS])


def describe_fit(fit: PilotFit) -> Sentence:
    """Return the responder share, typical peak and visit-to-visit variation that `fit` estimates."""
    low, high = fit.share_interval
    variation = "Visits vary with a log SD of {:.2f} (90% interval {:.2f} to {:.2f}).".format(
        fit.visit_sd, *fit.visit_sd_interval
    )
    variation += (
        " Changes common to both arms are not counted as a response."
        if fit.visit_effects
        else " No control has a reading after the dose, so the fit assumes no drift or batch effect: one could "
        "pass for a response."
    )
    if not fit.shows_response:
        return Sentence(
            "These data hold no convincing evidence that anyone responds. With 95% probability, at most "
            f"{max(high, 0.01):.0%} of intensified participants rise as the prior describes. {variation}"
        )
    earlier_peak, fitted_peak = (
        compute_population_intervals(prior)["peak"].median for prior in (fit.before, fit.prior)
    )
    return Sentence(
        f"About {fit.responder_share:.0%} of intensified participants respond (90% interval {low:.0%} to "
        f"{high:.0%}). A typical responder peaks at {format_significant(fitted_peak)}"
        f" circles per million {fit.denominator}, against "
        f"{format_significant(earlier_peak)} in the earlier prior. {variation}"
    )


def build_prior_parts(fit: PilotFit) -> list[Part]:
    """Return charts and a table of the earlier prior against the one in `fit`."""
    earlier, fitted = compute_population_intervals(fit.before), compute_population_intervals(fit.prior)
    columns = [
        Column("Median (90% of responders)"),
        Column(_EARLIER_LABEL, "{}"),
        Column(_FITTED_LABEL, "{}"),
    ]
    rows = [
        (
            f"{_format_quantity_label(name)} ({quantity.unit})",
            _format_interval(earlier[name]),
            _format_interval(fitted[name]),
        )
        for name, quantity in QUANTITIES.items()
    ]
    note = (
        "* Readings do not fix these one by one: the 2-LTR half-life trades against the drug effect, and R "
        "against A, so they lean on the earlier prior. Flat participants sit at a median of "
        f"{format_significant(fit.flat_median)} per million {fit.denominator}, with a log SD of {fit.flat_sd:.2f}."
    )
    return [
        _build_curves_chart(fit),
        _build_ranges_chart(earlier, fitted),
        Table("pilot-prior", "Responders, before and after the pilot", columns, rows),
        Sentence(note, "note"),
    ]


def _build_curves_chart(fit: PilotFit) -> Chart:
    """Return the median curve and 90% band of responders under the earlier and the fitted prior."""
    scale, days = participant_charts.build_day_scale(fit.days), np.array(fit.days)
    traces, bands = [], []
    for name, prior in ((_EARLIER_LABEL, fit.before), (_FITTED_LABEL, fit.prior)):
        log_concentration = kinetics.compute_log_concentration(
            sample_typical_patients(prior), days[:, None], prior.death_rate
        )
        bands.append(np.exp(compute_percentiles(log_concentration)))
        traces += participant_charts.build_band_traces(
            scale(days), bands[-1], _COLOURS[name], name, "dash" if name == _EARLIER_LABEL else "solid"
        )
    figure = theme.build_figure(
        "A responder's curve, before and after the pilot",
        traces,
        xaxis=scale.build_axis(sparse=True),
        yaxis=theme.build_log_axis(
            f"2-LTR circles per million {theme.escape_label(fit.denominator)}",
            np.min(bands) / 1.3,
            np.max(bands) * 1.3,
        ),
    )
    return Chart("pilot-curves", figure, "Lines are medians, and each band holds 90% of responders.")


def _build_ranges_chart(earlier: dict[str, Interval], fitted: dict[str, Interval]) -> Chart:
    """Return each quantity's `earlier` and `fitted` interval, relative to its earlier median."""
    traces, extremes = [], [0.5, 2.0]
    for name, intervals, row_offset in ((_EARLIER_LABEL, earlier, -0.16), (_FITTED_LABEL, fitted, 0.16)):
        low, median, high = np.array([np.divide(intervals[key], earlier[key].median) for key in QUANTITIES]).T
        extremes += [low.min(), high.max()]
        error = {"array": theme.round_values(high - median), "arrayminus": theme.round_values(median - low)}
        error_x = {**error, "color": _COLOURS[name], "thickness": 3, "width": 0}
        rows = np.arange(len(median)) + row_offset
        symbol = "circle" if name == _FITTED_LABEL else "diamond"
        traces.append(
            theme.build_markers(
                median, rows, _COLOURS[name], name, 11, symbol, error_x=error_x, hoverinfo="x"
            )
        )
    figure = theme.build_figure(
        "What the pilot moved, and what it narrowed",
        traces,
        xaxis=theme.build_log_axis("Times the earlier median", min(extremes) / 1.2, max(extremes) * 1.2),
        yaxis=theme.build_row_axis([_format_quantity_label(name) for name in QUANTITIES]),
    )
    return Chart("pilot-ranges", figure, "Bars hold 90% of responders. * leans on the earlier prior.")


def _rank_participants(fit: PilotFit) -> list[ParticipantFit]:
    """Return poor fits first, as they need review; then intensified participants by evidence; then controls."""
    return sorted(
        fit.participants,
        key=lambda participant: (not participant.poor_fit, participant.control, -participant.log10_evidence),
    )


def count_pages(fit: PilotFit) -> int:
    """Return the number of pages of participant panels for `fit`."""
    return participant_charts.count_pages(len(fit.participants))


def build_participants_chart(fit: PilotFit, page: int) -> Chart:
    """Return one panel for each participant of `fit` on `page`, counted from 1."""
    panels = [
        participant_charts.Panel(
            participant.name,
            _format_status(participant),
            participant.probability > 0.5,
            participant.points,
            participant.curve,
        )
        for participant in _rank_participants(fit)
    ]
    figure = participant_charts.build_panel_figure(panels, fit.days, page, fit.denominator)
    caption = (
        "Dots are readings; an open circle is a non-detect, a triangle is below its limit and a cross is "
        "probably wrong. The band holds "
        "the true level with 90% probability. Poor fits come first, then the likeliest responders."
    )
    return Chart("pilot-participants", figure, caption, wide=True)


def build_participants_table(fit: PilotFit) -> Table:
    """Return each participant's status, evidence and intervals; a likely non-responder has only a baseline."""
    columns = [
        Column("Participant"),
        Column("Finding"),
        Column("Evidence for a response (log₁₀ ratio)", "{:.1f}"),
        *(Column(_format_quantity_label(name), "{}") for name in QUANTITIES),
    ]

    def format_intervals(participant: ParticipantFit) -> list[str | None]:
        if participant.probability > 0.5:
            return [_format_interval(participant.if_responder[name], "\n") for name in QUANTITIES]
        return [
            _format_interval(participant.if_flat, "\n") if name == "baseline" else None for name in QUANTITIES
        ]

    rows = [
        (
            participant.name,
            _format_status(participant),
            participant.log10_evidence,
            *format_intervals(participant),
        )
        for participant in _rank_participants(fit)
    ]
    title = f"Each participant: median (90% interval), with levels per million {fit.denominator} and half-lives in days"
    return Table("pilot-participants", title, columns, rows)


def _format_status(participant: ParticipantFit) -> str:
    """Return "Control" or the probability that `participant` responds, and flag a poor fit."""
    probability = participant.probability
    percentage = (
        "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
    )
    return ("Control" if participant.control else f"Responder: {percentage}") + (
        ", poor fit" if participant.poor_fit else ""
    )


def _format_quantity_label(name: str) -> str:
    """Return the label of quantity `name`, with an asterisk if it is not identifiable."""
    return QUANTITIES[name].label + ("" if name in IDENTIFIABLE_QUANTITIES else "*")


def _format_interval(interval: Interval, separator: str = " ") -> str:
    """Return the median of `interval`, `separator`, and its limits in parentheses."""
    low, median, high = map(format_significant, interval)
    return f"{median}{separator}({low}–{high})"
