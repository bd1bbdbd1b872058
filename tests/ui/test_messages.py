"""One example of each kind of message, in ``messages.txt``. Set UPDATE_MESSAGES=1 to write that file anew.

Each module in ``message_examples`` has ``examples(request)``, which yields titles with what the real code has made:
a refusal, a notice, an error, a text or lines.
"""

import ast
import os
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import airflow_dlt_lineage
from airflow_dlt_lineage import UnhealableError
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.refusal import TO_SEE_THE_ROWS, Refusal
from airflow_dlt_lineage.model.results import Filled, Heal
from airflow_dlt_lineage.model.schema import TableRef

FILE = Path(__file__).with_name("messages.txt")
#: Load ids, and the times that go with them.
VARYING = {r"\b\d{10}\.\d+": "1772323200.000000", r"extracted [\d: -]{16} UTC": "extracted 2026-03-01 00:00 UTC"}


def lines_of(message):
    if isinstance(message, UnhealableError):
        return [line for refusal in message.refusals for line in lines_of(refusal)]
    if isinstance(message, Refusal):
        ways = (f"  {number}. {remedy}" for number, remedy in enumerate(message.remedies, 1))
        return [f"[{message.code}] {message.cause}", *ways, *[TO_SEE_THE_ROWS] * bool(message.query)]
    if isinstance(message, Notice):
        return [f"[{message.kind}] {message}"]
    return list(message) if isinstance(message, Iterable) and not isinstance(message, str) else [str(message)]


def test_the_messages_read_as_the_file_has_them(request):
    parts = []
    for path in sorted(FILE.with_name("message_examples").glob("*.py")):
        module = import_module(f"tests.ui.message_examples.{path.stem}")
        parts.append(f"==== {module.__doc__}")
        parts += ["\n".join([f"# {title}", *lines_of(message)]) for title, message in module.examples(request)]
    text = "\n\n".join(parts) + "\n"
    for varying, fixed in VARYING.items():
        text = re.sub(varying, fixed, text)
    if os.environ.get("UPDATE_MESSAGES"):
        FILE.write_text(text)

    assert text == FILE.read_text()


def codes_in(module):
    """Each text that it assigns to a ``code``, or passes as one: by keyword, or to a function or class of its own."""
    nodes = list(ast.walk(ast.parse(module.read_text())))
    names = {n.name: [a.arg for a in n.args.args] for n in nodes if isinstance(n, ast.FunctionDef)}
    for own in (node for node in nodes if isinstance(node, ast.ClassDef)):
        names[own.name] = [field.target.id for field in own.body if isinstance(field, ast.AnnAssign)]
    given = []
    for node in nodes:
        if isinstance(node, ast.Call):
            given += zip(names.get(getattr(node.func, "id", None), ()), node.args, strict=False)
            given += ((keyword.arg, keyword.value) for keyword in node.keywords)
        elif isinstance(node, ast.Assign):
            given.append((ast.unparse(node.targets[0]).lower(), node.value))
    for value in (value for name, value in given if name == "code"):
        options = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
        yield from (o.value for o in options if isinstance(o, ast.Constant) and isinstance(o.value, str) and o.value)


def test_every_kind_of_message_has_an_example():
    root = Path(airflow_dlt_lineage.__file__).parent
    modules = (path for path in root.rglob("*.py") if not path.is_relative_to(root / "testing"))  # BigQuery's own
    codes = {code for module in modules for code in codes_in(module)}

    assert {"new_key", "type_too_wide", "broken_check", "half_loaded", "bad_rename", "after_the_job"} <= codes
    assert {*codes, *NoticeKind} - set(re.findall(r"^\[(\w+)\]", FILE.read_text(), re.MULTILINE)) == set()


def test_a_row_that_got_values_in_three_columns_counts_once():
    orders, items = TableRef("raw", "orders"), TableRef("raw", "items")
    filled = (*(Filled(orders, 100, 0, 0, column) for column in "abc"), Filled(items, 7, 0, 0, "a"))

    assert Heal(Plan(), filled=filled).rows_backfilled == 107
