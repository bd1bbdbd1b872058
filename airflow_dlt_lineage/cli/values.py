"""Reads the values of options."""

from argparse import ArgumentTypeError


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def a_name(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("expected a name, not an empty text")
    return text
