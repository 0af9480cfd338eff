"""One HTML page that needs no other file. Its only script is our own, which sorts tables."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from liegauntlet.harness.reports.plots import Plot
from liegauntlet.harness.transcript import valid_unicode

PAGE_FILE = "report.html"


def render_page(template: str, **values: Any) -> str:
    return valid_unicode(_environment().get_template(template).render(**values))


@cache
def _environment() -> Environment:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    script = files(__package__).joinpath("templates/page.js").read_text(encoding="utf-8")
    environment.globals.update(script=script, script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode())
    environment.filters["as_image"] = _as_image
    return environment


def _as_image(plot: Plot) -> str:
    """As an image, an SVG file can run nothing, and its ids cannot meet another's."""
    return f"data:image/svg+xml;base64,{b64encode(plot.image('svg')).decode()}"
