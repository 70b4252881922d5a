"""Participants per arm from an independent prototype, good to about 5%, with ddPCR and full attendance."""

import hivdash
from hivdash import DdPCR
from hivdash.model.prior import PRESETS

FULL_ATTENDANCE_PLAN = hivdash.TrialPlan(dropout=0, miss_chance=0)
# Each case's assay, preset prior and responder share.
CASES = {
    "16%": (DdPCR(), "default", 0.16),
    "30%": (DdPCR(), "default", 0.3),
    "30%, modest, variation 0.5": (DdPCR(visit_sd=0.5), "modest", 0.3),
    "30%, slow": (DdPCR(), "slow", 0.3),
    "30%, noisy": (DdPCR(visit_sd=0.7, background=0.5), "default", 0.3),
}
PROTOTYPE_SIZES = {
    ((0, 7, 14, 56), "ratio"): (97, 35, 274, 39, 57),
    ((0, 7, 14, 56), "score"): (48, 24, 91, 28, 30),
    ((0, 2, 4, 9, 14, 28), "ratio"): (68, 28, 103, 39, 39),
    ((0, 2, 4, 9, 14, 28), "score"): (44, 21, 34, 28, 24),
    ((0, 2, 3, 28), "ratio"): (67, 28, 77, 50, 37),
    ((0, 2, 3, 28), "score"): (45, 22, 34, 31, 25),
    ((-7, 0, 2, 3), "ratio"): (59, 25, 55, 41, 32),
    ((-7, 0, 2, 3), "score"): (42, 21, 31, 27, 24),
}


def compute_sizes(days, test):
    """Return hivdash's participants per arm for `days` and `test`, in each of `CASES`."""
    return [
        hivdash.detection(
            days, assay, PRESETS[preset].prior, plan=FULL_ATTENDANCE_PLAN, test=test, responder_share=share
        ).participants_per_arm
        for assay, preset, share in CASES.values()
    ]
