import onnx

from tests.steps.validate.toys import VOCABULARY, lookup, table_of

RECIPE = f"""
    version: 1
    vars: {{size: 0.0001}}
    steps:
      - uses: load
        with: {{source: toy.onnx, tokenizer: "{VOCABULARY}"}}
      - uses: validate
        with:
          data: {{path: données de mai.csv, text: Review, label: 0, encoding: cp1252}}
          max_size_mb: "${{size}}"
"""


def test_a_failed_gate_releases_nothing_and_a_new_limit_reuses_the_measurements(project):
    onnx.save(lookup("text-classification", table_of(2, good=[0, 1], bad=[1, 0])), project / "toy.onnx")
    (project / "données de mai.csv").write_bytes("n;review\r\n1;<b>good café\r\n1;bad\r\n".encode("cp1252"))
    project.write("toy.yaml", RECIPE)

    ran = project.run(status=3)
    refused = ran.steps["validate"]["details"]
    assert ("2 | vars: {size: 0.0001}" in ran.stderr, "Worst inputs" in ran.stderr) == (True, False)
    assert not (project / "dist/toy").exists()
    assert "line 2: &lt;b&gt;good café" in (project / "dist/toy.report.html").read_text(encoding="utf-8")

    accepted = project.run("toy.yaml", "--var", "size=1").steps["validate"]["details"]
    assert (project / "dist/toy/model.onnx").is_file()
    assert (refused["timing"]["recalled"], accepted["timing"]["recalled"]) == (False, True)
    assert accepted["metric"]["model"] == 0.5


def test_the_settings_to_paste_keep_the_path_as_it_was_typed(project):
    onnx.save(lookup("text-classification", table_of(2, good=[0, 1], bad=[1, 0])), project / "toy.onnx")
    (project / "données de mai.csv").write_bytes("n;review\n1;café\n".encode("cp1252"))
    project.write("toy.yaml", RECIPE.replace(", encoding: cp1252", ""))
    said = " ".join(project.run(status=1).stderr.split())
    assert 'data: {path: "données de mai.csv", text: Review, label: 0, encoding: cp1252}' in said
