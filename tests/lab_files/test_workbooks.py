"""A workbook is unpacked in a resource-limited subprocess. benchmarks/reader.py measures the time and memory."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import pytest

from hivdash import InputError, read_pilot
from hivdash.lab_files import limits
from hivdash.lab_files.loading import sheets, workbook_process, workbooks
from testkit import heavy
from testkit.spreadsheets import create_workbook, read_files


@pytest.fixture
def path(tmp_path):
    (tmp_path / "pilot.xlsx").write_bytes(create_workbook(heavy.BASE_CSV))
    return tmp_path / "pilot.xlsx"


@pytest.mark.slow
@pytest.mark.parametrize("make_workbook", heavy.WORKBOOK_FACTORIES)
def test_decompression_bomb_is_rejected(make_workbook):
    data = make_workbook()
    assert len(data) < limits.MAX_UPLOAD_BYTES
    with pytest.raises(InputError, match="stray cells"):
        read_files(data)


@pytest.mark.slow
def test_calling_script_needs_no_main_guard(path):
    script = path.with_suffix(".py")
    script.write_text(f"import hivdash\nprint(len(hivdash.read_pilot({str(path)!r}).readings))")
    root = str(Path(__file__).parents[2])
    command = f"import runpy, sys; sys.path.insert(0, {root!r}); runpy.run_path({str(script)!r}, run_name='__main__')"
    assert subprocess.check_output([sys.executable, "-c", command], text=True) == "2\n"


@pytest.mark.slow
def test_daemon_process_reads_workbook(path):
    process = multiprocessing.get_context("spawn").Process(target=read_pilot, args=(path,), daemon=True)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("kept = b'x' * 80_000_000\nimport time\ntime.sleep(600)", "unpacks to more"),
        ("while True: pass", "too long"),
    ],
    ids=["memory", "time"],
)
def test_subprocess_without_resource_limits_is_killed(program, message, path, monkeypatch):
    """Simulate Windows and macOS, where the subprocess cannot set its own limits."""
    path.with_suffix(".py").write_text(program)
    monkeypatch.setattr(workbook_process, "__file__", str(path.with_suffix(".py")))
    monkeypatch.setattr(workbooks, "BASE_WORKBOOK_MEMORY_BYTES", 50_000_000)
    monkeypatch.setattr(limits, "BASE_CPU_SECONDS", 0.5 if message == "too long" else 60)
    with pytest.raises(InputError, match=message):
        read_pilot(path)


def test_text_file_exceeding_cpu_budget_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "BASE_CPU_SECONDS", 0.01)
    monkeypatch.setattr(sheets, "SECONDS_PER_CELL", 0)
    with pytest.raises(InputError, match="too long"):
        read_files(heavy.create_max_readings_csv())


def test_uncomputed_formula_in_unused_column_is_ignored():
    assert len(read_files(create_workbook(heavy.BASE_CSV.replace(",fine", ",=C2*2"))).readings) == 2
