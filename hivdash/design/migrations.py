"""Migration of earlier design formats to the current one, preserving every value that the user set."""

from typing import Any

Document = dict[str, Any]

# What a format 1 file meant by each field that it left out, where the current default differs.
_FORMAT_1_DEFAULTS: Document = {
    "qpcr": {"visit_sd": 0.0},
    "ddpcr": {"visit_sd": 0.0},
    "plan": {"responder_share": 0.3, "dropout": 0.0, "miss_chance": 0.0, "test": "responders"},
    "rules": {"first_day": 0},
    "slips": {"power_tolerance": 1.0, "miss_chance": 0.1},
}


def _fill_defaults(document: Any, defaults: Any) -> Any:
    """Merge `defaults` into `document` recursively. A value of the wrong type is left for validation to reject."""
    if not isinstance(document, dict) or not isinstance(defaults, dict):
        return document
    return {
        **defaults,
        **{name: _fill_defaults(value, defaults.get(name)) for name, value in document.items()},
    }


def _remove_field(document: Document, name: str) -> Document:
    return {key: value for key, value in document.items() if key != name}


def _migrate_format_1(document: Document) -> Document:
    """Return `document` in format 2. Format 1 had one `source` for the prior and the responder share."""
    return {
        **_fill_defaults(document, _FORMAT_1_DEFAULTS | {"share_source": document.get("source", "stated")}),
        "format": 2,
    }


def _migrate_format_2(document: Document) -> Document:
    """Return `document` in format 3, without `earlier_defaults` and `plan.simplified`, whose features were removed."""
    migrated = {**_remove_field(document, "earlier_defaults"), "format": 3}
    if isinstance(plan := document.get("plan"), dict):
        migrated["plan"] = _remove_field(plan, "simplified")
    return migrated


def migrate_design(document: Document) -> Document:
    """Return `document`, the JSON of a design with a "format", in the current format."""
    for source_format, migrate in ((1, _migrate_format_1), (2, _migrate_format_2)):
        if document["format"] == source_format:
            document = migrate(document)
    return document
