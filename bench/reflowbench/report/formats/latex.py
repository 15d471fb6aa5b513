"""Tables and paragraphs for pdflatex, which needs booktabs, and graphicx to fit wide tables."""

import unicodedata

from reflowbench.report.document import Table

ROWS_A_PAGE, WRAPPED_ROWS_A_PAGE = 45, 10
WRAP_BEYOND = 64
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
    """A float, shrunk to the line's width if need be. A long table becomes one float a page."""
    printed = block.printed
    wrapped = [max(map(len, column)) > WRAP_BEYOND for column in zip(*printed, strict=True)]
    layout = "".join(
        "p{5cm}" if wrap else "r" if numeric else "l"
        for numeric, wrap in zip(block.numeric, wrapped, strict=True)
    )
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (block.columns, *printed))
    most = WRAPPED_ROWS_A_PAGE if any(wrapped) else ROWS_A_PAGE
    caption = rf"\caption{{{escape(f'{block.title}. {block.caption}')}}}\label{{tab:{block.name}}}"
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for start in range(0, len(rows), most):
        lines += [
            r"\begin{table}\centering\footnotesize\providecommand{\resizebox}[3]{#3}",
            rf"{escape(block.title)}, continued." if start else caption,
            r"\par\smallskip" + FIT,
            rf"\begin{{tabular}}{{{layout}}}\toprule",
            header + r" \midrule",
            *rows[start : start + most],
            r"\bottomrule\end{tabular}}",
            r"\end{table}",
        ]
    # LaTeX can hold back only so many floats.
    return "\n".join(lines + [r"\clearpage"] * (len(rows) > most)) + "\n"


def _character(character: str) -> str:
    if character in ESCAPES or " " <= character <= "~":
        return ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in ACCENTS:
        return rf"\{ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdflatex stops at a character that its fonts lack.
    return f"{{[}}U+{ord(character):04X}{{]}}"
