"""The document as one page that needs no network: pictures, style and scripts are inlined."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from reflowbench.core.terms import FLAGS, SAMPLING
from reflowbench.report.document import Document, heading, show
from reflowbench.report.words import count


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
    environment.filters |= {"show": show, "heading": heading, "breakable": _breakable}
    environment.filters["explained"] = _explained
    environment.globals |= {"count": count, "judged_at": SAMPLING.values()}
    return environment.get_template("page.html").render(document=document)


def _breakable(spec: str) -> Markup:
    """A line may end after an opening bracket. Joining escapes the parts."""
    return Markup("(<wbr>").join(spec.split("("))


def _explained(flags: str) -> str:
    return "\n".join(f"{flag}: {FLAGS[flag]}" for flag in flags.split(", ") if flag in FLAGS)


def _data_url(png: bytes) -> str:
    """Lossless WebP is a quarter smaller than PNG."""
    picture, webp = Image.open(io.BytesIO(png)), io.BytesIO()
    picture.save(webp, "webp", lossless=True, quality=30)
    return "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()
