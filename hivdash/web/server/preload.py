"""Builds the lookup tables that every score and job needs, so that no request or job waits for them.

This runs at import, because importing modules is a fork server's only preload mechanism.
"""

import gc

from hivdash.core.memory import release_memory
from hivdash.design.schema import Design
from hivdash.inference.cohort import SimulationContext
from hivdash.inference.ekld import estimate_ekld
from hivdash.trial.detection import choose_trial


def _warm_caches() -> None:
    """Run a small estimate for each default assay, and one small trial."""
    design = Design()
    for assay in design.assays:
        context = SimulationContext(assay, design.prior, design.seed)
        for variant in (context, SimulationContext(assay.with_paper_settings(), design.prior, design.seed)):
            estimate_ekld(design.days[:2], variant, participant_count=128)
    choose_trial(design.days[:2], design.context, design.plan, fixed_size=2)


_warm_caches()
# Garbage collection writes to every object that it visits, which would defeat copy-on-write after a fork.
gc.freeze()
release_memory()
