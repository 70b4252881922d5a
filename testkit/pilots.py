"""Simulated pilot files in which nobody responds."""

import numpy as np


def simulate_flat_pilot(baseline, visit_sd, days, participant_count, seed=0):
    """Return CSV text of Poisson counts in a million cells on `days`, for `participant_count` non-responders.

    Levels have the median `baseline` and a log SD of 0.8 between participants; `visit_sd` is the log SD between
    visits.
    """
    rng = np.random.default_rng(seed)
    levels = baseline * rng.lognormal(0, 0.8, (participant_count, 1))
    counts = rng.poisson(levels * rng.lognormal(0, visit_sd, (participant_count, len(days))))
    rows = [
        f"p{participant},{days[visit]},{count}\n" for (participant, visit), count in np.ndenumerate(counts)
    ]
    return "id,day,copies\n" + "".join(rows)
