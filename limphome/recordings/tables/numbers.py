"""From cells to numbers, with the decimal mark that the table as a whole uses."""

import re
from collections.abc import Container, Iterable, Sequence

import polars as pl

from limphome.core.errors import InputError
from limphome.core.units import is_unit, standard
from limphome.recordings.tables.table import MISSING, RawTable

MOST_DAMAGE = 0.01  # a larger share of unreadable cells in a column of numbers is an error
_HINT = re.compile(r"[-+−(\".,]*\d|[-+]?(nan|inf)|true|false")
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?$"  # with the thousands mark, then the decimal mark
_DECIMAL = r"^[-+]?[\d{1}]*\{0}\d+([eE][-+]?\d+)?$"  # with the decimal mark, then the thousands mark


def as_text(column: pl.Series, missing: Sequence[str] = MISSING) -> pl.Series:
    """Cells without their padding. Those that stand for no value are null."""
    if column.dtype.is_float():
        return column.cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String).str.strip_chars().str.strip_chars('"')
    return text.set(text.str.to_lowercase().is_in(missing).fill_null(False), None)


def to_numbers(table: RawTable, decimal: str | None = None, skip: Container[str | None] = ()) -> dict[str, pl.Series]:
    """The table's columns of numbers, as floats. Columns of text and unreadable cells are noted in the table."""
    columns = [column for column in table.cells.get_columns() if column.name not in skip]
    texts = {
        column.name: _without_unit(table, as_text(column).str.replace("−", "-", literal=True))
        for column in columns
        if column.dtype in (pl.String, pl.Categorical, pl.Enum) and _may_hold_numbers(column)
    }
    table.decimal = decimal or _decimal_mark(table, texts.values())
    numbers, left_out = {}, []
    for column in columns:
        if column.name in texts:
            parsed = _parse(table, texts[column.name], table.decimal)
        else:
            is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
            parsed = column.cast(pl.Float64) if is_number else None
        if parsed is not None and parsed.null_count() < len(parsed):
            numbers[column.name] = parsed
        elif column.null_count() < len(column):
            left_out.append(column.name)
    if left_out:
        table.notes.append(f"Left out the columns that do not hold numbers: {', '.join(left_out)}.")
    return numbers


def _may_hold_numbers(column: pl.Series) -> bool:
    """A quick test on a few cells, which spares plain text the whole treatment."""
    filled = column.drop_nulls()
    cells = [cell.strip().lower() for cell in filled.gather_every(len(filled) // 20 + 1)]
    return any(cell in MISSING or _HINT.match(cell) for cell in cells)


def typed_unit(text: pl.Series) -> str:
    """The unit that is typed after every number, with any space before it, or nothing."""
    filled = text.drop_nulls()
    typed = re.fullmatch(r"[-+]?[\d.,]+( ?([^\d\s]\S*))", filled[0]) if len(filled) else None
    return typed[1] if typed and is_unit(typed[2]) and typed[2] != "-" and filled.str.ends_with(typed[1]).all() else ""


def _without_unit(table: RawTable, text: pl.Series) -> pl.Series:
    """Move such a unit to the header."""
    if not (unit := typed_unit(text)):
        return text
    table.units[text.name] = standard(unit)
    return text.str.strip_suffix(unit)


def _decimal_mark(table: RawTable, texts: Iterable[pl.Series]) -> str:
    """A number such as 0,5 or 1.25 settles it. 1,234 alone does not."""
    sure: dict[str, str] = {}
    unsure: dict[str, str] = {}
    for text in texts:
        for mark, other in (".,", ",."):
            if mark not in sure and len(marked := text.filter(text.str.contains(mark, literal=True))):
                marked = marked.filter(marked.str.contains(_DECIMAL.format(mark, other + r"\s'")))
                is_grouped = marked.str.contains(_GROUPED.format(mark, other))
                for found, examples in ((sure, marked.filter(~is_grouped)), (unsure, marked.filter(is_grouped))):
                    if len(examples):
                        found.setdefault(mark, f"'{examples[0]}' in column '{text.name}'")
    if any(dtype.is_float() for dtype in table.cells.dtypes) and table.separator:
        floats = table.cells.select(pl.selectors.float())
        if any((column % 1 > 0).any() for column in floats.get_columns()) and (unsure or sure):
            sure.setdefault(".", "decimal points")
    if len(sure) == 2:
        raise InputError(f"it mixes decimal marks: it has {sure[',']}, and {sure['.']}. Use one throughout.")
    if not sure and ("," in unsure or (unsure and table.separator == ";")):
        example = unsure.get(",") or unsure["."]
        raise InputError(f"{example} may be a decimal or thousands. Give the decimal mark: --decimal . or --decimal ,")
    return next(iter(sure), ".")


def _parse(table: RawTable, text: pl.Series, decimal: str) -> pl.Series | None:
    """A column's numbers, or None if it is mostly text."""
    numbers = text.cast(pl.Float64, strict=False)
    if decimal == "." and numbers.null_count() == text.null_count():
        return numbers
    thousands = "," if decimal == "." else "."
    cell = pl.first().str.normalize("NFKC").str.replace_all(r"(\d)[ '](\d{3})", f"${{1}}{thousands}${{2}}")
    plain = (
        pl.when(cell.str.contains(_GROUPED.format(thousands, decimal)))
        .then(cell.str.replace_all(thousands, "", literal=True))
        .when(~cell.str.contains(thousands, literal=True))
        .then(cell)
        .str.replace(",", ".", literal=True)
        .str.replace("(?i)^true$", "1")
        .str.replace("(?i)^false$", "0")
    )
    numbers = text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()
    bad = (numbers.is_null() & text.is_not_null()).arg_true()
    filled = len(text) - text.null_count()
    looks_numeric = text.str.contains(r"^[-+(]?[\d.,]*\d[-)]?$") & ~text.str.contains(r"^\d+\.\d+\.\d{1,2}(\d\d)?$")
    if max(filled - len(bad), int(looks_numeric.sum())) < filled / 2:
        return None
    if len(bad):
        first = f"'{text[bad[0]]}' in row {table.rows[bad[0]]}"
        if len(bad) > MOST_DAMAGE * filled:
            raise InputError(f"column '{text.name}' has {len(bad):,} cell(s) that are not numbers, such as {first}.")
        table.losses.append(f"Skipped {len(bad):,} unreadable cell(s) of '{text.name}', such as {first}.")
    return numbers
