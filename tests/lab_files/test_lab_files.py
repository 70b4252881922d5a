"""Synthetic files in the layouts of instruments and trial databases, which all hold the same data."""

from pathlib import Path

import pytest

from hivdash import InputError, read_pilot
from hivdash.lab_files.options import Question
from testkit.spreadsheets import get_series, read_with_answers

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "samples" / "lab-files"
DAYS = (0, 2, 7, 28)
COUNTS = [(1, 30, 12, 0), (0, 2, 1, 1), (2, 1, 0, 3)]
PER_MILLION = [[2 * count for count in counts] for counts in COUNTS]
CENSORED = [[value if value >= 5 else "<5" for value in values] for values in PER_MILLION]
NONMEM = {"time_unit": "days", "control": "0"}
FILES = {
    "adam_two_params.csv": (PER_MILLION, True, {}),
    "blq_words.csv": (CENSORED, True, {}),
    "nonmem_cens_mdv.csv": (CENSORED, True, NONMEM),
    "nonmem_dots.csv": (CENSORED, True, NONMEM),
    "qiacuity_annotated.csv": (COUNTS, False, {}),
    "qiacuity_sep_line.csv": (COUNTS, False, {}),
    "quantasoft_annotated.csv": (COUNTS, True, {}),
    "quantasoft_merged_wells.csv": (COUNTS, False, {}),
    "quantasoft_sample_names.csv": (COUNTS, False, {}),
    "quantstudio_undetermined.txt": (PER_MILLION, False, {"cells_per_well": 500_000}),
    "qxmanager_cp1252.csv": (COUNTS, True, {}),
    "qxmanager_ntc.csv": (COUNTS, True, {}),
    "qxmanager_one_target.csv": (COUNTS, True, {}),
    "qxmanager_reference_ntc.csv": (COUNTS, True, {"dilution": 1}),
    "redcap_events.csv": (PER_MILLION, True, {"control": "arm_2"}),
    "sdtm_blq.csv": (CENSORED, True, {}),
    "unicode_text.txt": (PER_MILLION, True, {}),
    "visit_dates.csv": (PER_MILLION, True, {}),
}


@pytest.mark.parametrize("name", FILES)
def test_sample_file_gives_expected_readings_and_questions(name):
    values, has_arms, answers = FILES[name]
    pilot, question_keywords = read_with_answers([((SAMPLE_DIRECTORY / name).read_bytes(), name)], answers)
    expected = [
        (has_arms and index == 2, list(zip(DAYS, row, strict=True))) for index, row in enumerate(values)
    ]
    assert list(get_series(pilot).values()) == expected
    assert (question_keywords, pilot.has_arms) == (set(answers), has_arms)
    assert pilot.assay == ("ddpcr" if values is COUNTS else "qpcr" if "quantstudio" in name else None)


def test_days_without_zero_raise_first_dose_question():
    with pytest.raises(Question, match="first_dose_day: 1, 0") as raised:
        read_pilot(SAMPLE_DIRECTORY / "study_day_one.csv")
    assert (raised.value.keyword, raised.value.choices) == ("first_dose_day", (1, 0))
    pilot = read_pilot(SAMPLE_DIRECTORY / "study_day_one.csv", first_dose_day=1)
    assert [reading.day for reading in pilot.participants[0].readings] == [-14, *DAYS]


def test_merged_rows_do_not_count_droplets_twice():
    pilot = read_pilot(SAMPLE_DIRECTORY / "quantasoft_merged_wells.csv")
    assert {(reading.droplets, reading.million_cells) for reading in pilot.readings} == {(36_000, 0.5)}


def test_uncomputed_formulas_are_rejected():
    with pytest.raises(InputError, match=r"never computed\. Open the workbook"):
        read_pilot(SAMPLE_DIRECTORY / "uncomputed_formulas.xlsx")


def test_concentration_per_microlitre_is_rejected():
    with pytest.raises(InputError, match="not copies per cell"):
        read_pilot(
            SAMPLE_DIRECTORY / "qxmanager_one_target.csv", reading="Conc(copies/µL)", per="million cells"
        )
