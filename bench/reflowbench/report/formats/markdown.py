"""The document as GitHub-flavoured Markdown."""

import re

from reflowbench.report.document import Block, Bullets, Document, Explorer, Figure, Table, Text

# Longer tables are linked from report.md, which has no way to fold them.
MOST_ROWS = 40
# An underscore between two letters or digits never starts emphasis.
SPECIAL = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def table(block: Table) -> str:
    rule = ["--:" if numeric else "---" for numeric in block.numeric]
    header, *rows = ([escape(cell) for cell in row] for row in (block.columns, *block.printed))
    lines = ("|" + "|".join(row) + "|" for row in (header, rule, *rows))
    return "\n".join((_caption(block), "", *lines, ""))


def page(document: Document) -> str:
    parts = [f"# {escape(document.title)}"]
    for section in document.sections:
        parts += [f"## {escape(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _caption(block: Table | Figure) -> str:
    return f"**{escape(block.title)}.** {escape(block.caption)}"


def _block(block: Block) -> str:
    match block:
        case Text():
            return escape(block.text)
        case Bullets():
            return "\n".join(f"- {escape(item)}" for item in block.items)
        case Table() if len(block.rows) > MOST_ROWS and not block.prominent:
            return f"{_caption(block)} [All {len(block.rows)} rows](tables/{block.name}.md)."
        case Table():
            return table(block).rstrip()
        case Figure():
            return f"![{escape(block.title)}](figures/{block.name}.png)\n\n{_caption(block)}"
        case Explorer():
            return "The explorer needs a browser: open [report.html](report.html#explorer)."
