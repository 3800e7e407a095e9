import codecs

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.problems import RecipeError
from engine.recipe.load import load_builds
from tests.project import ROOT


def options(builds, written):
    return builds(f"steps:\n  - uses: write\n    with: {written}")[0].tasks["write"].options


@pytest.mark.parametrize(
    "typed", ["no", "on", "0123456", "1234e56", "1.10", "007", "12:30", "2024-01-02", "True"]
)
def test_text_stays_what_was_typed(builds, typed):
    parsed = options(builds, f"\n      text: {typed}\n      labels:\n        - {typed}")
    assert (parsed.text, parsed.labels) == (typed, [typed])


@pytest.mark.parametrize(("typed", "number"), [("1e-4", 1e-4), ("2E3", 2000), (".5", 0.5), ('"0.25"', 0.25)])
def test_numbers_are_numbers(builds, typed, number):
    assert options(builds, f"{{ratio: {typed}}}").ratio == number


def test_anchors_and_merge_keys(builds):
    [build] = builds("""
steps:
  - {id: a, uses: write, with: &shared {text: one, repeat: 2}}
  - {id: b, uses: write, with: {repeat: 3, <<: *shared}}
""")
    assert (build.tasks["b"].options.text, build.tasks["b"].options.repeat) == ("one", 3)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
)
def test_encodings_and_line_ends(project, save):
    path = project.toy_recipe("steps:\n  - uses: write\n    with: {text: café}", "mes recettes/été 1.yaml")
    path.write_bytes(save(path.read_text(encoding="utf-8")))
    [build] = load_builds([path])
    assert (build.name, build.tasks["write"].options.text) == ("été 1", "café")


BOMB = "vars:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
VARIABLE_BOMB = "steps: [{uses: '${a39}'}]\nvars:\n  a0: xx\n" + "".join(
    f"  a{n}: ${{a{n - 1}}}${{a{n - 1}}}\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps:\n\t- uses: load", "a tab is used to indent"),
        (b"steps:\n<<<<<<< HEAD\n  - uses: a\n=======\n>>>>>>> main", "a merge conflict is unresolved"),
        (b"steps:\n  - uses: a\n=======\n  - uses: b", "a merge conflict is unresolved"),
        ("name: café".encode("cp1252"), "is not UTF-8 text"),
        (b"steps: [{uses: load, with: {source: ${x}}}]", "a variable needs quotes"),
        (b'name: "C:\\Users"', "A backslash is special"),
        (b"name: !!python/object/apply:os.getcwd []", "takes no YAML tags"),
        (b"name: a\n---\nname: b", "a second YAML document"),
        (b"name: &a [*a]", 'no anchor "&a"'),
        (b"name: a\x00", r"does not allow the character U\+0000"),
        (b"", "is not a recipe"),
        (b"- uses: load", "is not a recipe"),
        (b"a: " + b"[" * 500 + b"]" * 500, "nest more than 40 deep"),
        (b"#" * (2**20 + 1), "larger than a recipe may be"),
        (BOMB.encode(), "expands to more than 100,000 values"),
        (b"a: &a " + b"x" * 500_000 + b"\nb: [" + b"*a," * 30 + b"]", "expands to more than 100,000 values"),
        (b'name: "' + b"[a] " * 200_000, "unexpected end of stream"),
        (
            b"steps: [a]\nmatrix:\n" + b"".join(b"  a%d: [1, 2, 3]\n" % n for n in range(10_000)),
            "1,000 builds",
        ),
        (b"steps: [%b]\nmatrix: {a: [%b]}" % (b"{uses: load}," * 600, b"1," * 1000), "1,000,000 values"),
        (VARIABLE_BOMB.encode(), "variables expand to more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_named_for_what_they_are(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(RecipeError, match=message) as caught:
        load_builds([tmp_path / "bad.yaml"])
    assert "bad.yaml" in str(caught.value)


PIECES = [
    "\n",
    "  ",
    "- ",
    ": ",
    "{",
    "}",
    "[",
    "]",
    "${length}",
    "${",
    "*a",
    "&a ",
    "<<",
    "null",
    "1e9",
    "'",
    "~x",
]
PIECES += [
    "from",
    "id",
    "with",
    "uses",
    "skip: true",
    "matrix",
    "extends",
    "release",
    "vars",
    "plugins",
    "? ",
    "é",
]


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(150, 520), st.integers(0, 30), st.sampled_from(PIECES)), max_size=3))
def test_a_mangled_recipe_loads_or_gets_our_own_error(tmp_path, edits):
    text = (ROOT / "recipes/minilm.yaml").read_text(encoding="utf-8")
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    (tmp_path / "mangled.yaml").write_text(text, encoding="utf-8")
    try:
        builds = load_builds([tmp_path / "mangled.yaml"])
    except RecipeError as error:
        assert "mangled.yaml:" in str(error)  # noqa: PT017 (either outcome is right)
    else:
        assert all(set(build.release.values()) <= build.tasks.keys() for build in builds)


def test_a_quoted_number_may_be_a_choice(builds, mistakes):
    assert builds('version: "1"\nsteps: [{uses: write}]')[0].name == "toy"
    assert mistakes('version: "0"\nsteps: [{uses: write}]')[0][3] == "Expected 1."


@pytest.mark.parametrize(("line", "column"), [("\xa0 - uses: write", 1), ("  - uses:\xa0write", 10)])
def test_a_no_break_space_is_named(mistakes, line, column):
    assert mistakes(f"steps:\n{line}")[0][:3] == (2, column, "this is a no-break space (U+00A0)")


def test_a_folder_with_a_time_in_its_name_is_no_address(project, builds):
    file = project.write("run-2025-01-02T10:30/a.txt", "")
    [build] = builds("steps: [{uses: fetch, with: {source: 'run-2025-01-02T10:30'}}]")
    assert build.tasks["fetch"].options.source == file.parent


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_byte_order_mark(project, encoding):
    recipe = project.toy_recipe("steps: [{uses: write, with: {text: été}}]")
    recipe.write_bytes(recipe.read_text(encoding="utf-8").encode(encoding))
    assert load_builds([recipe])[0].tasks["write"].options.text == "été"


@pytest.mark.parametrize(("stem", "name"), [("e\u0301te\u0301", "\xe9t\xe9"), ("हिंदी", "हिंदी")])
def test_a_name_may_hold_combining_marks(project, stem, name):
    [build] = load_builds([project.toy_recipe("steps: [{uses: write}]", f"{stem}.yaml")])
    assert build.name == name


def test_a_file_whose_stem_is_no_name_needs_a_name(project):
    with pytest.raises(RecipeError, match=r"(?s)stem \"l'été, v2\" cannot name a release.*Add `name"):
        load_builds([project.toy_recipe("steps: [{uses: write}]", "l'été, v2.yaml")])
    [build] = load_builds([project.toy_recipe("name: summer\nsteps: [{uses: write}]", "l'été, v2.yaml")])
    assert build.name == "summer"


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ("file: data\\a.txt", "Write / between folders."),
        ("file: \xe9.txt", "stores its accents another way"),
        ("ratio: 0,99", 'Did you mean "0.99"?'),
    ],
)
def test_habits_from_other_systems_are_named(project, mistakes, written, hint):
    project.write("e\u0301.txt", "")
    assert hint in mistakes(f"steps:\n  - uses: write\n    with:\n      {written}")[0][3]


def test_a_tilde_is_the_home_folder(project, builds, monkeypatch):
    file = project.write("home/my data.txt", "")
    monkeypatch.setenv("HOME", str(file.parent))
    assert options(builds, "{file: ~/my data.txt}").file == file


@pytest.mark.parametrize("line", ["name: café", "extends: café.yaml"])
def test_a_locale_that_cannot_spell_a_file_name_is_named(project, line):
    project.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.toy_recipe(f"{line}\nsteps: [{{uses: write}}]")
    assert "Set LANG=C.UTF-8" in project.run(status=2).stderr


def test_a_variable_in_another_encoding_is_named(mistakes):
    [(*_, message, _)] = mistakes("vars: {a: x}\nsteps: [{uses: write, with: {text: '${a}'}}]", a="\udce9")
    assert message == 'the value of "a" is not text in this locale'


def test_a_file_of_nothing_but_mistakes_gets_the_first_ones(mistakes):
    found = mistakes(f"steps: [{{uses: write, with: {{labels: [{'[],' * 5000}]}}}}]")
    assert len(found) == 200
