"""Tables and paragraphs for pdflatex, which needs booktabs, and graphicx to fit wide tables."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from reflowbench.report.document import Table

ROWS_A_PAGE, WRAPPED_ROWS_A_PAGE, FLOATS_HELD = 45, 10, 16
# In characters: the longest cell that is not wrapped, a wrapped column, and a table that stays
# legible when it is shrunk to the line's width.
WRAP_BEYOND, WRAPPED, WIDEST = 64, 35, 120
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as options of the line break before them.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "“": "``",
    "”": "''",
    "±": r"$\pm$",
    "×": r"$\times$",
    "²": "$^2$",
    "√": r"$\surd$",
    "→": r"$\to$",
}
ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u0327": "c"}


def escape(text: str) -> str:
    return "".join(map(_character, " ".join(text.split()))).replace("--", "-{}-")


def paragraph(text: str) -> str:
    """Specs cannot be hyphenated, so the spaces between them must be free to stretch."""
    return "\n".join((r"\begin{sloppypar}", escape(text), r"\end{sloppypar}", ""))


def table(block: Table) -> str:
    """A float, shrunk to the line's width if need be. A long or wide table becomes several."""
    floats = [tabular for part in _column_groups(block) for tabular in _tabulars(part)]
    caption = rf"\caption{{{escape(f'{block.title}. {block.caption}')}}}\label{{tab:{block.name}}}"
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for index, tabular in enumerate(floats):
        lines += [
            r"\begin{table}\centering\footnotesize\providecommand{\resizebox}[3]{#3}",
            rf"{escape(block.title)}, continued." if index else caption,
            r"\par\smallskip" + FIT,
            tabular + "}",
            r"\end{table}",
        ]
        # LaTeX can hold back only so many floats.
        lines += [r"\clearpage"] * (index % FLOATS_HELD == FLOATS_HELD - 1)
    return "\n".join(lines + [r"\clearpage"] * (len(floats) > 1)) + "\n"


def _column_groups(block: Table) -> Iterator[Table]:
    """Narrow tables, each led by the first columns, as many as tell the rows apart."""
    printed, count = block.printed, len(block.columns)
    widths = [
        3 + max(len(heading), WRAPPED if width > WRAP_BEYOND else width)
        for heading, width in zip(block.columns, _widths(printed), strict=True)
    ]
    telling = (n for n in range(1, count) if len({tuple(r[:n]) for r in printed}) == len(printed))
    leading = next(telling, None)
    if block.prominent or leading is None:
        yield block
        return
    room = max(WIDEST - sum(widths[:leading]), WIDEST // 2)
    groups = [[leading]]
    for column in range(leading + 1, count):
        if sum(widths[groups[-1][0] : column + 1]) > room:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        kept = [*range(leading), *group]
        rows = [[row[column] for column in kept] for row in block.rows]
        yield replace(block, columns=[block.columns[column] for column in kept], rows=rows)


def _tabulars(block: Table) -> Iterator[str]:
    """One for each page of rows."""
    printed = block.printed
    wrapped = [width > WRAP_BEYOND for width in _widths(printed)]
    layout = "".join(
        "p{5cm}" if wrap else "r" if numeric else "l"
        for numeric, wrap in zip(block.numeric, wrapped, strict=True)
    )
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (block.columns, *printed))
    most = WRAPPED_ROWS_A_PAGE if any(wrapped) else ROWS_A_PAGE
    opening = rf"\begin{{tabular}}{{{layout}}}\toprule", header + r" \midrule"
    for start in range(0, len(rows), most):
        yield "\n".join((*opening, *rows[start : start + most], r"\bottomrule\end{tabular}"))


def _widths(printed: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*printed, strict=True)]


def _character(character: str) -> str:
    if character in ESCAPES or " " <= character <= "~":
        return ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in ACCENTS:
        return rf"\{ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdflatex stops at a character that its fonts lack.
    return f"{{[}}U+{ord(character):04X}{{]}}"
