"""Changes a few members of a JSON body, and leaves every other byte as it came."""

from collections.abc import Mapping

import orjson

from fairlane.gateway.measure.document import Document, Layout
from fairlane.gateway.measure.pausing import at_once
from fairlane.gateway.measure.scanner import scan

Scalar = str | int | bool
Changes = Mapping[str, Scalar | Mapping[str, Scalar]]
_Edit = tuple[int, int, bytes]  # start, end, and what goes there instead


def splice(document: Document, changes: Changes) -> list[bytes | memoryview]:
    """The pieces of the changed body. A mapping is merged into the object that is there; anything else replaces."""
    raw = document.raw
    if not changes and not document.cuts:
        return [raw if isinstance(raw, bytes) else memoryview(raw)]
    view = memoryview(raw)
    pieces: list[bytes | memoryview] = []
    at = 0
    for start, end, text in sorted(_edits(document, changes), key=lambda edit: (edit[0], -edit[1])):
        if start >= at:  # or else it lies within something that is gone already
            pieces += (view[at:start], text)
            at = end
    pieces.append(view[at:])
    return [piece for piece in pieces if piece]


def _edits(document: Document, changes: Changes) -> list[_Edit]:
    edits = [(start, end, b"") for start, end in document.cuts]
    if document.fields.keys().isdisjoint(changes):
        return edits + _additions(changes, document.raw.rindex(b"}"), is_empty=not document.fields)
    if document.layouts is None:  # only a small body comes without them
        document.layouts = at_once(scan(document.raw)).layouts
    assert document.layouts is not None
    outer = dict(changes)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(document.fields.get(key), dict):
            edits += _set_members(document.layouts[key], value)
            del outer[key]
    return edits + _set_members(document.layouts[None], outer)


def _set_members(layout: Layout, changes: Changes) -> list[_Edit]:
    replaced = [(*layout.values[key], orjson.dumps(value)) for key, value in changes.items() if key in layout.values]
    new = {key: value for key, value in changes.items() if key not in layout.values}
    return replaced + _additions(new, layout.closes_at, is_empty=not layout.values)


def _additions(members: Changes, closes_at: int, is_empty: bool) -> list[_Edit]:
    if not members:
        return []
    return [(closes_at, closes_at, (b"" if is_empty else b",") + orjson.dumps(members)[1:-1])]
