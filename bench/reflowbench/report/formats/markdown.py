"""The document as GitHub-flavoured Markdown."""

import re

from reflowbench.report import document as parts
from reflowbench.report.answer import Answer
from reflowbench.report.document import Best, Block, Document, Figure, Table, Value, heading, show

# Longer tables are linked from report.md, which has no way to fold them.
MOST_ROWS = 40
# An underscore between two letters or digits never starts emphasis.
SPECIAL = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def table(block: Table) -> str:
    return f"{_caption(block)}\n\n{_grid(block, block.columns)}\n"


def page(document: Document) -> str:
    texts = [f"# {escape(document.title)}"]
    for section in document.sections:
        texts += [f"## {escape(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(filter(None, texts)) + "\n"


def _grid(block: Table, columns: list[str]) -> str:
    rule = ["--:" if column in block.numeric else "---" for column in columns]
    rows = ([_cell(record.get(column)) for column in columns] for record in block.records)
    head = [escape(heading(column)) for column in columns]
    return "\n".join(f"|{'|'.join(row)}|" for row in (head, rule, *rows))


def _cell(value: Value) -> str:
    return f"**{value}**" if isinstance(value, Best) else escape(show(value))


def _caption(block: Table | Figure) -> str:
    return f"**{escape(block.title)}.** {escape(block.caption)}"


def _answer(answer: Answer, brief: bool) -> str:
    lines = [f"**{escape(answer.title)}** ({escape(answer.scale)})", ""]
    for c in answer.choices:
        more = c.doubts if brief else [c.evidence, c.settle, *c.doubts]
        text = escape(" ".join([c.headline, c.numbers, *more]))
        lines.append(f"- At {c.steps}, {c.advice} **{escape(c.use)}**. {text}")
    lines += [f"- {escape(note)}" for note in answer.notes]
    if answer.command and not brief:
        lines += ["", "To sample:", "", *(f"    {line}" for line in answer.command.splitlines())]
    return "\n".join(lines)


def _block(block: Block) -> str:
    match block:
        case parts.Text():
            return escape(block.text)
        case parts.Terms():
            return "\n".join(f"- **{escape(t)}**: {escape(m)}" for t, m in block.meanings.items())
        case parts.Answers():
            return "\n\n".join(_answer(answer, block.brief) for answer in block.answers)
        case Table():
            links = (f"[{kind}](tables/{block.name}.{kind})" for kind in ("md", "csv", "tex"))
            grid = _grid(
                block, [c for c in block.columns if not (block.excerpt and c in parts.WHERE)]
            )
            shown = f"\n\n{grid}" if len(block.records) <= MOST_ROWS or block.unfolded else ""
            return f"{_caption(block)} ({', '.join(links)}){shown}"
        case Figure():
            picture = f"![{escape(block.title)}](figures/{block.name}.png)"
            return f"{picture}\n\n{_caption(block)} ([pdf](figures/{block.name}.pdf))"
        case parts.Explorer():
            return "The explorer needs a browser: open [report.html](report.html#explorer)."
