"""Keeps users' text plain in Markdown."""

import re


def escape_markdown(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown or HTML would act on."""
    words = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split()  # A terminal would act on these.
    # An underscore between letters or digits is plain already.
    return re.sub(r"[\\`*\[\]{}<>|&#!~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(words))
