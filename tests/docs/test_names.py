"""What the manual names exists: steps, options and their values, commands, flags and links."""

import re
import shlex
from functools import cache

import click
import jsonschema
import pytest
import yaml

from engine.cli.group import engine
from engine.problems import RecipeError
from engine.recipe.load import load_builds
from engine.recipe.schema import recipe_schema
from engine.registry.installed import installed_steps
from tests.docs.manual import PAGES, blocks, prose, text_of
from tests.project import ROOT

# An example has none of the reader's files, and a fragment no steps before it and no variables.
ABSENT_FROM_A_RECIPE = "does not exist"
ABSENT_FROM_A_FRAGMENT = "does not exist|no step comes before|undefined variable|no step has the id"
NOT_RECIPES = (".github/", ".pre-commit")
# Names that the manual quotes and the code does not have: other projects', and those of older versions.
NOT_OURS = {"difference_from_paddle", "squad_metrics"}


def in_the_manual(find):
    """A case for each thing that `find` sees in a page. To see none is a mistake in `find`."""
    cases = [
        pytest.param(page, found, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, found in enumerate(find(page))
    ]
    assert cases
    return pytest.mark.parametrize(("page", "shown"), cases)


def on_each_page(find):
    """A case for each page in which `find` sees anything."""
    return in_the_manual(lambda page: filter(None, [find(page)]))


def recipes(page):
    return [b for b in blocks(page) if b.language == "yaml" and not (b.name or "").startswith(NOT_RECIPES)]


def complaints(recipe, excused):
    try:
        load_builds([recipe])
    except RecipeError as error:
        return [problem.message for problem in error.problems if not re.search(excused, problem.message)]
    return []


def mistakes_in_fragment(text, project):
    """Of a recipe, some of its keys, some of its steps, or some of a step's options."""
    shown = yaml.safe_load(text)
    if isinstance(shown, dict) and "steps" not in shown:
        return [key for key, value in shown.items() if not is_setting(key, value)]
    recipe = {"steps": shown} if isinstance(shown, list) else shown
    return complaints(project.write("shown.yaml", yaml.safe_dump(recipe)), ABSENT_FROM_A_FRAGMENT)


@in_the_manual(recipes)
def test_every_step_and_option_shown_exists(page, shown, project):
    if not shown.name:
        assert mistakes_in_fragment(shown.text, project) == []
        return
    for block in blocks(page):
        if block.name:
            project.write(block.name, block.text)
        if block == shown:
            break
    # A base, which only its heirs complete, is checked through them.
    is_base = (project / shown.name).name.startswith("_")
    assert complaints(project / shown.name, "has no value" if is_base else ABSENT_FROM_A_RECIPE) == []


@pytest.mark.parametrize(
    "text",
    [
        "- uses: quantise",
        "- {uses: quantize, with: {precison: int8}}",
        "- {uses: validate, with: {data: absent.tsv, max_drop: much}}",
        "{steps: [uses: quantize], relase: {model: quantize}}",
        "data: {path: reviews.csv, heder: true}",
    ],
)
def test_a_mistake_in_a_fragment_is_seen(text, project):
    assert mistakes_in_fragment(text, project)


@cache
def settings():
    """Each key of a recipe, at any depth, with a schema for each place that has it."""
    schema = recipe_schema(installed_steps())
    found = {}
    for owner in (schema, *schema["$defs"].values()):
        for key, field in owner.get("properties", {}).items():
            found.setdefault(key, []).append(field | {"$defs": schema["$defs"]})
    return found


def is_setting(key, value):
    return any(jsonschema.Draft202012Validator(field).is_valid(value) for field in settings().get(key, []))


@cache
def words_of_the_code():
    files = (path for folder in ("engine", "steps") for path in (ROOT / folder).rglob("*.py"))
    return {word for path in files for word in re.findall(r"\w+", text_of(path))}


def quoted(page):
    """Each `snake_case` and `key: value` outside the code blocks."""
    spans = re.findall(r"`([^`]+)`", prose(page))
    return sorted({span for span in spans if re.fullmatch(r"[a-z]\w*(_\w+|: .+)", span)})


def is_known(span, also=()):
    """An option must take the value shown. Other names, such as a config's keys, must be in the code."""
    key, _, value = span.partition(": ")
    is_placeholder = re.search(r"\.\.\.|\b[A-Z]+\b", value)
    if key in settings() and value and not is_placeholder:
        # A recipe takes a number as text where text is wanted.
        return is_setting(key, yaml.safe_load(value)) or is_setting(key, value)
    return key in words_of_the_code() or key in {*NOT_OURS, *also}


@on_each_page(quoted)
def test_every_name_in_prose_and_tables_exists(page, shown):
    in_its_examples = re.findall(r"\w+", "".join(b.text for b in blocks(page) if b.language == "python"))
    assert [span for span in shown if not is_known(span, in_its_examples)] == []


def test_a_mistake_in_prose_is_seen():
    spans = ["precision: int4", "precision: int3", "min_cosine", "min_cosin", "precison: int4"]
    assert list(filter(is_known, spans)) == ["precision: int4", "min_cosine"]


def tabled_options(page):
    """The first column of each table of options."""
    tables = re.findall(r"^\| Option\b.*\n((?:\|.*\n)+)", prose(page), re.M)
    cells = re.findall(r"^\|([^|]*)", "".join(tables), re.M)
    return re.findall(r"`(\w+)[^`]*`", "".join(cells))


@on_each_page(tabled_options)
def test_a_table_of_options_lists_only_options(page, shown):
    assert set(shown) - set(settings()) == set()


@on_each_page(lambda page: re.findall(r"(?:^|`|\$ |run: )engine ([a-z][^`\n#|]*)", text_of(page), re.M))
def test_every_command_and_flag_shown_exists(page, shown):
    for line in shown:
        verb, *words = shlex.split(line.rstrip("\\"))
        command = engine.get_command(click.Context(engine), verb)
        if isinstance(command, click.Group) and words:
            command = command.commands[words[0]]
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word for word in words if word.startswith("-")} <= flags, line


@on_each_page(lambda page: re.findall(r"`make ([a-z -]+)", prose(page)))
def test_every_make_target_shown_exists(page, shown):
    targets = re.findall(r"^([a-z-]+):", text_of(ROOT / "Makefile"), re.M)
    assert set(" ".join(shown).split()) - set(targets) == set()


@on_each_page(lambda page: re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)))
def test_every_link_leads_somewhere(page, shown):
    for target, anchor in shown:
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(linked), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
