"""The output of `python -m hivdash.reproduce`."""

import os
import subprocess
import sys

import pytest

from hivdash import ekld
from hivdash.papers.studies import to_paper_assay
from testkit.samples import REFERENCE


@pytest.mark.slow
def test_reproduce_command_prints_tables_and_verdicts():
    command = [sys.executable, "-m", "hivdash.reproduce", "--method", "exact"]
    windows_environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    output = subprocess.run(
        command, env=windows_environment, stdout=subprocess.PIPE, check=True
    ).stdout.decode()
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]
    assert "only Table 5 is a test" in output

    values = {
        (row[1].replace(",", ""), row[2].lower()): row[3:5] for row in rows if row[2] in ("qPCR", "ddPCR")
    }
    published = [row for row in REFERENCE if row["paper"]]
    assert len(values) == len(published) == 24
    for row in published:
        paper_bits, computed_bits = values[row["days"], row["assay"]]
        assert paper_bits == row["paper"]
        assert float(computed_bits) == pytest.approx(
            ekld(row["days"], to_paper_assay(row["assay"])).bits, abs=0.005
        )

    # The independent reference values determine these verdicts.
    verdicts = {row[1]: "Holds" in row[2] for row in rows if row[0] in ("2017", "2018")}
    assert verdicts["Every optimal four-sample schedule beats Hatano's."]
    assert verdicts["A is the best classical criterion for four samples."]
    assert not verdicts["Under ddPCR, T beats A and E for six samples."]
    assert not verdicts["The paper's four EKLD days beat the classical ones under ddPCR."]
