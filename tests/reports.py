"""For the tests of the report."""

import pyarrow as pa


def grades(report):
    """By the name of each check."""
    verdict = report.figures["verdict"]
    return {check["name"]: check["grade"] for check in verdict["likeness"] + verdict["novelty"]}


def faults(report):
    """The grades that are fair or poor."""
    return {name: grade for name, grade in grades(report).items() if grade in ("fair", "poor")}


def answer(report, question):
    """The answer to "analysis" or "sharing" as one text: its word first, then all that is said."""
    found = report.figures["verdict"][question]
    return " ".join([f"{found['word']}.", found["text"], *found["reasons"], *found["advice"]])


def replaced(table, **columns):
    """The table with these columns changed or added."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
