"""Sample files and a Hypothesis strategy that several tests share."""

import csv
from pathlib import Path

from hypothesis import strategies as st

with (Path(__file__).parents[1] / "tests" / "samples" / "reference.csv").open() as file:
    REFERENCE = list(csv.DictReader(file))


def format_reference_id(row):
    """Return the pytest id for `row` of the reference table."""
    return f"{row['schedule']} {row['assay']}"


SAMPLE_DESIGN_PATH = Path(__file__).parents[1] / "tests" / "samples" / "design-format-1.json"
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(10**400),
    lambda children: (
        st.lists(children, max_size=6) | st.dictionaries(st.text(max_size=5), children, max_size=3)
    ),
)
