import pytest


def test_every_mistake_is_reported_at_once_with_its_place(mistakes):
    found = mistakes("""
vars: {length: 3}
steps:
  - uses: wirte
  - uses: write
    with:
      repaet: 2
      ratio: high
      style: {indnt: 2, case: uper}
      text: a
      text: ${lenght}
  - {uses: append, from: wrote}
  - {uses: append}
  - {uses: paint}
  - {uses: judge, with: {most: "${lenght}"}}
relase: {}
""")
    assert [(line, column, message) for line, column, message, _ in found] == [
        (3, 11, 'unknown step "wirte"'),
        (6, 7, 'write has no option "repaet"'),
        (7, 14, '"ratio" of write cannot be "high"'),
        (8, 15, 'write has no option "style.indnt"'),
        (8, 31, '"style.case" of write cannot be "uper"'),
        (10, 7, 'duplicate key "text"'),
        (11, 26, 'no step has the id "wrote"'),
        (12, 12, 'duplicate id "append"'),
        (14, 12, "judge takes a text, but paint gives a picture"),
        (14, 33, 'undefined variable "lenght"'),
        (15, 1, 'a recipe has no key "relase"'),
    ]
    hints = [hint for *_, hint in found]
    suggested = {0: "write", 1: "repeat", 3: "indent", 4: "upper", 6: "write", 9: "length", 10: "release"}
    assert all(f'Did you mean "{word}"?' in hints[index] for index, word in suggested.items())
    assert all(hints)


def test_the_command_shows_the_line_and_does_no_work(project):
    project.toy_recipe("steps:\n  - uses: write\n    with:\n      repaet: 2\n")
    ran = project.run(status=2)
    assert ran.stderr == (
        'error: write has no option "repaet"\n'
        "  toy.yaml:4:7\n"
        "  4 |       repaet: 2\n"
        "    |       ^^^^^^\n"
        '  Did you mean "repeat"?\n'
    )
    assert ran.json["builds"] == []
    assert "repaet" in ran.json["errors"][0]
    assert project.journal() == []
    assert not (project / "dist").exists()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[{id: a, uses: append, from: b}, {id: b, uses: append}]", "steps form a cycle: a -> b -> a"),
        ("[{uses: append, from: append}]", "steps form a cycle: append -> append"),
        ("[{uses: append}]", "append needs an input, and no step comes before it"),
        ("[{uses: write}, {uses: join}]", "join has several inputs"),
        ("[{uses: write}, {uses: join, from: write}]", "join has several inputs"),
        ("[{uses: write}, {uses: join, from: {left: write}}]", "join is not given its input right"),
        ("[{uses: write}, {uses: append, from: {text: write}}]", 'append has no input "text"'),
        ("[{uses: paint}, {uses: write, from: paint}]", "write takes no input"),
        ("[{uses: write, skip: true}]", "write cannot be skipped"),
        ("[{uses: write, repeat: 2}]", '"repeat" is an option'),
        ("[{uses: write, whit: {}}]", 'a step has no key "whit"'),
        ("[{uses: fetch}]", 'fetch needs the option "source"'),
        ("[{uses: fetch, with: {sorce: x}}]", 'fetch has no option "sorce"'),
        ("[{uses: write, with: {repeat: true}}]", '"repeat" of write cannot be true'),
        ("[{uses: write, with: {repeat: 1.5}}]", '"repeat" of write cannot be 1.5'),
        ("[{uses: write, with: {labels: a}}]", '"labels" of write cannot be "a"'),
        ("[{uses: write, with: [a]}]", '"with" of a step cannot be a list'),
        ("[{uses: write, with: {file: gone.txt}}]", "gone.txt does not exist"),
        ("[{uses: write, id: ../up}]", '"../up" cannot name a file'),
        ("[write]", "a step is a mapping with `uses`"),
        ("[{id: a}]", 'a step needs the key "uses"'),
        ("[]", "this recipe has 0 steps"),
        ("[{uses: write}]\nrelease: {model: wirte}", 'no step has the id "wirte"'),
        ("[{uses: write}]\nrelease: {../model: write}", 'cannot take the name "../model"'),
        ("[{uses: write}]\nname: /etc/x", '"/etc/x" cannot name a file'),
        ("[{uses: write}]\nname: ..", '".." cannot name a file'),
        ("[{uses: write}]\nversion: 2", "this recipe is in format version 2"),
    ],
)
def test_one_mistake_gets_one_error(mistakes, steps, message):
    [(_, _, found, hint)] = mistakes(f"steps: {steps}")
    assert message in found
    assert hint


def test_a_misspelt_file_gets_its_neighbour_named(mistakes, project):
    project.write("data/tickets.txt", "a")
    [(_, _, _, hint)] = mistakes("steps: [{uses: write, with: {file: data/ticket.txt}}]")
    assert hint == 'Did you mean "data/tickets.txt"?'


def test_from_may_name_a_later_step(builds):
    [build] = builds("steps: [{uses: append, from: write}, {uses: write}]\nrelease: {out: append}")
    assert list(build.tasks) == ["write", "append"]
    assert build.release == {"out": "append"}


def test_a_skipped_step_hands_its_input_on(builds):
    [build] = builds(
        "steps: [{uses: write}, {uses: append, skip: true}, {uses: judge}, {uses: dice, skip: true}]"
    )
    assert {id: dict(task.inputs) for id, task in build.tasks.items()} == {
        "write": {},
        "judge": {"source": "write"},
    }
    assert build.release == {"model": "judge"}


def test_a_kind_that_was_open_is_checked_when_it_is_known(project):
    project.toy_recipe("steps: [{uses: surprise}, {uses: append}]")
    project.engine("check", "toy.yaml")
    assert "append takes a text, but surprise gives a picture" in project.run(status=2).stderr


def test_an_excerpt_shows_no_password(project):
    project.toy_recipe(
        "steps: [{uses: fetch, with: {source: 'https://me:hunter2@example.org/a?sig=abc', x: 1}}]"
    )
    ran = project.run(status=2)
    assert "https://example.org/a" in ran.stderr
    assert not any(secret in ran.stderr + ran.stdout for secret in ("hunter2", "sig=abc"))


def test_a_needed_option_beside_uses_is_one_mistake(mistakes):
    assert mistakes("steps: [{uses: grow, megabytes: 1, from: a}, {id: a, uses: write}]") == [
        (1, 22, '"megabytes" is an option', "Put it under `with`.")
    ]


@pytest.mark.parametrize(
    ("written", "hint"),
    [("{text:a}", "Put a space after the colon."), ("\n      text:a", 'Did you mean "text: a"?')],
)
def test_a_colon_with_no_space_after_it(mistakes, written, hint):
    [(*_, given)] = mistakes(f"steps:\n  - uses: write\n    with: {written}")
    assert hint in given


@pytest.mark.parametrize(
    ("typed", "hint"), [("toy", 'Did you mean "toy.yaml"?'), ("hf:owner/name", "engine init SOURCE")]
)
def test_a_recipe_that_is_not_there(project, typed, hint):
    project.toy_recipe("steps: [{uses: write}]")
    assert hint in project.run(typed, status=2).stderr
