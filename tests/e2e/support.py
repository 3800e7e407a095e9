import contextlib
import re


def code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", markdown.read_text(encoding="utf-8"), re.M | re.S)


def run_snippet(code, folder):
    """Returns the snippet's variables."""
    variables = {}
    with contextlib.chdir(folder):
        exec(code, variables)
    return variables


def run_card(release):
    """The outputs that the model card's snippet gets."""
    [snippet] = code_blocks(release / "README.md", "python")
    return run_snippet(snippet, release)["outputs"]
