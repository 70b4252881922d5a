"""Synthetic plates, with the headings that the instruments export."""
# ruff: noqa: E501

import math

import pytest

from hivdash import InputError, read_pilot
from hivdash.lab_files.readings import Reading
from testkit.spreadsheets import create_workbook, get_series, read_files, read_with_answers

QUANTASOFT = (
    "Well,ExptType,Experiment,Sample,TypeAssay,Assay,Status,Concentration,TotalConfMax,PoissonConfMax,Positives,"
    "Negatives,Ch1+Ch2+,Ch1+Ch2-,Linkage,AcceptedDroplets,CNV,ReferenceCopies,UnknownCopies,Ratio,"
    "MeanAmplitudeofPositives,MeanAmplitudeTotal,ExperimentComments,MergedWells",
    "{well},Absolute Quantification,ABS,{sample},Ch1Unknown,{target},Manual,0.5,,0.9,{positive},{negative},0,"
    "{positive},0,{total},,,,,8585.2,1518.4,",
)
QX_MANAGER = (
    "Well,Sample description 1,Sample description 2,Sample description 3,Sample description 4,Target,Conc(copies/µL),"
    "Status,Experiment,SampleType,TargetType,Supermix,DyeName(s),Accepted Droplets,Positives,Negatives",
    "{well},{sample},,,,{target},0.5,OK,DQ,Unknown,Unknown,ddPCR Supermix for Probes (No dUTP),FAM,{total},{positive},{negative}",
)
QIACUITY = (
    "sep=,\nPlate name,Plate ID,Plate type,Well,Sample/NTC/Control,Type,Reaction Mix,Target (Name),Target (IC),"
    "Target (Control),Conc. [cp/µL] (dPCR reaction),CI (95%) (dPCR reaction),Conc. [cp/µL] (undiluted sample),"
    "Partitions (Valid),Partitions (Positive),Partitions (Negative),Threshold,Volume per well [µl],Concentration factor,"
    "Total volume [µl],Conversion unit",
    ",,,{well},{sample},Sample,mix,{target},-,-,0.5,{positive}.5%,2.1,{total},{positive},{negative},19.45,2.837,1,15.6,cp/mL",
)
QUANTSTUDIO = """* Block Type = 96-Well Block (0.2mL)
* Calibration RNaseP is expired = No
* Instrument Type = QuantStudio(TM) 7 Flex System

[Sample Setup]
Well,Well Position,Sample Name,Target Name,Task,Quantity
1,A1,P1_D0,2-LTR,UNKNOWN,

[Amplification Data]
Well,Cycle,Target Name,Rn,Delta Rn
1,1,2-LTR,0.627,0.001

[Results]
Well,Well Position,Omit,Sample Name,Target Name,Task,Reporter,CT,Ct Mean,Ct SD,Quantity,Quantity Mean,Quantity SD,Automatic Baseline,Amp Status,HIGHSD
1,A1,false,P1_D0,2-LTR,UNKNOWN,FAM,35.155,35.155,,3.000,3.000,,true,Amp,N
2,A2,false,P1_D0,2-LTR,UNKNOWN,FAM,Undetermined,35.155,,,3.000,,true,No Amp,N
3,A3,false,P1_D7,2-LTR,UNKNOWN,FAM,31.155,31.155,,12.000,12.000,,true,Amp,N
4,A4,true,P1_D7,2-LTR,UNKNOWN,FAM,21.155,31.155,,999.000,12.000,,true,Amp,Y
5,A5,false,,2-LTR,STANDARD,FAM,25.155,25.155,,800.000,,,true,Amp,N
6,A6,false,,2-LTR,NTC,FAM,Undetermined,,,,,,true,No Amp,N
7,A7,false,P1_D0,CCR5,UNKNOWN,VIC,22.155,22.155,,20000.000,,,true,Amp,N
8,A8,false,P1_D7,CCR5,UNKNOWN,VIC,22.155,22.155,,40000.000,,,true,Amp,N
9,A9,false,,,,,,,,,,,,,

Analysis Type = Singleplex
"""


def make_plate(*wells, export_format=QX_MANAGER):
    """Return a plate's CSV text. Each of `wells` is (sample, positives), optionally with target and total droplets."""
    header, row_template = export_format
    lines = [header]
    for index, (sample, positive, *overrides) in enumerate(wells, 1):
        target, total = (*overrides, *("2-LTR", 15_000)[len(overrides) :])
        lines.append(row_template.format(well=f"A{index:02}", sample=sample, target=target, positive=positive,
                                 negative=total - positive, total=total))  # fmt: skip
    return "\n".join(lines)


@pytest.mark.parametrize(
    "export_format", [QUANTASOFT, QX_MANAGER, QIACUITY], ids=["QuantaSoft", "QX Manager", "QIAcuity"]
)
def test_plates_give_pooled_wells_and_background(export_format):
    first = make_plate(
        ("P1_D0", 1),
        ("P1_D7", 20),
        ("NTC", 1),
        ("Pos ctrl", 900),
        ("P1_D0", 70, "gag"),
        export_format=export_format,
    )
    second = make_plate(
        ("P1_D7", 22), ("P1_D0", 2), ("H2O", 0), ("NTC_2", 0), ("Neg control", 1), export_format=export_format
    )
    pilot = read_files(first, second)
    assert pilot.readings == [Reading(0, 3, False, 30_000), Reading(7, 42, False, 30_000)]
    assert (pilot.assay, pilot.background) == ("ddpcr", pytest.approx(1))


@pytest.mark.parametrize(
    ("name", "participant", "day"),
    [
        ("HV-001 Day 14", "HV-001", 14),
        ("P1-W2-rep1", "P1", 14),
        ("P1D14", "P1", 14),
        ("D14_P1", "P1", 14),
        ("D01_D14_b", "D01", 14),
        ("101_wk2", "101", 14),
        ("P1_2w", "P1", 14),
        ("P1_BL", "P1", 0),
        ("P1_D-7", "P1", -7),
        ("P1_d14_2LTR", "P1", 14),
        ("Control 3 D14", "Control 3", 14),
        ("PC_D14", "PC", 14),
    ],
)
def test_sample_name_gives_participant_and_day(name, participant, day):
    assert get_series(read_files(make_plate((name, 5), ("Z9_D0", 1)), rows="use"))[participant] == (
        False,
        [(day, 5)],
    )


def test_varying_description_column_gives_participant():
    file = make_plate(("Study 7,P1,Day 0", 1), ("Study 7,P2,Day 7", 4)).replace(",,,,", ",,")
    assert get_series(read_files(file)) == {"P1": (False, [(0, 1)]), "P2": (False, [(7, 4)])}


def test_bio_rad_nan_well_is_non_detect():
    file = "Well,Target,Content,Sample,Cq,Starting Quantity (SQ)\nA01,2LTR,Unkn-01,P1_D0,NaN,NaN\nA02,2LTR,Unkn-02,P1_D7,33.1,5"
    assert get_series(read_files(file, cells_per_well=1e5)) == {"P1": (False, [(0, 0), (7, 50)])}


def test_unassigned_sample_is_excluded_only_by_option():
    pilot, question_keywords = read_with_answers(
        [make_plate(("P1_D0", 1), ("Jurkat mix", 70))], {"rows": {"sample Jurkat mix": "leave out"}}
    )
    assert (list(get_series(pilot)), question_keywords) == (["P1"], {"rows"})


MAPS = {
    "by sample": "Sample ID,Patient,Arm,Day\ns17,P1,RAL,0\nS18,P1,RAL,7\nS19,P2,placebo,0",
    "by well": "Well,Participant,Group,Visit\nA1,P1,RAL,Baseline\nA2,P1,RAL,Week 1\nA3,P2,placebo,Baseline",
    "by plate and well": "Plate,Well,ID,Arm,Day\nrun,A01,P1,RAL,0\nrun,A02,P1,RAL,7\nrun,A03,P2,PBO,0\nother,A03,P2,PBO,9",
    "by dates, on two sheets": create_workbook(
        "Sample,Patient,Collection date\nS17,P1,2026-03-02\nS18,P1,2026-03-09\nS19,P2,2026-04-01",
        "Patient,Arm,First dose\nP1,RAL,2026-03-02\nP2,PBO,2026-04-01",
    ),
}


@pytest.mark.parametrize("sample_map", MAPS.values(), ids=MAPS)
def test_sample_map_assigns_samples_to_participants(sample_map):
    run = make_plate(("S17", 1), ("S18", 20), ("S19", 2), ("NTC", 0)), "run.csv"
    expected = {"P1": (False, [(0, 1), (7, 20)]), "P2": (True, [(0, 2)])}
    assert get_series(read_files(run, sample_map)) == get_series(read_files(sample_map, run)) == expected
    with pytest.raises(InputError, match="Add a second file"):
        read_files(run)


def test_read_pilot_accepts_list_or_positional_paths(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, sample in zip(paths, ("P1_D0", "P1_D7"), strict=True):
        path.write_text(make_plate((sample, 1)), encoding="utf-8")
    assert read_pilot(paths) == read_pilot(*paths, paths[0])
    assert len(read_pilot(paths).readings) == 2


def test_sample_map_cells_are_per_well_or_per_sample():
    files = [make_plate(("S1", 1), ("S1", 2)), "sample,patient,day,cells\nS1,P1,0,200000"]
    for answer, million_cells in (("per well", 0.4), ("per sample", 0.2)):
        pilot, question_keywords = read_with_answers(files, {"cells_are": answer})
        assert (pilot.readings, question_keywords) == (
            [Reading(0, 3, False, 30_000, million_cells)],
            {"cells_are"},
        )


def test_unequal_well_counts_require_cells_per_well():
    pilot, _ = read_with_answers(
        [make_plate(("P1_D0", 1), ("P1_D7", 2), ("P1_D7", 3), ("P1_D7", 0, "2-LTR", 0))],
        {"cells_per_well": 150_000},
    )
    assert [reading.million_cells for reading in pilot.readings] == [0.15, 0.3]


def test_diluted_reference_gene_gives_cell_count():
    cells, dilution = 120_000, 50  # in each 15,000 droplets of 2-LTR
    positive = round(12_000 * -math.expm1(-2 * cells / dilution / 15_000))
    file = make_plate(("P1_D0", 1), ("P1_D0", 2), ("P1_D0", positive, "RPP30", 12_000))
    pilot, question_keywords = read_with_answers([file], {"dilution": dilution})
    assert (pilot.readings, question_keywords) == (
        [Reading(0, 3, False, 30_000, pytest.approx(0.24, rel=1e-3))],
        {"dilution"},
    )
    assert read_files(file.replace("P1_D0,,,,RPP30", "P1_D0 1:50,,,,RPP30")) == pilot
    assert read_files(file, dilution="none").readings[0].million_cells is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([make_plate(("P1_D0", 1)), make_plate(("P1_D0", 1)) + "\n"], "Give each plate once"),
        ([make_plate(("S1", 1)), "sample,patient,day\nS1,P1,0\nS1,P2,0"], "disagrees"),
        ([make_plate(("S1", 1)), make_plate(("S2", 2)), "well,patient,day\nA01,P1,0"], "several plates"),
        ([make_plate(("P1_D0", 1), ("P1_D0 1:10", 9))], "sample name: 1:10"),
        ([make_plate(("P1_D0", 1, "FAM"), ("P1_D0", 900, "HEX"))], "Which is 2-LTR"),
        ([make_plate(("P1_D0", 1), ("P1_D0", 15_000, "RPP30"))], "saturated"),
        ([make_plate(("P1_D0", 0)).replace("OK", "CHECK")], "Status: CHECK"),
        (["Well,Sample,Target,Cq\nA1,P1_D0,2-LTR,33.1"], "standard curve"),
    ],
)
def test_ambiguous_plate_is_rejected(files, message):
    with pytest.raises(InputError, match=message):
        read_files(*files, dilution=1)


@pytest.mark.parametrize(
    "file",
    [
        QUANTSTUDIO.replace(",", "\t"),
        create_workbook(**{"Sample Setup": "Well,Sample Name,Target Name,Quantity\n1,P1_D0,2-LTR,7", "Results": "Block Type,96-Well\n"
                    "Experiment Name,Run 4\n\n" + QUANTSTUDIO.partition("[Results]\n")[2]}),
    ],
    ids=["text", "workbook"],
)  # fmt: skip
def test_quantstudio_results_are_normalized_by_reference_gene(file):
    pilot, question_keywords = read_with_answers([file], {"dilution": 10})
    assert pilot.readings == [
        Reading(0, 0, False, None, 0.1),
        Reading(0, 30, False, None, 0.1),
        Reading(7, 60, False, None, 0.2),
    ]
    assert (pilot.assay, question_keywords) == ("qpcr", {"dilution"})
