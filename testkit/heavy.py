"""Files within the size limit that are costly to read, for the reader's tests and its benchmark."""

import io
import zipfile

from testkit.spreadsheets import create_workbook

BASE_CSV = "participant,day,copies per million cells,note\nP1,0,1,fine\nP1,7,30,fine"


def _create_workbook_with_rows(rows_xml):
    """Return a workbook of `BASE_CSV` with `rows_xml` appended, and a first shared string of 32,000 characters."""
    source, file = zipfile.ZipFile(io.BytesIO(create_workbook(BASE_CSV))), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            archive.writestr(
                part, source.read(part).replace(b"</sheetData>", rows_xml.encode() + b"</sheetData>")
            )
        strings = "".join(f"<si><t>{text}</t></si>" for text in ["n" * 32_000, *"abcdefgh"])
        archive.writestr("xl/sharedStrings.xml", f"<sst>{strings}</sst>")
    return file.getvalue()


def create_stray_cell_workbook():
    return create_workbook(BASE_CSV, edit=lambda sheet: sheet.cell(65_536, 256, "x"))


def create_fifty_sheet_workbook():
    def add_stray_cells(last_sheet):
        for sheet in last_sheet.parent:
            sheet.cell(999_999, 2, "x")

    return create_workbook(*[BASE_CSV] * 50, edit=add_stray_cells)


def create_long_note_workbook():
    return _create_workbook_with_rows(
        "".join(f'<row r="{row}"><c r="D{row}" t="s"><v>0</v></c></row>' for row in range(4, 20_000))
    )


def create_five_million_cell_workbook():
    return _create_workbook_with_rows(("<row>" + "<c><v>1</v></c>" * 500 + "</row>") * 10_000)


def create_max_readings_csv():
    rows = (
        f"P{participant},{day},{participant * day / 7:.2f}\n"
        for participant in range(500)
        for day in range(40)
    )
    return ("participant,day,copies per million cells\n" + "".join(rows)).encode()


def create_max_cells_csv():
    headings = "participant,day,2-LTR," + ",".join(f"extra {column}" for column in range(26))
    rows = (
        f"P{row // 40},{row % 40},1," + ",".join(f"{column}x{row}" for column in range(26))
        for row in range(20_000)
    )
    return "\n".join([headings, *rows]).encode()


def create_many_tables_csv():
    return "".join(
        f"Table {index}\nid,Day 0,Day 7\nP{index % 400},1,2\n\n" for index in range(40_000)
    ).encode()


def create_long_headings_csv():
    line = ",".join(f"{'copies per cell of ' * 9}{column} x" for column in range(999))
    return "".join(f"id,{row}{line}\n" for row in range(28)).encode()


WORKBOOK_FACTORIES = [
    create_stray_cell_workbook,
    create_fifty_sheet_workbook,
    create_long_note_workbook,
    create_five_million_cell_workbook,
]
CSV_FACTORIES = [
    create_max_readings_csv,
    create_max_cells_csv,
    create_many_tables_csv,
    create_long_headings_csv,
]
