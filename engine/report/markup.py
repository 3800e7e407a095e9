"""HTML in which every string stays text. Loading a template engine would take a tenth of a cached run."""

from collections.abc import Iterable

from markupsafe import Markup, escape

Content = str | None | Iterable["Content"]


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """Write `class_` for class, and `aria_label` for aria-label."""
    shown = (f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{''.join(shown)}>{_joined(content)}</{name}>")


def lines(*content: Content) -> Markup:
    """Each on a line of its own, for whoever reads the page's source."""
    return Markup("".join(f"\n{text}" for text in map(_joined, content) if text) + "\n")


def _joined(content: Content) -> str:
    return escape(content) if isinstance(content, str) else "".join(map(_joined, content or ()))
