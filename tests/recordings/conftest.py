import struct
import zipfile
from xml.sax.saxutils import escape

import pytest

from limphome.recordings import ReadOptions, read


@pytest.fixture
def read_text(tmp_path):
    """Saves text or bytes as a file, and reads that with the given options."""

    def call(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, ReadOptions(**options))

    return call


class DataFlashWriter:
    """Writes records as ArduPilot does, with `struct` and pymavlink's table of type letters."""

    def __init__(self):
        self.content = bytearray()
        self.layouts = {}

    def define(self, name, letters, fields, number=None):
        from pymavlink.DFReader import FORMAT_TO_STRUCT

        layout = struct.Struct("<" + "".join(FORMAT_TO_STRUCT[letter][0] for letter in letters))
        number = number or len(self.layouts) + 1
        self.layouts[name] = number, layout
        texts = (name.encode(), letters.encode(), fields.encode())
        self.content += b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, layout.size + 3, *texts)

    def add(self, name, *values):
        number, layout = self.layouts[name]
        self.content += b"\xa3\x95" + bytes([number]) + layout.pack(*values)


@pytest.fixture(scope="session")
def dataflash_writer():
    return DataFlashWriter


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets, given as lists of rows, as the least that Excel takes for a workbook."""
    spaces = "http://schemas.openxmlformats.org"
    main, links = f"{spaces}/spreadsheetml/2006/main", f"{spaces}/officeDocument/2006/relationships"

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value!r}</v></c>'

    def relationships(*targets):
        items = (f'<Relationship Id="r{n}" Type="{links}/{kind}" Target="{to}"/>' for n, kind, to in targets)
        return f'<Relationships xmlns="{spaces}/package/2006/relationships">{"".join(items)}</Relationships>'

    def save(name="book.xlsx", **sheets):
        with zipfile.ZipFile(tmp_path / name, "w") as book:
            listed = "".join(f'<sheet name="{title}" sheetId="1" r:id="r{title}"/>' for title in sheets)
            book.writestr("_rels/.rels", relationships((1, "officeDocument", "xl/workbook.xml")))
            book.writestr(
                "xl/workbook.xml",
                f'<workbook xmlns="{main}" xmlns:r="{links}"><sheets>{listed}</sheets></workbook>',
            )
            parts = [(title, "worksheet", f"worksheets/{title}.xml") for title in sheets]
            book.writestr("xl/_rels/workbook.xml.rels", relationships(*parts))
            for title, rows in sheets.items():
                data = "".join(
                    f'<row r="{n}">' + "".join(cell(f"{'ABCDEFGH'[i]}{n}", v) for i, v in enumerate(row)) + "</row>"
                    for n, row in enumerate(rows, 1)
                )
                book.writestr(
                    f"xl/worksheets/{title}.xml",
                    f'<worksheet xmlns="{main}"><sheetData>{data}</sheetData></worksheet>',
                )
        return tmp_path / name

    return save
