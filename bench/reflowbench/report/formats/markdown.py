"""The document as GitHub-flavoured Markdown."""

import re

from reflowbench.core.terms import SAMPLING
from reflowbench.report import document as parts
from reflowbench.report.answer import Answer, Choice
from reflowbench.report.document import Best, Block, Document, Figure, Table, Value, heading, show
from reflowbench.report.words import count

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
    return f"**{show(value)}**" if isinstance(value, Best) else escape(show(value))


def _caption(block: Table | Figure) -> str:
    return f"**{escape(block.title)}.** {escape(block.caption)}"


def _overview(answers: list[Answer]) -> str:
    def cell(choice: Choice) -> str:
        outcome = ", ".join([choice.outcome, *choice.caveats])
        link = f"[{escape(choice.use or 'no run')}](#{choice.anchor})"
        return f"{link}{' with ' * bool(choice.use)}{escape(choice.sampler_kind)}: {outcome}"

    rows = [["What to use at", *(count(nfe, "call") for nfe in SAMPLING.values())]]
    rows.append(["---"] * len(rows[0]))
    for answer in answers:
        cells = dict.fromkeys(SAMPLING.values(), "") | {c.nfe: cell(c) for c in answer.choices}
        rows.append([escape(answer.title), *cells.values()])
    return "\n".join(f"|{'|'.join(row)}|" for row in rows)


def _answer(answer: Answer) -> str:
    lines = [escape(answer.scale), ""]
    for c in answer.choices:
        use = f" **{escape(c.use)}**, sampled by {escape(c.sampler)}" * bool(c.use)
        said = f"{c.headline}.", c.evidence, c.trend, c.lead_changes, *c.doubts
        text = escape(" ".join(filter(None, said)))
        lines.append(f'- <a id="{c.anchor}"></a>At {count(c.nfe, "call")}, {c.advice}{use}: {text}')
    lines += [f"- {escape(note)}" for note in (*answer.scores, *answer.notes)]
    if answer.command:
        lines += ["", "To sample:", "", *(f"    {line}" for line in answer.command.splitlines())]
    return "\n".join(lines)


def _block(block: Block) -> str:
    match block:
        case parts.Text():
            return escape(block.text)
        case parts.Terms():
            return "\n".join(f"- **{escape(t)}**: {escape(m)}" for t, m in block.meanings.items())
        case parts.Grid():
            return _overview(block.answers)
        case Answer():
            return _answer(block)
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
