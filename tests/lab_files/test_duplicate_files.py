"""Files with identical bytes are separate data, copies, or raise a `Question`."""

import pytest

from hivdash import Question, read_pilot
from testkit.spreadsheets import create_workbook, get_series, read_files

FLAT = "day,copies per million cells\n0,ND\n7,ND\n"
RISING = "day,copies per million cells\n0,2\n7,60\n"
KEYED = "participant,day,copies per million cells\nP1,0,2\nP1,7,60\n"
FLAT_SERIES = (False, [(0, 0), (7, 0)])


@pytest.mark.parametrize("content", [FLAT, create_workbook(Sheet1=FLAT)], ids=["text", "workbook"])
def test_identical_files_of_two_participants_are_both_read(content):
    pilot = read_files((content, "P9.csv"), (content, "P10.csv"))
    assert get_series(pilot) == {"P9": FLAT_SERIES, "P10": FLAT_SERIES}
    assert any("'P10.csv' has the same bytes" in text and "Both" in text for text in pilot.roster_decisions)


def test_identical_files_of_two_visits_are_both_read():
    content = "participant,copies per million cells\nP1,ND\n"
    assert get_series(read_files((content, "day 0.csv"), (content, "day 7.csv"))) == {"P1": FLAT_SERIES}


@pytest.mark.parametrize("name", ["P2.csv", "P2 (1).csv", "P2 - Copy.csv", "P2_copy.csv", "Copy of P2.csv"])
def test_copied_participant_file_is_read_once(name):
    pilot = read_files((RISING, "P1.csv"), (FLAT, name), (FLAT, "P2.csv"))
    assert (list(get_series(pilot)), get_series(pilot)["P2"]) == (["P1", "P2"], FLAT_SERIES)
    assert any(repr(name) in text for text in pilot.roster_decisions)


def test_identical_files_with_participant_column_are_read_once():
    assert read_files((KEYED, "export1.csv"), (KEYED, "export2.csv")) == read_files(KEYED)


def test_ambiguous_copy_name_raises_question():
    files = (RISING, "P1.csv"), (FLAT, "P2.csv"), (FLAT, "P2_b.csv")
    with pytest.raises(Question, match="same bytes") as raised:
        read_files(*files)
    assert (raised.value.keyword, raised.value.subjects) == ("duplicate_files", ("P2_b.csv",))
    assert list(get_series(read_files(*files, duplicate_files="copy"))) == ["P1", "P2"]
    assert list(get_series(read_files(*files, duplicate_files={"P2_b.csv": "separate"}))) == [
        "P1",
        "P2",
        "P2_b",
    ]


def test_duplicate_path_is_read_once(tmp_path):
    paths = [tmp_path / "P1.csv", tmp_path / "P2.csv"]
    for path in paths:
        path.write_text(FLAT)
    assert get_series(read_pilot(paths, paths[0])) == {"P1": FLAT_SERIES, "P2": FLAT_SERIES}


def test_same_file_name_in_two_directories_raises_question(tmp_path):
    files = {"north/P1.csv": FLAT, "north/P2.csv": RISING + "14,3\n", "south/P1.csv": RISING}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(Question, match="differ in 'file'"):
        read_pilot([tmp_path / name for name in files])
