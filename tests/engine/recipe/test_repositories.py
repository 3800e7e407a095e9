import pytest

from engine.problems import RecipeError
from engine.recipe.load import load_builds

BASE = """
name: base
vars: {n: 1, word: base}
steps:
  - uses: write
    with: {text: "${word}", repeat: "${n}", comment: dropped, file: data.txt, style: {indent: 2}}
  - uses: append
  - uses: judge
"""


@pytest.fixture
def base(project):
    project.write("bases/data.txt", "the base's")
    project.write("data.txt", "the heir's")
    return project.toy_recipe(BASE, "bases/_base.yaml")


def test_extends_merges_by_step_id(project, base):
    heir = project.write(
        "heir.yaml",
        """
        extends: bases/_base.yaml
        vars: {n: 3}
        steps:
          - {id: write, with: {comment: null, style: {case: upper}}}
          - {uses: append, with: {file: data.txt}}
          - {id: judge, skip: true}
          - {id: again, uses: append}
        """,
    )
    [build] = load_builds([heir])
    write = build.tasks["write"].options
    assert (build.name, list(build.tasks)) == ("heir", ["write", "append", "again"])
    assert (write.text, write.repeat, write.comment) == ("base", 3, "")
    assert (write.style.indent, write.style.case) == (2, "upper")
    assert write.file.read_text() == "the base's"
    assert build.tasks["append"].options.file.read_text() == "the heir's"


def test_an_error_points_into_the_file_that_holds_it(project, base):
    base.write_text(base.read_text().replace("indent", "indnt"))
    heir = project.write("heir.yaml", "extends: bases/_base.yaml\nsteps: [{id: judge, with: {mots: 1}}]")
    with pytest.raises(RecipeError) as caught:
        load_builds([heir])
    places = [(problem.place.file.name, problem.place.line) for problem in caught.value.problems]
    assert places == [("_base.yaml", 5), ("heir.yaml", 2)]


def test_an_heir_can_fix_a_variable_of_the_matrix(project):
    project.toy_recipe("matrix: {a: [x, y], b: [1, 2]}\nsteps: [{uses: write}]", "_base.yaml")
    heir = project.write("heir.yaml", "extends: _base.yaml\nname: ${a}${b}\nvars: {a: z}")
    assert [build.name for build in load_builds([heir])] == ["z1", "z2"]


@pytest.mark.parametrize(("target", "message"), [("b.yaml", "without end"), ("c.yaml", "does not exist")])
def test_a_base_that_cannot_be_read(project, target, message):
    project.write("b.yaml", "extends: a.yaml")
    with pytest.raises(RecipeError, match=message):
        load_builds([project.write("a.yaml", f"extends: {target}")])


def test_a_folder_holds_every_recipe_below_it_but_bases(project, base):
    project.write("one.yaml", "extends: bases/_base.yaml")
    project.write("team/two.yml", "extends: ../bases/_base.yaml")
    project.write(".github/workflow.yaml", "on: push")
    assert [build.name for build in load_builds([project.folder, project / "one.yaml"])] == ["one", "two"]


def test_two_builds_cannot_share_a_name(project, base):
    project.write("one.yaml", "extends: bases/_base.yaml")
    project.write("two.yaml", "extends: bases/_base.yaml\nname: One")
    with pytest.raises(RecipeError, match=r'(?s)two builds are named "One".*two.yaml:2:7.*one.yaml:1:1'):
        load_builds([project.folder])


def test_a_bare_with_keeps_the_bases_options(project, base):
    heir = project.write("heir.yaml", "extends: bases/_base.yaml\nsteps:\n- id: write\n  with:\n  # text: x")
    assert load_builds([heir])[0].tasks["write"].options.text == "base"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vars: {wrod: x}", 'nothing uses the variable "wrod".*Did you mean "word"'),
        ("steps: [{id: jugde, skip: true}]", 'no step with the id "jugde".*Did you mean "judge"'),
    ],
)
def test_an_heir_that_misspells_a_name_of_its_base(project, base, text, message):
    with pytest.raises(RecipeError, match=f"(?s){message}"):
        load_builds([project.write("heir.yaml", f"extends: bases/_base.yaml\n{text}")])
