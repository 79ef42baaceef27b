"""Self-contained HTML pages. All text from users is escaped."""

import base64
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sv_tools"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["svg_url"] = lambda content: (
        "data:image/svg+xml;base64," + base64.b64encode(content).decode()
    )
    return environment.get_template(template).render(values)
