"""The document as one page that needs no network: pictures, style and scripts are inlined."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from reflowbench.report.document import Document


def page(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("reflowbench.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["anchor"] = lambda title: title.lower().replace(" ", "-")
    return environment.get_template("page.html").render(document=document)
