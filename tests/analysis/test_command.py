"""The `hivdash analyse` command."""

from pathlib import Path

import pytest

import hivdash
from hivdash.cli import main
from hivdash.reporting.analysis import describe_results

SAMPLES = Path(__file__).parents[1] / "samples" / "analysis-format-1"
PLAN, DATA = str(SAMPLES / "ddpcr-plan.json"), str(SAMPLES / "ddpcr-simulated.csv")


def test_command_output_matches_python_api(tmp_path, capsys):
    main(
        [
            "analyse",
            PLAN,
            DATA,
            "--read",
            "without_readings=randomised",
            "--report",
            str(tmp_path / "report.html"),
        ]
    )
    analysis = hivdash.analyse(
        hivdash.open_plan(PLAN), hivdash.read_pilot(DATA, without_readings="randomised")
    )
    output = capsys.readouterr().out
    assert output.startswith(describe_results(analysis))
    assert "Every departure from the plan" in output
    assert analysis.data_fingerprint in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_read_option_answers_reader_question(tmp_path, capsys):
    (data := tmp_path / "data.csv").write_text("id,time,copies\na,0,1\na,1,30\n")
    with pytest.raises(SystemExit, match="time_unit"):
        main(["analyse", PLAN, str(data)])
    main(["analyse", PLAN, str(data), "--read", "time_unit=weeks"])
    assert "Day 7: 30" in capsys.readouterr().out


def test_read_options_are_merged_unless_conflicting(tmp_path, capsys):
    (data := tmp_path / "data.csv").write_text(
        "id,arm,day,copies\n1,Up,0,1\n1,Up,2,30\n2,Down,0,2\n2,Down,2,1\n"
    )
    answers = ["--read", 'arms={"Up": "intensified"}', "--read", 'arms={"Down": "control"}']
    main(["analyse", PLAN, str(data), *answers])
    assert "(1 intensified and 1 control)" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="control two different values"):
        main(["analyse", PLAN, str(data), "--read", "control=Up", "--read", "control=Down"])


@pytest.mark.parametrize(
    ("arguments", "message"), [([DATA, PLAN], "not an analysis plan"), ([PLAN, "absent.csv"], "absent.csv")]
)
def test_command_exits_with_message_for_invalid_file(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["analyse", *arguments])


def test_report_cannot_overwrite_data_file(tmp_path):
    (data := tmp_path / "data.csv").write_text("kept")
    with pytest.raises(SystemExit):
        main(["analyse", PLAN, DATA, "--report", str(data)])
    assert data.read_text() == "kept"
