"""Tables for the terminal and for a Markdown file."""

import importlib.metadata
import os
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
from tabulate import tabulate

Row = dict[str, Any]


def section(title: str, rows: Iterable[Row]) -> str:
    table = tabulate(list(rows), headers="keys", tablefmt="github", floatfmt=".3g", missingval="")
    return f"## {title}\n\n{table}\n"


def environment() -> str:
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("jax", "optax"))
    device = jax.devices()[0].device_kind
    return f"{', '.join(versions)}; device {device}; {os.cpu_count()} {platform.machine()} cores"


def write_report(folder: Path, sections: Mapping[str, Iterable[Row]]) -> str:
    """Writes those sections that have rows to `report.md`, and returns the text."""
    filled = {title: found for title, rows in sections.items() if (found := list(rows))}
    text = "\n".join([environment(), "", *map(section, filled, filled.values())])
    (folder / "report.md").write_text(text, encoding="utf-8")
    return text
