"""The assays. A new one is a subclass of `Assay` in its own file, listed in ASSAYS."""

from hivdash.core.errors import InputError, format_value
from hivdash.model.assays.base import NOISE_CHANNELS, Assay
from hivdash.model.assays.ddpcr import DdPCR
from hivdash.model.assays.qpcr import QPCR

__all__ = ["ASSAYS", "NOISE_CHANNELS", "QPCR", "Assay", "DdPCR", "to_assay"]

ASSAYS: dict[str, type[Assay]] = {assay.name: assay for assay in (QPCR, DdPCR)}


def to_assay(assay: str | Assay) -> Assay:
    """Return `assay`, or the default assay of that name. Raise `InputError` for any other value."""
    if isinstance(assay, Assay):
        return assay
    if isinstance(assay, str) and assay.lower() in ASSAYS:
        return ASSAYS[assay.lower()]()
    raise InputError(
        f'assay must be "qpcr", "ddpcr", hivdash.QPCR(...) or hivdash.DdPCR(...), not {format_value(assay)}.'
    )
