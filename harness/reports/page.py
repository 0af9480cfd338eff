"""A run as one HTML page that needs no other file and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from liegauntlet.harness.reports.layout import explained_heading, headings, sections
from liegauntlet.harness.runs.record import RunRecord


def render_page(record: RunRecord) -> str:
    loader = PackageLoader("liegauntlet.harness.reports", ".")
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("run.html")
    return template.render(
        run=record, headings=headings(record), sections=sections(record), heading_of=explained_heading
    )
