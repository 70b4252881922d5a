"""No participant is added, excluded or assigned an arm by guess, and each decision is recorded."""

import json
import pickle

import pytest

from hivdash import Question, analysis_plan
from hivdash.cli import main
from testkit.spreadsheets import create_workbook, read_files

ARMS = {"101": "Raltegravir", "102": "Raltegravir", "103": "Placebo", "104": "Placebo"}
EXPECTED = {"101": False, "102": False, "103": True, "104": True}
LB = "USUBJID,LBTEST,LBDY,LBSTRESN,LBSTRESU\n" + "".join(
    f"{name},2-LTR circles,{day},{day + 1},copies/10^6 cells\n" for name in ARMS for day in (1, 3)
)
SCREENING_ROW = "105,2-LTR circles,,QNS,copies/10^6 cells\n"


def make_long_table(arms):
    rows = (f"{name},{arm},{day},{day + 1}\n" for name, arm in arms.items() for day in (0, 2))
    return "participant,arm,day,copies per million cells\n" + "".join(rows)


def make_wide_table(arms):
    return "participant,arm,Day 0,Day 2\n" + "".join(f"{name},{arm},1,3\n" for name, arm in arms.items())


def make_dm_table(headings, *extra_rows):
    return "\n".join([f"USUBJID,{headings}", *(f"{name},{arm}" for name, arm in ARMS.items()), *extra_rows])


def get_roster(pilot):
    return {
        participant.name: participant.control
        for participant in pilot.participants + pilot.enrolled_without_readings
    }


def get_question(*files, **options):
    with pytest.raises(Question) as raised:
        read_files(*files, **options)
    return raised.value


def has_decision(pilot, *fragments):
    return any(all(fragment in decision for fragment in fragments) for decision in pilot.roster_decisions)


@pytest.mark.parametrize("readings", [LB, LB + SCREENING_ROW], ids=["no readings", "a screening sample"])
@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("ARM,ARMNRS", ",SCREEN FAILURE"),
        ("ARM,ARMNRS", ",NOT ASSIGNED"),
        ("ARM", "Screen Failure"),
        ("ARM", "Not Assigned"),
        ("ARMCD", "SCRNFAIL"),
        ("ARMCD", "NOTASSGN"),
        ("ARM,ARMCD,ACTARM,ACTARMCD", "Screen Failure,SCRNFAIL,Screen Failure,SCRNFAIL"),
        ("ARM,ACTARM", ",Not Assigned"),
        ("TRT01P,RANDFL", ",N"),
        ("Group,Randomised?", ",no"),
        ("Group,Status", ",Screening failure"),
        ("Group,Notes", "n/a,not randomized"),
    ],
)
def test_never_randomised_participants_are_excluded(readings, headings, cells):
    pilot = read_files(readings, make_dm_table(headings, f"105,{cells}"))
    assert get_roster(pilot) == EXPECTED
    assert has_decision(pilot, "never randomised", "vocabulary", "'105'")


@pytest.mark.parametrize("options", [{}, {"control": "Placebo"}, {"control": "none"}])
def test_screen_failure_in_long_table_is_excluded(options):
    pilot = read_files(make_long_table(ARMS | {"105": "screen fail"}), **options)
    assert list(get_roster(pilot)) == list(EXPECTED)
    assert [entry.reason for entry in pilot.left_out] == ["from people who were never randomised"]


def test_dm_table_with_decimal_ids_is_joined():
    assert (
        get_roster(read_files(LB, make_dm_table("ARM").replace(",R", ".0,R").replace(",P", ".0,P")))
        == EXPECTED
    )


def test_screen_failure_section_is_excluded():
    pilot = read_files("ID,Day 0,Day 2\nRaltegravir\n101,1,2\nPlacebo\n103,1,2\nScreen failures\n105,1,")
    assert get_roster(pilot) == {"101": False, "103": True}


def test_not_assigned_in_an_unrelated_column_excludes_nobody():
    assert "105" in get_roster(
        read_files("ID,Arm,Freezer,Day 0,Day 2\n101,RAL,A,1,2\n105,PBO,not assigned,1,2")
    )


def test_arm_with_screening_mark_raises_question():
    files = LB, make_dm_table("ARM,ARMNRS", "105,Placebo,SCREEN FAILURE")
    assert get_question(*files).subjects == ("participant 105",)
    assert get_roster(read_files(*files, arms={"participant 105": "control"})) == EXPECTED | {"105": True}


@pytest.mark.parametrize("make_table", [make_long_table, make_wide_table])
@pytest.mark.parametrize("options", [{}, {"control": "Placebo"}])
def test_empty_arm_raises_question(make_table, options):
    table = make_table({"101": "Raltegravir", "103": "Placebo", "105": ""})
    question = get_question(table, **options)
    assert (question.keyword, question.subjects) == ("arms", ("participant 105",))
    for answer, extra in (("intensified", {"105": False}), ("never randomised", {})):
        pilot = read_files(table, arms={"participant 105": answer}, **options)
        assert get_roster(pilot) == {"101": False, "103": True} | extra
        assert has_decision(pilot, answer, "user", "'105'")


def test_empty_arm_is_not_inferred_from_sheet_name():
    assert get_question(create_workbook(Treatment=make_wide_table(ARMS | {"105": ""}))).keyword == "arms"


def test_arm_written_once_is_filled_down_and_recorded():
    pilot = read_files(make_wide_table(ARMS | {"102": "", "104": ""}))
    assert get_roster(pilot) == EXPECTED
    assert has_decision(pilot, "'Placebo' is written once", "'104'")


@pytest.mark.parametrize(
    ("planned", "actual"),
    [
        ("ARM", "ACTARM"),
        ("ARMCD", "ACTARM"),
        ("Group", "TRT01A"),
        ("Planned treatment", "Treatment received"),
    ],
)
def test_randomised_arm_overrides_actual_arm(planned, actual):
    rows = "101,Placebo,Raltegravir\n102,Not Treated,Raltegravir\n103,Placebo,Placebo\n104,Placebo,Placebo"
    pilot = read_files(LB, f"USUBJID,{actual},{planned}\n{rows}")
    assert get_roster(pilot) == EXPECTED
    assert has_decision(pilot, "Kept in the randomised arm", "'101'")
    assert not has_decision(pilot, "'103'")


def test_actual_arm_alone_raises_question():
    files = LB, make_dm_table("ACTARM")
    assert get_question(*files).choices == ("ACTARM", "")
    assert get_roster(read_files(*files, arm="ACTARM")) == EXPECTED


@pytest.mark.parametrize("options", [{}, {"control": "Placebo"}])
@pytest.mark.parametrize("label", ["Placbo", "Maraviroc", "Deferred raltegravir", "Active comparator", "?"])
def test_unknown_arm_label_raises_question(label, options):
    table = make_long_table(ARMS | {"104": label})
    question = get_question(table, **options)
    assert (question.keyword, question.subjects) == ("arms", (label,))
    pilot = read_files(table, arms={label.upper(): "control"}, **options)
    assert get_roster(pilot) == EXPECTED
    assert has_decision(pilot, repr(label), "control arm", "user")
    assert has_decision(pilot, "'Raltegravir'", "intensified arm", "vocabulary")
    assert "104" not in get_roster(read_files(table, arms={label: "leave out"}, **options))


@pytest.mark.parametrize(
    ("labels", "options", "subjects"),
    [
        (["Drug X", "Placebo"], {}, ("Drug X",)),
        (["Placbo", "Placebo"], {"control": "Placebo"}, ("Placbo",)),
        (["A", "B", "C"], {"control": "B"}, ("A", "C")),
        (["RAL", "Dolutegravir", "Placebo"], {}, ("RAL", "Dolutegravir")),
        (["RAL 400 mg", "RAL 800 mg", "Placebo"], {}, ("RAL 400 mg", "RAL 800 mg")),
    ],
)
def test_ambiguous_label_does_not_default_to_other_arm(labels, options, subjects):
    assert get_question(make_long_table(dict(enumerate(labels, 1))), **options).subjects == subjects


@pytest.mark.parametrize(
    ("labels", "options", "controls"),
    [
        (["Drug X", "Placebo"], {"control": "Placebo"}, [False, True]),
        (["A", "B", "Screen failure"], {"control": "B"}, [False, True]),
        (["1", "0"], {"arms": {1: "intensified", 0: "control"}}, [False, True]),
        (["RAL", "Raltegravir", "PBO", "Placebo"], {"control": "Placebo"}, [False, False, True, True]),
        (["Raltegravir 400 mg BID + ART", "Placebo arm (n=1)"], {}, [False, True]),
    ],
)
def test_unambiguous_labels_are_mapped(labels, options, controls):
    assert (
        list(get_roster(read_files(make_long_table(dict(enumerate(labels, 1))), **options)).values())
        == controls
    )


@pytest.mark.parametrize(
    "files",
    [
        [make_long_table(ARMS) + "105,Placebo,0,\n106,Raltegravir,0,\n"],
        [LB, make_dm_table("ARM,ARMNRS", '105,Placebo,"ASSIGNED, NOT TREATED"', "106,Raltegravir")],
        [create_workbook(make_long_table(ARMS), "Patient,Arm\n105,Placebo\n106,Raltegravir")],
    ],
    ids=["unfilled rows", "DM table", "a sheet of their own"],
)
def test_participants_without_readings_raise_question(files):
    question = pickle.loads(pickle.dumps(get_question(*files)))
    assert (question.keyword, question.subjects) == ("without_readings", ("105", "106"))
    assert get_roster(read_files(*files, without_readings="never randomised")) == EXPECTED
    assert get_roster(read_files(*files, without_readings="randomised")) == EXPECTED | {
        "105": True,
        "106": False,
    }
    assert get_question(*files, without_readings={105: "randomised"}).subjects == ("106",)
    pilot = read_files(*files, without_readings={"105": "randomised", "*": "never randomised"})
    assert get_roster(pilot) == EXPECTED | {"105": True}
    assert has_decision(pilot, "Counted as randomised", "'105'")
    assert has_decision(pilot, "never randomised", "'106'")


def test_randomised_participant_without_readings_requires_arm():
    files = LB, make_dm_table("ARM,SITEID", "105,,7")
    assert get_question(*files, without_readings="randomised").subjects == ("participant 105",)
    assert get_roster(read_files(*files, without_readings="never randomised")) == EXPECTED


@pytest.mark.parametrize("make_table", [make_long_table, make_wide_table])
@pytest.mark.parametrize(
    "names", [["#101", "102"], ["#101", "#102"], ["# 101", "#P-2"], ["PT", "ID"], ["PC", "NC"]]
)
def test_unusual_names_are_participants(make_table, names):
    pilot = read_files(make_table(dict(zip(names, ("Raltegravir", "Placebo"), strict=True))))
    assert get_roster(pilot) == dict(zip(names, (False, True), strict=True))
    assert len(pilot.readings) == 4


@pytest.mark.parametrize(
    "table",
    [
        "Patient,#101,#102\nArm,RAL,Placebo\nDay 0,2,4\nDay 7,60,1",
        "id,arm,day,2-LTR\n#101\n,RAL,0,2\n,,7,60\n#102\n,PBO,0,4\n,,7,1",
        "Row,id,arm,Day 0,Day 7\n#1,#101,RAL,2,60\n#2,#102,PBO,4,1",
        "id,arm,Day 0,Day 7\n#101,RAL,2,60\n# checked by AB, twice\n#102,PBO,4,1\n* see the notes",
    ],
)
def test_names_with_a_hash_are_read_in_any_layout(table):
    assert get_roster(read_files(table)) == {"#101": False, "#102": True}


def test_dm_table_keeps_names_resembling_comments_or_controls():
    pilot = read_files(LB, make_dm_table("ARM", "#105,Placebo", "PC1,Placebo"), without_readings="randomised")
    assert get_roster(pilot) == EXPECTED | {"#105": True, "PC1": True}


@pytest.mark.parametrize("name", ["*105", "Max", "SD", "STD01", "NEG-01", "PC-01-003", "Blank"])
def test_ambiguous_participant_name_raises_question(name):
    table = make_long_table(ARMS | {name: "Placebo"})
    question = get_question(table)
    assert (question.keyword, len(question.subjects)) == ("rows", 1)
    for answer, extra in (("use", {name: True}), ("leave out", {})):
        pilot = read_files(table, rows=answer)
        assert get_roster(pilot) == EXPECTED | extra
        assert has_decision(pilot, repr(name), "user")


@pytest.mark.parametrize(
    ("table", "subject"),
    [
        (make_long_table(ARMS) + "#101,Raltegravir,7,900", "rows marked #101"),
        ("ID,DAY,DV,EVID\n1,0,2,0\n#2,0,3,0", "rows marked #2"),
        ("Country,ID,Day 0,Day 2\nUS,101,1,2\nSE,102,1,2\nMean,,1,2", "rows marked SE"),
        ("ID,Day 0,Day 2\nAB,1,2\nSD,1,2\nMean,1,2", "rows marked SD"),
        ("ID,Type,Day 0,Day 2\n101,,1,2\n102,Standard,1,2", "participant 102"),
    ],
)
def test_possible_comment_summary_or_control_row_raises_question(table, subject):
    assert get_question(table).subjects == (subject,)


def test_arm_named_n_is_not_summary_row():
    assert get_roster(read_files(make_long_table({"101": "Y", "103": "N"}), control="N")) == {
        "101": False,
        "103": True,
    }


def test_formula_error_as_name_is_rejected():
    with pytest.raises(ValueError, match="must name the participant"):
        read_files(make_long_table(ARMS | {"#REF!": "Placebo"}))


def test_summaries_controls_and_merged_names_are_recorded():
    table = make_wide_table(
        {"P1": "RAL", "p1": "RAL", "P-01": "RAL", "P2": "PBO", "NTC": "", "Mean": "", "SD": ""}
    )
    pilot = read_files(table, similar_names="same")
    assert get_roster(pilot) == {"P1": False, "P2": True}
    assert has_decision(pilot, "totals", "'Mean', 'SD'")
    assert has_decision(pilot, "laboratory controls", "'NTC'")
    assert has_decision(pilot, "'P-01' and 'P1' are one participant")
    assert has_decision(pilot, "'p1' and 'P1' are one participant")


def test_cli_accepts_reader_options(tmp_path, capsys):
    (plan := tmp_path / "plan.json").write_text(analysis_plan((0, 2)).to_json())
    (data := tmp_path / "data.csv").write_text(make_long_table(ARMS | {"104": "Placbo"}) + "105,Placebo,0,\n")
    arguments = ["analyse", str(plan), str(data)]
    for keyword, answer in (
        ("without_readings", "never randomised"),
        ("arms", json.dumps({"Placbo": "control"})),
    ):
        with pytest.raises(SystemExit, match=f"keyword {keyword}"):
            main(arguments)
        arguments += ["--read", f"{keyword}={answer}"]
    main(arguments)
    assert capsys.readouterr().out
