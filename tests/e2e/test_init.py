import json
import shutil

import numpy as np
import onnx
import pytest
import yaml

from tests.around import AROUND, stored
from tests.checkpoints import FIXTURES, HF


def uses(text):
    return [step["uses"] for step in yaml.safe_load(text)["steps"]]


def test_a_question_answering_checkpoint_gets_a_recipe_that_runs_as_it_is(project):
    shutil.copytree(HF["bert-qa"], project / "my model")
    assert 'Did you mean "my model"?' in project.engine("init", "my-model", status=2).stderr
    assert "recipe.schema.json" in project.engine("init", "my model", "-o", "recipes/qa.yaml").stderr
    text = (project / "recipes/qa.yaml").read_text()
    assert text.startswith("# yaml-language-server: $schema=recipe.schema.json\n")
    assert "steps" in json.loads((project / "recipes/recipe.schema.json").read_text())["properties"]
    options = [step["with"] for step in yaml.safe_load(text)["steps"] if "with" in step]
    assert options == [{"source": "../my model"}, {"task": "question-answering"}, {"pairs": True}]
    assert "`data: pairs.tsv`" in text
    assert len(project.run("recipes").statuses) == 7

    context = "The cat sat on the mat."
    [found] = project.engine("infer", "dist/qa", "--json", input=f"Where?\t{context}\n").json["results"]
    assert found["text_pair"] == context
    assert context[found["answer"]["start"] : found["answer"]["end"]] == found["answer"]["text"]
    assert "takes pairs" in project.engine("infer", "dist/qa", "Where?", status=2).stderr
    assert "exists already" in project.engine("init", "my model", "-o", "recipes/qa.yaml", status=2).stderr


def test_weights_alone_get_their_config_and_tokenizer_from_flags(project):
    source = HF["bert-sequence"]
    shutil.copytree(source, project / "all")
    (project / "bare").mkdir()
    shutil.copy(source / "model.safetensors", project / "bare")
    without = project.engine("init", "bare", "--config", "all/config.json", "-q")
    assert "attach_tokenizer" not in uses(without.stdout)
    assert without.stderr.startswith("warning: attach_tokenizer is left out: the source has no tokenizer")

    flags = ["--config", "all/config.json", "--tokenizer", source, "-o", "my recipes/bare.yaml"]
    assert "engine run 'my recipes/bare.yaml'" in project.engine("init", "bare", *flags).stderr
    text = (project / "my recipes/bare.yaml").read_text()
    assert "attach_tokenizer" in uses(text)
    assert yaml.safe_load(text)["steps"][0]["with"] == {
        "source": "../bare",
        "config": "../all/config.json",
        "tokenizer": str(source),
    }


def test_a_program_gets_no_patch_config(project):
    recipe = project.engine("init", FIXTURES / "ernie3_cls_pir").stdout
    assert uses(recipe) == ["load", "export", "fuse_transformer", "attach_tokenizer", "quantize", "validate"]


def test_a_step_that_does_not_work_on_the_source_is_left_out_with_the_reason(project):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        bag (int64[batch, sequence] input_ids) => (float[batch, sequence, 4] vectors) {
            vectors = Gather(table, input_ids)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(50, 4, dtype="float32"), "table"))
    onnx.save(model, project / "bag.onnx")
    recipe = project.engine("init", "bag.onnx").stdout
    assert uses(recipe) == ["load", "quantize", "validate"]
    assert "  # Left out: " in recipe
    assert "  # - uses: fuse_transformer\n" in recipe
    project.run(project.write("bag.yaml", recipe))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([HF["bert-model"], "--task", "question-answering"], "head"), (["."], "ooked for")],
)
def test_what_cannot_work_is_an_error_and_no_recipe(project, arguments, message):
    assert message in project.engine("init", *arguments, "-o", "new.yaml", status=1).stderr
    assert not (project / "new.yaml").exists()


def test_a_source_with_prompts_gets_a_query_model_and_a_document_model(project):
    recipe = project.engine("init", AROUND / "prompts").stdout
    project.write("search.yaml", recipe)
    project.run("search.yaml")
    assert 'It puts "the fox: " before every text.' in project.released("prompts", "README.md")
    for side, answer in (("query", "query"), ("document", "default")):
        found = project.engine("infer", f"dist/prompts/{side}.onnx", "--json", "a").json["results"][0]
        assert np.dot(found["embedding"], stored("prompts")[answer][2]) > 0.999


def test_without_a_tokenizer_the_prompt_is_the_callers(project):
    project.write("e5.yaml", project.engine("init", AROUND / "prompts").stdout.partition("  # Fuses")[0])
    project.run("e5.yaml")
    assert 'Put "over " before every text.' in project.released("prompts", "README.md")
    assert "expects 'over ' before" in project.engine("infer", "dist/prompts", "cats").stderr
    assert project.engine("infer", "dist/prompts", "over cats").stderr == ""
