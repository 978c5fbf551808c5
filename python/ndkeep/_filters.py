"""Spells names and texts for a filter, so that they stay names and texts."""

import re


def field(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else "`" + name.replace("`", "``") + "`"


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
