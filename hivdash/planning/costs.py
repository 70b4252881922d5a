"""The unit costs of a trial."""

from typing import Annotated

from hivdash.core.errors import InputError
from hivdash.core.validation import InputModel, require_float

MAX_UNIT_COST = 1e9


class Costs(InputModel):
    """Unit costs per participant, in any one currency. The defaults are placeholders, not quotations.

    An assay's price is for the cells that the assay states, and scales with them. Instances are immutable;
    `replace(**changes)` returns a validated copy.

    Parameters
    ----------
    visit : float, default 150
        Cost of one visit without its assay, 0 to 1e9.
    qpcr : float, default 30
        Price of one qPCR assay, 0 to 1e9.
    ddpcr : float, default 90
        Price of one ddPCR assay, 0 to 1e9.
    enrolment : float, default 1500
        Cost of enrolling one participant, 0 to 1e9.

    Raises
    ------
    InputError
        If an argument is invalid.
    """

    visit: Annotated[float, require_float("The cost of a visit", 0, MAX_UNIT_COST)] = 150.0
    qpcr: Annotated[float, require_float("The cost of a qPCR assay", 0, MAX_UNIT_COST)] = 30.0
    ddpcr: Annotated[float, require_float("The cost of a ddPCR assay", 0, MAX_UNIT_COST)] = 90.0
    enrolment: Annotated[float, require_float("The cost of an enrolment", 0, MAX_UNIT_COST)] = 1500.0

    def get_assay_price(self, assay: str) -> float:
        """Return the price of `assay`, "qpcr" or "ddpcr". Raise `InputError` for any other name."""
        if assay not in ("qpcr", "ddpcr"):
            raise InputError(f"Costs has prices for qPCR and ddPCR only, not for {assay}.")
        return float(getattr(self, assay))

    def compute_visit_cost(self, visit_count: int, assay: str, cell_ratio: float = 1.0) -> float:
        """Return the cost of `visit_count` visits, each with an `assay` of `cell_ratio` times the stated cells."""
        return visit_count * (self.visit + self.get_assay_price(assay) * cell_ratio)


def to_costs(costs: Costs | None) -> Costs:
    """Return `costs`, or the defaults if it is None. Raise `InputError` for any other type."""
    if costs is not None and not isinstance(costs, Costs):
        raise InputError("costs must be a hivdash.Costs, or None for the defaults.")
    return costs or Costs()
