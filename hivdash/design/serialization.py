"""A design as a file and as a link. Both hold every field, so a change of defaults cannot change a design."""

import base64
import json
import re
import zlib
from os import PathLike
from pathlib import Path

from hivdash.core.errors import InputError, format_value
from hivdash.core.validation import parse_model
from hivdash.design.migrations import migrate_design
from hivdash.design.schema import FORMAT_VERSION, Design

MAX_DESIGN_BYTES = 100_000  # the largest valid design is about a fifth of this


def to_json(design: Design) -> str:
    """Return `design` as the indented JSON text of a design file."""
    text = json.dumps(design.model_dump(mode="json"), indent=2, ensure_ascii=False)
    # One line for each list of numbers. Strings hold no raw newline, so none can match.
    return re.sub(r"\[\n[-+.,e\d\s]+\]", lambda match: json.dumps(json.loads(match[0])), text) + "\n"


def from_json(content: bytes) -> Design:
    """Parse the `content` of a design file in any released format. Raise `InputError` if it is invalid."""
    if len(content) > MAX_DESIGN_BYTES:
        raise InputError(
            f"This is larger than any design ({MAX_DESIGN_BYTES // 1000} kB). Choose a file saved by hivdash."
        )
    try:
        document = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        raise InputError(
            f"This is not a design file: line {error.lineno} is not valid JSON ({error.msg})."
        ) from None
    except InputError:
        raise
    except ValueError, RecursionError:  # Undecodable bytes, an oversized integer or excessive nesting.
        raise InputError("This is not a design file: it is not JSON text in UTF-8.") from None
    if not isinstance(document, dict) or "format" not in document:
        raise InputError('This is not a design file: it has no "format" number.')
    format_version = document["format"]
    if type(format_version) is int and format_version > FORMAT_VERSION:
        raise InputError(
            f"This design has format {format_value(format_version)}, from a newer hivdash. Upgrade hivdash to open it."
        )
    return parse_model(Design, migrate_design(document))


def _reject_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Return the `pairs` of a JSON object as a dict. Raise `InputError` for a duplicate key."""
    fields: dict[str, object] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"The design gives {format_value(name)} twice. Remove one.")
        fields[name] = value
    return fields


def open_design(path: str | PathLike[str]) -> Design:
    """Read a design that the dashboard saved.

    Parameters
    ----------
    path : str or path-like
        A design file of at most 100 kB, in the current format or an earlier one.

    Returns
    -------
    Design
        The immutable design, with the fields that docs/design-files.md lists.

    Raises
    ------
    InputError
        If the file is malformed, oversized or from a newer hivdash, or holds an invalid value.
    OSError
        If the file cannot be read.
    """
    with Path(path).open("rb") as file:
        return from_json(file.read(MAX_DESIGN_BYTES + 1))


def to_link(design: Design) -> str:
    """Encode `design` as the text after "#design=" in a link. A browser sends no fragment to a server or its logs."""
    return base64.urlsafe_b64encode(zlib.compress(design.model_dump_json().encode(), 9)).decode().rstrip("=")


def from_link(text: str) -> Design:
    """Decode the `text` that `to_link` returned. Raise `InputError` if it is corrupt, truncated or oversized."""
    decompressor = zlib.decompressobj()
    try:
        content = decompressor.decompress(
            base64.urlsafe_b64decode(text[:MAX_DESIGN_BYTES] + "=="), MAX_DESIGN_BYTES + 1
        )
    except ValueError, zlib.error:
        content = b""
    if not decompressor.eof:
        raise InputError("This link is damaged or was cut short. Ask for it again, or for the design file.")
    return from_json(content)
