"""Tables of text for a terminal, LaTeX and Markdown. Names stay text in each."""

import re
from typing import NamedTuple

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as arguments of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class Entry(NamedTuple):
    """What one cell of a table shows."""

    text: str
    bold: bool = False


Table = list[list[Entry]]
"""The first row is the heading. The first column holds names, the others numbers."""


def one_line(name: object) -> str:
    """Write a name without line breaks."""
    return " ".join(str(name).split())


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows
    ]


def as_text(table: Table) -> str:
    """Write a table for a terminal."""
    rows = _aligned([[cell.text for cell in row] for row in table])
    return "\n".join("  ".join(row).rstrip() for row in rows)


def as_markdown(table: Table, caption: str) -> str:
    """Write a pipe table, with a caption below."""

    def escape(text: str) -> str:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", text)

    def write(cell: Entry) -> str:
        return f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)

    heading, *rows = _aligned([list(map(write, row)) for row in table])
    rule = [f":{'-' * max(len(heading[0]) - 1, 2)}"]
    rule += [f"{'-' * max(len(text) - 1, 2)}:" for text in heading[1:]]
    lines = [f"| {' | '.join(row)} |" for row in (heading, rule, *rows)]
    return "\n".join([*lines, "", escape(caption)])


def as_latex(table: Table, caption: str) -> str:
    """Write a `tabular` that needs no package, with the caption as a comment."""

    def write(cell: Entry) -> str:
        text = cell.text.translate(str.maketrans(_LATEX))
        text = re.sub(r"^-(?=[\d.,]+( |$))", "$-$", text)
        return rf"\textbf{{{text}}}" if cell.bold else text

    rows = _aligned([list(map(write, row)) for row in table])
    heading, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    lines = [begin, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([f"% {caption.translate(str.maketrans(_LATEX))}", *lines])
