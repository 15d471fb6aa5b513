"""The document as one page that needs no network: pictures, style and scripts are inlined."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from reflowbench.report.document import Document, heading, show


def page(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("reflowbench.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters |= {"show": show, "heading": heading}
    anchors = {section.title: section.anchor for section in document.sections if section.is_case}
    return environment.get_template("page.html").render(document=document, anchors=anchors)


def _data_url(png: bytes) -> str:
    """Lossless WebP is a quarter smaller than PNG."""
    picture, webp = Image.open(io.BytesIO(png)), io.BytesIO()
    picture.save(webp, "webp", lossless=True, quality=30)
    return "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()
