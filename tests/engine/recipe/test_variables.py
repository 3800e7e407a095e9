import pytest

from engine.problems import RecipeError
from engine.recipe.load import load_builds

RECIPE = """
vars: {n: 2, version: 1.10, tag: "v${version}", labels: [a, b]}
steps:
  - uses: write
    with: {repeat: "${n}", text: "${tag}-${n} $${n}", comment: "${version}", labels: "${labels}"}
"""


def test_a_whole_reference_keeps_its_type_and_a_partial_one_its_text(builds):
    options = builds(RECIPE)[0].tasks["write"].options
    assert (options.repeat, options.text, options.comment) == (2, "v1.10-2 ${n}", "1.10")
    assert options.labels == ["a", "b"]


def test_the_command_line_overrides(builds):
    options = builds(RECIPE, n="5", version="2.20", labels="[x]")[0].tasks["write"].options
    assert (options.repeat, options.text, options.labels) == (5, "v2.20-5 ${n}", ["x"])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"lables": "x"}, 'no recipe has the variable "lables"\n.*\n  Did you mean "labels"'),
        ({"n": "many"}, 'cannot be "many"\n  on the command line: --var n=many'),
        ({"version": "${tag}"}, "variables refer to each other: tag -> version -> tag"),
        ({"version": "[1]"}, "cannot be part of a text"),
    ],
)
def test_wrong_overrides(builds, variables, message):
    with pytest.raises(RecipeError, match=message):
        builds(RECIPE, **variables)


def test_an_override_that_nothing_uses_is_refused(builds):
    with pytest.raises(RecipeError, match='no recipe uses the variable "labels"'):
        builds(RECIPE.replace('"${labels}"', "[c]"), labels="[x]")


def test_an_empty_variable_must_be_given(builds, mistakes):
    recipe = "vars:\n  words:\nsteps: [{uses: write, with: {text: '${words}'}}]"
    assert mistakes(recipe) == [
        (2, 3, 'the variable "words" has no value', "Pass --var words=VALUE, or give it a value here.")
    ]
    assert builds(recipe, words="hi")[0].tasks["write"].options.text == "hi"


def test_a_path_is_relative_to_what_names_it(project, monkeypatch):
    for name in ("a.txt", "recipes/a.txt", "home/a.txt"):
        project.write(name, name)
    recipe = project.toy_recipe(
        "vars: {data: a.txt}\nsteps: [{uses: write, with: {file: '${data}'}}]", "recipes/toy.yaml"
    )
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("HOME", str(project / "home"))

    def read(**variables):
        return load_builds([recipe], variables)[0].tasks["write"].options.file.read_text()

    assert (read(), read(data="a.txt"), read(data="~/a.txt")) == ("recipes/a.txt", "a.txt", "home/a.txt")


MATRIX = """
name: "${word}-${n}"
matrix: {word: [a, b], n: [1, 2, 3]}
steps: [{uses: write, with: {text: "${word}", repeat: "${n}"}}]
"""


def test_a_matrix_makes_every_combination(builds):
    made = {build.name: build.tasks["write"].options for build in builds(MATRIX)}
    assert {name: options.text * options.repeat for name, options in made.items()} == {
        "a-1": "a", "a-2": "aa", "a-3": "aaa", "b-1": "b", "b-2": "bb", "b-3": "bbb",
    }  # fmt: skip
    assert [build.name for build in builds(MATRIX, n="7")] == ["a-7", "b-7"]


def test_each_build_of_a_matrix_needs_its_own_name(mistakes):
    found = mistakes(MATRIX.replace("-${n}", "", 1))
    assert [message for _, _, message, _ in found] == ['two builds are named "a"', 'two builds are named "b"']


def test_a_mistake_in_a_matrix_is_reported_once(mistakes):
    assert len(mistakes(MATRIX.replace("repeat", "repaet"))) == 1


def test_a_matrix_has_a_limit(mistakes):
    axes = ", ".join(f"v{n}: [1, 2, 3, 4, 5, 6, 7, 8]" for n in range(20))
    [(_, _, message, _)] = mistakes(f"matrix: {{{axes}}}\nsteps: [{{uses: write}}]")
    assert "the limit is 1,000" in message
