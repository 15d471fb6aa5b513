"""Tables and paragraphs for pdflatex, with booktabs and graphicx."""

import math
import textwrap
import unicodedata
from collections.abc import Iterator
from string import ascii_lowercase

from reflowbench.report.document import Best, Row, Table, heading, show
from reflowbench.report.words import spelled

LINES_A_PAGE, FLOATS_HELD = 42, 16
# In characters: the widest column, and the widest table that fits a page of `article`.
WRAPPED, WIDEST = 26, 114
WRAPPER = textwrap.TextWrapper(
    WRAPPED + 2, max_lines=10, placeholder=" ...", expand_tabs=False, replace_whitespace=False
)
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
    "°": r"$^\circ$",
}
ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u0327": "c"}
# The Greek letters that TeX has names for.
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
GREEK += "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
ESCAPES |= {
    letter: rf"$\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", GREEK.split(), strict=True)
}


def escape(text: str) -> str:
    return "".join(map(_character, " ".join(text.split()))).replace("--", "-{}-")


def paragraph(text: str) -> str:
    """Specs cannot be hyphenated, so the spaces between them must be free to stretch."""
    return "\n".join((r"\begin{sloppypar}", escape(text), r"\end{sloppypar}", ""))


def table(block: Table) -> str:
    """A float in the text's own size. A long or wide table becomes several."""
    flags = sorted({flag for record in block.records for flag in _flags(record)})
    marks = dict(zip(flags, ascii_lowercase, strict=False))
    key = "".join(rf" $^{mark}$~{escape(flag)}." for flag, mark in marks.items())
    key = key and f" Flags:{key}"
    floats = [
        part for columns in _column_groups(block) for part in _tabulars(block, columns, marks)
    ]
    caption = escape(f"{block.title}. {block.caption}") + key
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for index, tabular in enumerate(floats):
        first = rf"\caption{{{caption}}}\label{{tab:{block.name}}}"
        lines += [
            r"\begin{table}\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            r"\providecommand{\resizebox}[3]{#3}",
            rf"{escape(block.title)}, continued.{key}" if index else first,
            r"\par\smallskip" + FIT,
            tabular + "}",
            r"\end{table}",
        ]
        # LaTeX can hold back only so many floats.
        lines += [r"\clearpage"] * (index % FLOATS_HELD == FLOATS_HELD - 1)
    return "\n".join(lines + [r"\clearpage"] * (len(floats) > 1)) + "\n"


def _flags(record: Row) -> list[str]:
    return list(filter(None, show(record.get("flags")).split(", ")))


def _width(block: Table, column: str) -> int:
    """In characters. A heading wraps between its words."""
    texts = [*heading(column).split(), *(show(record.get(column)) for record in block.records)]
    return min(max(map(len, texts)), WRAPPED)


def _column_groups(block: Table) -> list[list[str]]:
    """Narrow tables, each led by the first columns, as many as tell a case's rows apart."""
    columns = block.headings
    widths = {column: _width(block, column) + 2 for column in columns}

    def tell_apart(first: list[str]) -> bool:
        groups = block.groups.values()
        return all(len({tuple(map(r.get, first)) for r in rows}) == len(rows) for rows in groups)

    count = next((n for n in range(1, len(columns)) if tell_apart(columns[:n])), 1)
    leading, rest = columns[:count], columns[count:]
    room = max(WIDEST - sum(map(widths.__getitem__, leading)), WIDEST // 3)
    groups: list[list[str]] = [[]]
    for column in rest:
        if groups[-1] and sum(map(widths.__getitem__, [*groups[-1], column])) > room:
            groups.append([])
        groups[-1].append(column)
    return [leading + group for group in groups]


def _tabulars(block: Table, columns: list[str], marks: dict[str, str]) -> Iterator[str]:
    """One for each page of rows, which stand under the title of their case."""
    sides = ["r" if column in block.numeric else "l" for column in columns]
    headings = (
        _stack(textwrap.wrap(heading(column), max(_width(block, column), 8)), side, "b")
        for column, side in zip(columns, sides, strict=True)
    )
    opening = (
        rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}\toprule",
        " & ".join(headings) + r" \\",
    )
    # Flags stand beside the scores, or beside the row's name in a table that has none.
    flagged = [
        column for column in columns if column.startswith("score,") or column == "score"
    ] or columns[:1]
    pages: list[list[str]] = []
    used = math.inf
    for case, records in block.groups.items():
        title = _stack(textwrap.wrap(case, WIDEST - 20), "l", "t")
        for index, record in enumerate(records):
            cells = {column: _wrap(show(record.get(column))) for column in columns}
            height = max(map(len, cells.values()))
            # A case that fits one page is not split between two.
            whole = sum(len(_wrap(show(each.get(columns[0])))) for each in records) + 1.5
            if used + (height if index or whole > LINES_A_PAGE else whole) > LINES_A_PAGE:
                pages.append([])
                used = 0
            if not (index and used):
                pages[-1].append(
                    rf"\midrule\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\itshape {title}}} \\"
                )
                used += 1.5
            mark = "".join(marks.get(flag, "") for flag in _flags(record))
            texts = (
                r"\bfseries\boldmath " * isinstance(record.get(column), Best)
                + _stack(cells[column], "l", "t")
                + f"$^{{{mark}}}$" * bool(mark and cells[column] and column in flagged)
                for column in columns
            )
            pages[-1].append(" & ".join(texts) + r" \\")
            used += height
    return ("\n".join((*opening, *rows, r"\bottomrule\end{tabular}")) for rows in pages)


def _wrap(text: str) -> list[str]:
    """A cell's lines. One that is endless, such as an error, is cut: the CSV has it all."""
    # A spec may break after an opening bracket.
    loose = text.replace("(", "(\t") if len(text) > WRAPPED else text
    return [line.replace("\t", "") for line in WRAPPER.wrap(loose)]


def _stack(lines: list[str], side: str, anchor: str) -> str:
    text = r"\\".join(map(escape, lines))
    return (
        rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        if lines[1:]
        else text
    )


def _character(character: str) -> str:
    if character in ESCAPES or " " <= character <= "~":
        return ESCAPES.get(character, character)
    # This also turns the micro sign into the Greek letter.
    parts = unicodedata.normalize("NFKD", character)
    if parts[0].isascii() and parts[1:] in ACCENTS:
        return rf"\{ACCENTS[parts[1:]]}{{{parts[0]}}}"
    if parts in ESCAPES:
        return ESCAPES[parts]
    # pdflatex stops at a character that its fonts lack.
    return "".join(map(_character, spelled(character)))
