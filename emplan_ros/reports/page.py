"""Self-contained HTML reports. Each is a template that extends `templates/page.html`."""

import base64
from functools import cache
from pathlib import Path

import cv2
import jinja2

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array


def write_page(path: Path, template: str, **context: object) -> None:
    """Text is escaped. The filter `picture` turns an RGB array into the `src` of an image."""
    with atomic_path(path) as partial:
        partial.write_text(_environment().get_template(template).render(context), "utf-8", "replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emplan_ros.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["picture"] = _data_url
    return environment


def _data_url(rgb: Array) -> str:
    _, encoded = cv2.imencode(".webp", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_WEBP_QUALITY, 90])
    return "data:image/webp;base64," + base64.b64encode(encoded.tobytes()).decode()
