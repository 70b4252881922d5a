"""Synthetic files for the reader, and helpers that answer its questions."""

import csv
import io
import re

import openpyxl

from hivdash.lab_files.options import Question
from hivdash.pilot import read_upload

MERGE_LEFT, MERGE_UP = "<<", "^^"


def parse_rows(table):
    """Return the rows of `table`, which is CSV text or already a list of rows."""
    return list(csv.reader(table.splitlines())) if isinstance(table, str) else table


def create_workbook(*tables, edit=lambda sheet: None, **named_tables):
    """Return the bytes of an .xlsx file with one sheet for each of `tables` and `named_tables`.

    A cell of `MERGE_LEFT` or `MERGE_UP` is merged with that neighbour. `edit` is called with the last sheet.
    """
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in {**{f"S{index}": table for index, table in enumerate(tables)}, **named_tables}.items():
        sheet, merge_origins = book.create_sheet(name), {}
        for row, cells in enumerate(parse_rows(table), 1):
            for column, cell in enumerate(cells, 1):
                if cell in (MERGE_LEFT, MERGE_UP):
                    neighbour = (row, column - 1) if cell == MERGE_LEFT else (row - 1, column)
                    merge_origins[row, column] = merge_origins.get(neighbour, neighbour)
                elif cell != "":
                    sheet.cell(row, column, float(cell) if re.fullmatch(r"-?[\d.]*\d", str(cell)) else cell)
        for (top, left), (bottom, right) in {start: end for end, start in merge_origins.items()}.items():
            sheet.merge_cells(None, top, left, bottom, right)
    edit(sheet)
    book.save(file := io.BytesIO())
    return file.getvalue()


def format_rows(rows, delimiter=","):
    """Return `rows` as a spreadsheet saves them with `delimiter`: a merged range is empty after its first cell."""
    file = io.StringIO()
    lines = (["" if cell in (MERGE_LEFT, MERGE_UP) else cell for cell in row] for row in rows)
    csv.writer(file, delimiter=delimiter).writerows(lines)
    return file.getvalue()


def read_files(*files, **options):
    """Call `read_upload` with `options` on `files`. Each file is text or bytes, or a (content, name) pair."""
    named_files = [
        file if isinstance(file, tuple) else (file, f"file{index}.csv") for index, file in enumerate(files)
    ]
    first_file, *other_files = [
        (data if isinstance(data, bytes) else data.encode(), name) for data, name in named_files
    ]
    return read_upload(*first_file, *other_files, **options)


def read_with_answers(files, answers):
    """Read `files`, supplying each of `answers` only when the reader asks for it.

    Return the data and the set of keywords that were asked for.
    """
    options = {}
    while True:
        try:
            return read_files(*files, **options), set(options)
        except Question as question:
            if question.keyword in options or question.keyword not in answers:
                raise
            options[question.keyword] = answers[question.keyword]


def get_series(pilot):
    """Return {name: (is control, [(day, value), ...])} for `pilot`. A value below a limit of 5 is "<5"."""
    return {
        participant.name: (
            participant.control,
            [
                (reading.day, f"<{reading.value:g}" if reading.below else reading.value)
                for reading in participant.readings
            ],
        )
        for participant in pilot.participants
    }
