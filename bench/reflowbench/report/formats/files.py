"""Every file of a report, by its path in the output folder."""

from reflowbench.report.document import Document, Figure, Table, Text
from reflowbench.report.formats import csv, html, latex, markdown


def render(document: Document) -> dict[str, bytes]:
    texts = {"report.html": html.page(document), "report.md": markdown.page(document)}
    for table in (table for table in document.every(Table) if not table.excerpt):
        texts[f"tables/{table.name}.csv"] = csv.table(table)
        texts[f"tables/{table.name}.md"] = markdown.table(table)
        texts[f"tables/{table.name}.tex"] = latex.table(table)
    for paragraph in document.every(Text):
        if paragraph.name:
            texts[f"tables/{paragraph.name}.md"] = markdown.escape(paragraph.text) + "\n"
            texts[f"tables/{paragraph.name}.tex"] = latex.paragraph(paragraph.text)
    files = {name: text.encode() for name, text in texts.items()}
    for figure in document.every(Figure):
        files[f"figures/{figure.name}.png"] = figure.png
        files[f"figures/{figure.name}.pdf"] = figure.pdf
    return files
