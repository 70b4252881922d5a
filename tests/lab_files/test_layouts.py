"""Common table layouts. Each holds the same readings, and raises questions only where it is ambiguous."""
# ruff: noqa: E501

import pytest

from hivdash import InputError
from testkit.spreadsheets import create_workbook, get_series, read_files, read_with_answers

EXPECTED = {"P1": (False, [(0, 2), (7, 60), (14, 24)]), "P2": (True, [(0, 4), (7, 1), (14, 0)])}
ROWS = [
    (name, control, day, value) for name, (control, readings) in EXPECTED.items() for day, value in readings
]
DAYS = "Day 0,Day 7,Day 14"
P1_VALUES, P2_VALUES = "2,60,24", "4,1,0"
WIDE = f"ID,Arm,{DAYS}\nP1,RAL,{P1_VALUES}\nP2,Placebo,{P2_VALUES}\n"
HEADER = "id,arm,day,2-LTR copies/10^6 cells"
LINE = "{id},{arm},{day},{value}"


def make_long_table(header, *lines, end=""):
    """Return CSV text: `header`, each template in `lines` formatted for each reading, and `end`."""
    body = [
        line.format(id=name, arm="placebo" if control else "raltegravir", code=int(not control), day=day, value=value,
                    week=day // 7, study=day + 1, date=day + 2, tenth=value / 10, late=day + 10)
        for name, control, day, value in ROWS
        for line in lines
    ]  # fmt: skip
    return "\n".join([header, *body, end])


LAYOUTS = {
    "a day over bare numbers": (create_workbook(f"ID,Arm,Day,<<,<<\n^^,^^,0,7,14\nP1,RAL,{P1_VALUES}\nP2,PBO,{P2_VALUES}"), {}),
    "a week over bare numbers, as text": (f"ID,Arm,Week,,\n,,0,1,2\nP1,RAL,{P1_VALUES}\nP2,PBO,{P2_VALUES}", {}),
    "a unit named once": (WIDE.replace(DAYS, "Week 0,1,2"), {}),
    "a unit in the corner": (f"Week,,0,1,2\nP1,RAL,{P1_VALUES}\nP2,Placebo,{P2_VALUES}", {}),
    "no heading over the names": (f",,{DAYS}\nP1,RAL,{P1_VALUES}\nP2,Placebo,{P2_VALUES}", {}),
    "days after a number of weeks": (WIDE.replace(DAYS, "Baseline (Day 0),1 week (day 7),2 weeks (day 14)"), {}),
    "days with their weeks": (WIDE.replace(DAYS, "Baseline (Day 0),Week 1 (Day 7),Visit 3 (day 14)"), {}),
    "a baseline on day 1": (WIDE.replace(DAYS, "Baseline (Day 1),Day 8,Day 15"), {}),
    "days from 1": (WIDE.replace(DAYS, "D1,D8,D15"), {"first_dose_day": 1}),
    "a month": (WIDE.replace(DAYS, "Baseline,Week 1,Month 0.5"), {"visit_days": {"Month 0.5": 14}}),
    "named visits": (WIDE.replace(DAYS, "BL,V2,EOS"), {"visit_days": {"V2": 7, "EOS": 14}}),
    "an unknown visit": (WIDE.replace("Day 14", "Last visit"), {"visit_days": {"Last visit": 14}}),
    "variable names": (WIDE.replace(DAYS, "ltr_d0,ltr_d7,ltr_d14"), {}),
    "covariates": (f"ID,Age,Arm,Baseline CD4 count,{DAYS},Peak,Mean\nP1,41,RAL,512,{P1_VALUES},60,28.7\nP2,37,PBO,640,{P2_VALUES},4,1.7", {}),
    "analytes under each day": (
        create_workbook("ID,Arm,Day 0,<<,Day 7,<<,Day 14,<<\n,,2-LTR,Total DNA,2-LTR,Total DNA,2-LTR,Total DNA\n"
                 "P1,RAL,2,900,60,910,24,920\nP2,PBO,4,500,1,510,0,520"), {}),
    "analytes over their days, as text": (
        f",,Total HIV DNA,,,2-LTR,,\nID,Arm,{DAYS},{DAYS}\nP1,RAL,9,9,9,{P1_VALUES}\nP2,PBO,8,8,8,{P2_VALUES}", {}),
    "days twice with no label": (
        f"ID,Arm,{DAYS},{DAYS}\nP1,RAL,{P1_VALUES},9,9,9\nP2,PBO,{P2_VALUES},8,8,8", {"keep": {"heading": "the days"}}),
    "unknown analytes": (
        f",,Assay X,,,Assay Y,,\nID,Arm,{DAYS},{DAYS}\nP1,RAL,9,9,9,{P1_VALUES}\nP2,PBO,8,8,8,{P2_VALUES}", {"target": "Assay Y"}),
    "a block per analyte": ("Total HIV DNA\n" + WIDE.replace(P1_VALUES, "9,9,9") + "\n2-LTR circles\n" + WIDE, {}),
    "an unlabelled block, then another analyte": (WIDE + "\nIntegrated DNA\n" + WIDE.replace(P1_VALUES, "9,9,9"), {}),
    "a block per arm": (f"Intensified arm (n=1)\nID,{DAYS}\nP1,{P1_VALUES}\nControl arm (n=1)\nID,{DAYS}\nP2,{P2_VALUES}", {}),
    "arms as section rows": (f"ID,{DAYS}\nRaltegravir\nP1,{P1_VALUES}\nMean,{P1_VALUES}\n\nPlacebo\nP2,{P2_VALUES}\nMean,{P2_VALUES}", {}),
    "blocks with unknown labels": (f"Group A\nID,{DAYS}\nP1,{P1_VALUES}\n\nGroup B\nID,{DAYS}\nP2,{P2_VALUES}", {"control": "Group B"}),
    "arms in the corner": (f"Raltegravir,{DAYS}\nP1,{P1_VALUES}\n\nPlacebo,{DAYS}\nP2,{P2_VALUES}", {}),
    "blocks side by side": (f"Raltegravir,,,,,Placebo\nID,{DAYS},,ID,{DAYS}\nP1,{P1_VALUES},,P2,{P2_VALUES}", {}),
    "a sheet per arm": (create_workbook(Active=f"ID,{DAYS}\nP1,{P1_VALUES}", Placebo=f"ID,{DAYS}\nP2,{P2_VALUES}"), {}),
    "a sheet per analyte": (create_workbook(**{"Total DNA": WIDE.replace(P1_VALUES, "9,9,9"), "2-LTR": WIDE}), {}),
    "a sheet per visit": (
        create_workbook(**{f"Day {day}": f"ID,Arm,2-LTR\nP1,RAL,{a}\nP2,PBO,{b}" for day, a, b in ((0, 2, 4), (7, 60, 1), (14, 24, 0))}), {}),
    "a sheet per participant, and one of arms": (
        create_workbook(P1="Day,2-LTR\n0,2\n7,60\n14,24", P2="Day,2-LTR\n0,4\n7,1\n14,0", Key="Patient,Arm\nP1,RAL\nP2,PBO"), {}),
    "a block per participant": ("Patient P1\nDay,Arm,Copies\n0,RAL,2\n7,,60\n14,,24\nPatient P2\nDay,Arm,Copies\n0,PBO,4\n7,,1\n14,,0", {}),
    "a raw and a cleaned sheet": (create_workbook(Raw=WIDE.replace(P1_VALUES, "9,9,9"), Clean=WIDE), {"sheet": "Clean"}),
    "a summary below": (WIDE + "\nDay,Mean,SD\n0,3,1.4\n7,30.5,41\n14,12,17", {}),
    "sideways": ("Patient,P1,P2\nArm,RAL,Placebo\nDay 0,2,4\nDay 7,60,1\nDay 14,24,0", {}),
    "Prism with groups": (create_workbook(",Raltegravir,Placebo\nWeek,P1,P2\n0,2,4\n1,60,1\n2,24,0"), {}),
    "a long table sideways": ("Patient,P1,P1,P1,P2,P2,P2\nArm,RAL,RAL,RAL,PBO,PBO,PBO\nDay,0,7,14,0,7,14\n2-LTR,2,60,24,4,1,0", {}),
    "names written once": ("id,arm,day,2-LTR\nP1,RAL,0,2\n,,7,60\n,,14,24\nP2,PBO,0,4\n,,7,1\n,,14,0", {}),
    "days written once": ("day,id,arm,2-LTR\n0,P1,RAL,2\n,P2,PBO,4\n7,P1,RAL,60\n,P2,PBO,1\n14,P1,RAL,24\n,P2,PBO,0", {}),
    "names as section rows": ("id,arm,day,2-LTR\nP1\n,RAL,0,2\n,,7,60\n,,14,24\nP2\n,PBO,0,4\n,,7,1\n,,14,0", {}),
    "other analytes in columns": (make_long_table(HEADER + ",Total HIV DNA copies/10^6 cells,CD4 count,VL", LINE + ",900,500,<20"), {}),
    "a log column beside": (make_long_table(HEADER + ",log10 2-LTR copies/10^6 cells", LINE + ",1"), {}),
    "analytes under an unknown heading": (make_long_table(HEADER[:11] + "Value,What", LINE + ",2LTR", "{id},{arm},{day},900,gag"), {}),
    "coded analytes": (make_long_table(HEADER[:11] + "DV,DVID", LINE + ",2", "{id},{arm},{day},900,1"), {"target": "2"}),
    "an unknown column that differs": (make_long_table(HEADER + ",Primers", LINE + ",set A", "{id},{arm},{day},900,set B"), {"keep": {"Primers": "set A"}}),
    "an unknown code that differs": (make_long_table(HEADER + ",Ch", LINE + ",1", "{id},{arm},{day},900,2"), {"keep": {"Ch": "1"}}),
    "two tissues": (make_long_table(HEADER + ",Tissue", LINE + ",blood", "{id},{arm},{late},900,ileum"), {"keep": {"Tissue": "blood"}}),
    "two kinds of cell": (
        make_long_table(HEADER[:11] + "Result,Unit", LINE + ",copies/10^6 PBMC", "{id},{arm},{day},9,copies/10^6 CD4"), {"keep": {"kind of cell": "PBMC"}}),
    "per hundred thousand": (make_long_table("id,arm,day,2-LTR per 100000 cells", "{id},{arm},{day},{tenth}"), {}),
    "a unit in each row": (make_long_table("id,arm,day,result,units", "{id},{arm},{day},{tenth},copies/10^5 cells"), {}),
    "copies in a sample": (make_long_table("id,arm,day,copies,cells", "{id},{arm},{day},{tenth},100000"), {"per": "sample"}),
    "per 150,000 cells": ('"2-LTR copies per 150,000 cells"\n' + WIDE.replace(P1_VALUES, "0.3,9,3.6").replace(P2_VALUES, "0.6,0.15,0"), {}),
    "rows that are no participant's": (WIDE + "LOQ,,5,5,5\np-value,,0.3,0.2,0.1\nNTC,,0,0,0", {"rows": "leave out"}),
    "one name spelt two ways": (make_long_table(HEADER, LINE).replace("P1,raltegravir,7", "P-01,raltegravir,7"), {"similar_names": "same"}),
    "a column that marks an arm": (make_long_table("id,Raltegravir,day,2-LTR", "{id},{code},{day},{value}"), {"control": "0"}),
    "a reason for exclusion": (make_long_table(HEADER + ",Exclusion reason", LINE + ",", end="P1,,21,900,low DNA"), {"rows": "leave out"}),
    "an unknown yes or no": (make_long_table(HEADER + ",Good", LINE + ",Y", end="P1,,21,900,N"), {"rows": {"Good: N": "leave out"}}),
    "a flag for each day": (f"ID,Arm,{DAYS},Day 21,Day 21 excluded\nP1,RAL,{P1_VALUES},9,yes\nP2,PBO,{P2_VALUES},,no", {}),
    "excluded rows": (make_long_table(HEADER + ",Excluded", LINE + ",no", "{id},{arm},{day},900,yes"), {}),
    "included rows": (make_long_table(HEADER + ",QC pass", LINE + ",TRUE", "{id},{arm},{day},900,FALSE"), {}),
    "failed rows": (make_long_table(HEADER + ",QC", LINE + ",Pass", "{id},{arm},{late},900,Fail"), {}),
    "a doubtful status": (make_long_table(HEADER + ",Status", LINE + ",OK", "{id},{arm},{late},900,Check"), {"rows": {"Status: Check": "leave out"}}),
    "a doubtful note": (make_long_table(HEADER + ",Notes", LINE + ",", end="P1,,21,900,contaminated"), {"rows": "leave out"}),
    "an unknown flag": (make_long_table(HEADER + ",Haemolysed", LINE + ",N", end="P1,,21,900,Y"), {"rows": "leave out"}),
    "an unknown word": (make_long_table(HEADER, LINE, end="P1,,21,QNS"), {"words": {"QNS": "missed"}}),
    "planned and actual days": (make_long_table("id,arm,planned day,actual day,2-LTR", "{id},{arm},{late},{day},{value}"), {}),
    "weeks beside days": (make_long_table("id,arm,visit,week,day,2-LTR", "{id},{arm},{study},{week},{day},{value}"), {}),
    "numbered visits": (
        make_long_table("id,arm,visit,2-LTR", "{id},{arm},{week},{value}"), {"time_unit": "visits", "visit_days": {"0": 0, "1": 7, "2": 14}}),
    "dates that show their order": (make_long_table("id,arm,Date of first dose,Sample date,2-LTR", "{id},{arm},02/03/2026,{date}/03/2026,{value}"), {}),
    "SAS dates": (make_long_table("USUBJID,TRT01P,TRTSDT,ADT,AVAL", "{id},{arm},02MAR2026,{date}MAR2026,{value}"), {}),
    "dates alone": (make_long_table("id,arm,date,2-LTR", "{id},{arm},2026-03-{date},{value}"), {"first_dose": "first visit"}),
    "SDTM": (
        make_long_table("STUDYID,DOMAIN,USUBJID,ARM,LBSEQ,LBTESTCD,LBTEST,LBORRES,LBORRESU,LBSTRESC,LBSTRESN,LBSTRESU,LBSTAT,VISITNUM,VISIT,LBDTC,LBDY",
             "S,LB,{id},{arm},1,HIV2LTR,HIV-1 2-LTR Circles,{tenth},copies/10^5 cells,{value},{value},copies/10^6 cells,,{week},WEEK {week},2026-03-{date},{study}",
             "S,LB,{id},{arm},2,CD4,CD4,500,cells/uL,500,500,cells/uL,,{week},WEEK {week},2026-03-{date},{study}"), {}),
    "ADaM with imputed rows": (
        make_long_table("USUBJID,TRTP,PARAM,ADY,AVAL,BASE,CHG,DTYPE,ANL01FL", "{id},{arm},2-LTR circles (copies/10^6 cells),{study},{value},2,1,,Y",
             "{id},{arm},2-LTR circles (copies/10^6 cells),{late},9,2,1,LOCF,Y"), {}),
    "NONMEM with spaces and a late dose": (
        make_long_table("C ID TIME DV AMT EVID TRT", ". {id} {late} {value} . 0 {code}", end=". P1 10 . 400 1 1\nC P1 12 99 . 0 1"),
        {"time_unit": "days", "control": "0"}),
    "NONMEM with a dose of nobody's": (
        make_long_table("ID,Arm,TIME,DV,EVID", LINE + ",0", end="Test,,0,.,1"), {"time_unit": "days", "rows": "leave out"}),
    "REDCap's labels": (
        make_long_table("Record ID,Event Name,2-LTR copies per million cells,Complete?", "{id},Week {week} (Arm {code}: {arm}),{value},Complete"), {}),
    "REDCap with one arm and a form for the group": (
        make_long_table("record_id,redcap_event_name,redcap_repeat_instance,group,ltr_copies", "{id},day_{day}_arm_1,,,{value}",
             end="P1,enrollment_arm_1,,1,\nP2,enrollment_arm_1,,2,"), {"control": "2"}),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_gives_expected_readings_and_questions(name):
    file, answers = LAYOUTS[name]
    pilot, question_keywords = read_with_answers([file], answers)
    assert (get_series(pilot), question_keywords) == (EXPECTED, set(answers))


REPLICATED = {
    "merged days": create_workbook("ID,Day 0,<<,Day 7,<<,Notes\nP1,1,2,3,4,"),
    "merged days saved as text": "ID,Day 0,,Day 7,\nP1,1,2,3,4",
    "repeated days": "ID,Day 0,Day 0,Day 7,Day 7\nP1,1,2,3,4",
    "marked days": "ID,Day 0 rep 1,Day 0 rep 2,Day 7 rep 1,Day 7 rep 2\nP1,1,2,3,4",
    "numbers under days": create_workbook("ID,Day 0,<<,Day 7,<<\n,1,2,1,2\nP1,1,2,3,4"),
    "a mean under each day": "ID,Day 0,,,Day 7,,\n,A,B,Mean,A,B,Mean\nP1,1,2,1.5,3,4,3.5",
    "a mean beside": "ID,Day,Rep 1,Rep 2,Mean,SD\nP1,0,1,2,1.5,0.7\nP1,7,3,4,3.5,0.7",
    "a mean below": "ID,Day,Replicate,2-LTR\nP1,0,1,1\nP1,0,2,2\nP1,0,mean,1.5\nP1,7,1,3\nP1,7,2,4\nP1,7,mean,3.5",
    "rows": "ID,Rep,Day 0,Day 7\nP1,a,1,3\n,b,2,4",
    "Prism": create_workbook("Day,P1,<<\n0,1,2\n7,3,4"),
    "Prism saved as text": "Day,P1,,P2,\n0,1,2,,\n7,3,4,,",
}


@pytest.mark.parametrize("file", REPLICATED.values(), ids=REPLICATED)
def test_replicates_are_read_without_their_mean(file):
    assert get_series(read_files(file, without_readings="randomised")) == {
        "P1": (False, [(0, 1), (0, 2), (7, 3), (7, 4)])
    }


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("2-LTR,LLOQ", "<LLOQ,5"),
        ("2-LTR,BLQ,LOQ", "2.5,1,5"),
        ("2-LTR,Below LOQ,LOQ", ",yes,5"),
        ("2-LTR,Censored", "5,TRUE"),
        ("Qualifier,2-LTR", "<,5"),
        ("Op,2-LTR", "<,5"),
        ("2-LTR,Flag,Limit of quantification", "0,BLQ,5"),
        ("2-LTR,LOD", "<LOD,5"),
        ("AVAL,AVALC", "2.5,<5"),
    ],
)
def test_limit_is_parsed_from_any_column(heading, cells):
    assert get_series(read_files(f"id,day,{heading}\nP1,0,{cells}")) == {"P1": (False, [(0, "<5")])}


@pytest.mark.parametrize(
    ("file", "answers"),
    [
        ("log10 2-LTR copies per million PBMC\nID,Day 0,Day 7\nP1,0,2", {}),
        ("ID,Day,2-LTR (log₁₀ copies/10⁶ cells)\nP1,0,0\nP1,7,2", {}),
        ("ID,Day,Result,Unit\nP1,0,0,log10 copies/10^6 cells\nP1,7,100,copies/10^6 cells", {}),
        ("ID,Day,log 2-LTR\nP1,0,0\nP1,7,2", {"scale": "log10"}),
        ("ID,Day 0,Day 7\nP1,0,2\nAll values are log10-transformed", {"scale": "log10"}),
    ],
)
def test_logarithms_are_converted_or_raise_question(file, answers):
    pilot, question_keywords = read_with_answers([file], answers)
    assert (get_series(pilot), question_keywords) == ({"P1": (False, [(0, 1), (7, 100)])}, set(answers))


@pytest.mark.parametrize(
    "file",
    [
        "Fold change from baseline\n" + WIDE,
        "2-LTR copies per µg DNA\n" + WIDE,
        "Total HIV DNA\n" + WIDE,
        "Ct values\n" + WIDE,
        "2-LTR (x10^3 copies per million cells)\n" + WIDE,
        "sqrt-transformed 2-LTR\n" + WIDE,
        "log10(2-LTR + 1)\n" + WIDE,
        WIDE + "Values are copies per 10^5 CD4 cells",
        WIDE + "Values are fold changes from baseline",
        make_long_table("id,arm,day,2-LTR (%)", LINE),
        create_workbook("id,day,2-LTR\nP1,0,1", "Who,Day,2-LTR\nP3,0,3"),
        create_workbook(make_long_table(HEADER, LINE), "Patient,Day,Signal\nP3,0,3\nP3,7,4"),
        make_long_table("id,arm,day,2-LTR copies/mL", LINE),
        make_long_table("id,arm,day,1-LTR copies/10^6 cells", LINE),
        make_long_table("id,arm,day,result,unit", LINE + ",IU"),
        make_long_table("id,arm,day,2-LTR,CENS", LINE + ",-1"),
        make_long_table("sample,arm,day,2-LTR", "S{id}{day}x,{arm},{day},{value}"),
        "id,day,Rep 1,Rep 2,Mean copies per million\nP1,0,35.1,35.3,12\nP1,7,31.1,31.3,190",
        "id,first dose,date,2-LTR\nP1,02/03/2026,02/03/2026,1\nP1,02/03/2026,09/03/2026,1",
        "id,first dose,date,2-LTR\nP1,13/03/2026,13/03/2026,1\nP1,13/03/2026,03/20/2026,1",
        "id,week,day,2-LTR\nP1,0,0,1\nP1,4,1,1",
    ],
    ids=lambda file: file[:30] if isinstance(file, str) else "workbook",
)
def test_ambiguous_values_raise_input_error(file):
    with pytest.raises(InputError):
        read_files(file)


def test_date_order_option_selects_day_and_month():
    file = "id,first dose,date,2-LTR\nP1,02/03/2026,02/04/2026,1"
    assert [read_files(file, date_order=order).readings[0].day for order in ("day first", "month first")] == [
        31,
        1,
    ]


def test_participants_without_readings_are_listed():
    pilot = read_files(
        WIDE + "P3,Placebo,,NA,-\n", "Participant,Arm\nP1,RAL\nP4,RAL\n", without_readings="randomised"
    )
    assert [participant[:2] for participant in pilot.enrolled_without_readings] == [
        ("P3", True),
        ("P4", False),
    ]
    assert get_series(pilot) == EXPECTED


def test_assay_and_denominator_are_parsed_from_heading():
    pilot = read_files(make_long_table("id,arm,day,qPCR 2-LTR copies/10^6 CD4+ T cells", LINE))
    assert (pilot.assay, pilot.denominator) == ("qpcr", "CD4 cells")
    assert "Readings are per million CD4 cells." in pilot.notes


def test_unused_numbers_are_listed_by_reason():
    pilot = read_files(
        create_workbook(
            f"ID,Age,Arm,{DAYS}\nP1,41,RAL,{P1_VALUES}\nP2,37,PBO,{P2_VALUES}\nMean,39,,3,30.5,12",
            "Freezer,,\n80",
        )
    )
    assert {exclusion.reason: exclusion.numbers for exclusion in pilot.left_out} == {
        "in columns that are not used": 2,
        "in a row of totals or averages": 4,
        "outside the table's headings": 1,
    }
