"""Counts the values that their columns would round, cut or reject. A run asks its stage instead."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import DataFile
from airflow_dlt_lineage.model.schema import DataType

_FRACTION = re.compile(r":\d\d\.(\d+)")
_TIME_OF_DAY = re.compile(r"[T ]([\d:.]+)")


def count_misfits(files: Iterable[DataFile], types: Mapping[str, DataType]) -> Counter[str]:
    """By column. ``types`` are those of the columns that ``may_misfit``."""
    found = Counter[str]()
    for file in files if types else ():
        with suppress(file_rows.Unreadable):
            for row in file_rows.rows(file.path, file.name.file_format, types):
                found.update(name for name, value in row.items() if not fits(value, types[name]))
    return found


def may_misfit(declared: DataType, target: DataType) -> bool:
    is_converted = declared.family != target.family
    match target.family:
        case "text":
            return target.size is not None
        case "integer" | "float":  # dlt itself keeps a number within 64 bits
            return is_converted or (target.size or 64) < 64
        case "timestamp" | "time":
            return target.scale is not None and target.scale < 6
    return target.family == "decimal" or (target.family == "date" and is_converted)


def fits(value: Any, kind: DataType) -> bool:
    text = str(value)
    match kind.family:
        case "text":
            return len(text) <= (kind.size or 0)
        case "timestamp" | "time":
            return not (fraction := _FRACTION.search(text)) or len(fraction[1].rstrip("0")) <= (kind.scale or 0)
        case "date":
            return not (time := _TIME_OF_DAY.search(text)) or not time[1].strip("0:.")
    try:
        number = Decimal(text)
    except InvalidOperation:
        return True
    if kind.family == "boolean":
        return number in (0, 1)
    if not number.is_finite():
        return kind.family != "integer"
    if kind.family == "float":
        return _fits_float(number, kind.size or 64)
    if kind.family == "integer":
        limit = 2 ** ((kind.size or 64) - 1)
        return decimal_places(number) == 0 and -limit <= number < limit
    is_small = kind.size is None or number.copy_abs() < 10**kind.size
    return is_small and (kind.scale is None or decimal_places(number) <= kind.scale)


def decimal_places(value: Any) -> int:
    with suppress(InvalidOperation):
        _, digits, exponent = Decimal(str(value)).as_tuple()
        if isinstance(exponent, int) and any(digits):
            return max(-exponent - next(zeros for zeros, digit in enumerate(reversed(digits)) if digit), 0)
    return 0


def _fits_float(number: Decimal, bits: int) -> bool:
    """It is stored exactly, or read back with the same digits."""
    if bits > 32:
        return number in (Decimal(repr(float(number))), Decimal(float(number)))
    try:
        stored = _single(float(number))
    except OverflowError:
        return False
    spellings = (float(f"{stored:.{digits}g}") for digits in range(1, 10))
    return float(number) in (stored, next((short for short in spellings if _single(short) == stored), stored))


def _single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])
