"""Tables and paragraphs for pdflatex, which needs the packages booktabs and longtable."""

import unicodedata

from reflowbench.report.document import Table

MOST_ROWS = 40
WRAP_BEYOND = 48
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


def table(block: Table) -> str:
    """A float where it fits on a page, and a longtable where it does not."""
    printed = block.printed
    widths = [max(map(len, column)) for column in zip(*printed, strict=True)]
    layout = "".join(
        "r" if numeric else "p{4.5cm}" if width > WRAP_BEYOND else "l"
        for numeric, width in zip(block.numeric, widths, strict=True)
    )
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (block.columns, *printed))
    caption = rf"\caption{{{escape(f'{block.title}. {block.caption}')}}}\label{{tab:{block.name}}}"
    head = [r"\toprule", header, r"\midrule"]
    if len(rows) > MOST_ROWS:
        start = [rf"{{\footnotesize\begin{{longtable}}{{{layout}}}", caption + r" \\", *head]
        start += [r"\endfirsthead", *head, r"\endhead"]
        end = r"\end{longtable}}"
    else:
        start = [r"\begin{table}\centering\footnotesize", caption]
        start += [rf"\begin{{tabular}}{{{layout}}}", *head]
        end = r"\end{tabular}\end{table}"
    return "\n".join((r"% \usepackage{booktabs,longtable}", *start, *rows, r"\bottomrule", end, ""))


def _character(character: str) -> str:
    if character in ESCAPES or " " <= character <= "~":
        return ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in ACCENTS:
        return rf"\{ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdflatex stops at a character that its fonts lack.
    return f"{{[}}U+{ord(character):04X}{{]}}"
