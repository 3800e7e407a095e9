import contextlib
import json
import shutil

import pytest
import yaml

from engine import StepError
from engine.recipe.load import load_builds
from steps.commands.olive import import_olive
from tests.steps.fuse_transformer.support import GRAPHS

SECTION = {
    "model_type": "bert",
    "opt_level": 0,
    "use_gpu": False,
    "only_onnxruntime": False,
    "float16": False,
}
HUB_MODEL = {"type": "HfModel", "model_path": "owner/model", "task": "text-classification"}
FUSION = {"type": "OrtTransformersOptimization"}


@pytest.fixture
def imported(tmp_path):
    """The recipe and what was left out. The recipe must pass `engine check`."""

    def run(config, source=None):
        text, left = import_olive(config, tmp_path, tmp_path, source)
        (path := tmp_path / "recipe.yaml").write_text(text, encoding="utf-8")
        recipe = yaml.safe_load(text)
        load_builds([path], {"source": "hf:owner/model"} if "vars" in recipe else None)
        assert all(key.isprintable() == (f"#   {key}: " in text) for key in left)
        return recipe, left

    return run


def options(recipe):
    return {step.get("id", step["uses"]): step.get("with", {}) for step in recipe["steps"]}


@pytest.mark.parametrize(
    "config",
    [
        SECTION,
        {"transformer_optimization": SECTION},
        {**FUSION, "config": SECTION},
        {"transformers_optimization": {**FUSION, **SECTION}},
    ],
)
def test_a_bare_section(imported, config):
    recipe, left = imported(config)
    assert options(recipe) == {
        "load": {"source": "${source}"},
        "export": {},
        "fuse_transformer": SECTION,
        "validate": {},
    }
    assert left == {}


def test_todays_form(imported):
    recipe, left = imported(
        {
            "workflow_id": "my/intents",
            "input_model": {
                **HUB_MODEL,
                "load_kwargs": {"revision": "0123456", "attn_implementation": "eager"},
            },
            "passes": {
                "conversion": {"type": "OnnxConversion", "target_opset": 14, "use_dynamo_exporter": True},
                "fusion": [{**FUSION, "num_heads": 12}, FUSION],
                "int8": {"type": "onnxdynamicquantization", "per_channel": True, "reduce_range": True},
                "tuning": {"type": "OrtSessionParamsTuning"},
            },
            "output_dir": "models",
        }
    )
    assert recipe["name"] == "my-intents"
    assert options(recipe) == {
        "load": {"source": "hf:owner/model", "revision": "0123456"},
        "export": {"task": "text-classification", "opset": 14},
        "fuse_transformer": {"num_heads": 12},
        "quantize": {},
        "validate": {},
    }
    assert set(left) == {
        "input_model.load_kwargs.attn_implementation",
        "passes.conversion.use_dynamo_exporter",
        "passes.fusion[1]",
        "passes.int8.quant_mode",
        "passes.int8.reduce_range",
        "passes.tuning",
        "output_dir",
    }


def test_the_older_form_with_flows_and_a_gpu(imported):
    recipe, left = imported(
        {
            "input_model": {
                "type": "PyTorchModel",
                "config": {
                    "hf_config": {"model_name": "bert-base-uncased", "task": "ner"},
                    "io_config": {"input_names": ["input_ids", "attention_mask"]},
                },
            },
            "systems": {"here": {"type": "LocalSystem", "config": {"accelerators": ["gpu"]}}},
            "passes": {
                "convert": {"type": "OnnxConversion", "config": {"target_opset": 13}},
                "full": {**FUSION, "config": {}},
                "half": {**FUSION, "config": {"float16": True}},
            },
            "pass_flows": [["convert", "full"], ["convert", "half"]],
            "engine": {"target": "here", "search_strategy": {"search_algorithm": "tpe"}},
        }
    )
    steps = options(recipe)
    assert steps["export"] == {
        "task": "token-classification",
        "inputs": ["input_ids", "attention_mask"],
        "opset": 13,
    }
    assert steps["fuse_transformer_2"] == {"float16": True, "use_gpu": True}
    assert [step.get("from") for step in recipe["steps"]] == [None, None, None, None, "export", None]
    assert recipe["release"] == {"convert-full": "validate", "convert-half": "validate_2"}
    assert set(left) == {"systems", "engine.target", "engine.search_strategy"}


def test_only_the_keys_that_cannot_apply_are_left(imported):
    switches = {"enable_gleu": False, "enable_bias_gelu": False}
    recipe, left = imported(
        {
            "force_fp32_ops": ["Add"],
            "float16": True,
            "use_gqa": True,
            "opt_level": "SEARCHABLE_VALUES",
            "optimization_options": switches,
            "model_type": "llama",
            "line\nbreak: 1": 1,
        }
    )
    assert options(recipe)["fuse_transformer"] == {
        "float16": True,
        "force_fp32_ops": ["Add"],
        "optimization_options": {"enable_bias_gelu": False},
    }
    names = {key.removeprefix("passes.transformer_optimization."): reason for key, reason in left.items()}
    assert set(names) == {
        "use_gqa",
        "opt_level",
        "optimization_options.enable_gleu",
        "model_type",
        "line\nbreak: 1",
    }
    assert "decoders" in names["use_gqa"]


def test_passes_that_cannot_follow_each_other(imported):
    quantize = {"type": "OnnxStaticQuantization"}
    recipe, left = imported({"input_model": HUB_MODEL, "passes": {"a": quantize, "b": FUSION, "c": quantize}})
    assert list(options(recipe)) == ["load", "export", "fuse_transformer", "quantize", "validate"]
    assert options(recipe)["quantize"] == {"method": "static"}
    assert set(left) == {"the order of the passes", "passes.c"}


def test_pytorch_code_needs_another_source(imported):
    config = {
        "input_model": {"type": "PyTorchModel", "model_path": "w.pt", "model_script": "s.py"},
        "passes": {},
    }
    recipe, left = imported(config)
    assert recipe["vars"] == {"source": None}
    assert set(left) == {"input_model.model_path", "input_model.model_script"}
    assert options(imported(config, source="owner/model")[0])["load"] == {"source": "hf:owner/model"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"steps": []}, "not an Olive config"),
        ([], "must be a mapping"),
        ({"passes": {"a": 3}}, "passes.a must be a mapping"),
        ({"passes": {"a": {"type": 3}}}, "passes.a.type must be a text"),
        ({"passes": {}, "pass_flows": [["a"]]}, 'names "a"'),
    ],
)
def test_what_is_not_a_config(imported, config, message):
    with pytest.raises(StepError, match=message):
        imported(config)


def test_the_command_writes_a_recipe_that_builds(project):
    (project / "olive").mkdir()
    shutil.copy(GRAPHS / "encoders" / "bert-features-dynamo-18.onnx", project / "olive" / "model.onnx")
    config = {
        "input_model": {"type": "ONNXModel", "model_path": "model.onnx"},
        "passes": {"transformer_optimization": {**FUSION, **SECTION}},
        "log_severity_level": 0,
    }
    project.write("olive/config.json", json.dumps(config, indent="\t"))
    project.write("olive/config.yaml", yaml.safe_dump(config))
    wrote = project.engine("import-olive", "olive/config.json", "-o", "bert.yaml")
    assert (wrote.status, wrote.stdout) == (0, "")
    assert "not carried over: log_severity_level" in wrote.stderr
    printed = project.engine("import-olive", "olive/config.yaml")
    assert yaml.safe_load(printed.stdout) == yaml.safe_load((project / "bert.yaml").read_text())
    assert (
        "exists already"
        in project.engine("import-olive", "olive/config.json", "-o", "bert.yaml", status=2).stderr
    )

    assert project.run("bert.yaml").steps["fuse_transformer"]["details"]["layers_fused"] == 2


def test_a_width_that_quantize_lacks_is_listed(imported):
    passes = {"q": {"type": "OnnxBlockWiseRtnQuantization", "bits": 2}}
    recipe, left = imported({"input_model": HUB_MODEL, "passes": passes})
    assert (options(recipe)["quantize"], list(left)) == ({"precision": "int4"}, ["passes.q.bits"])


WHOLE = {
    "input_model": {
        **HUB_MODEL,
        "io_config": {"input_names": ["input_ids"]},
        "load_kwargs": {"revision": "v1"},
    },
    "systems": {
        "gpu": {"accelerators": [{"device": "gpu", "execution_providers": ["CUDAExecutionProvider"]}]}
    },
    "target": "gpu",
    "passes": {
        "convert": {"type": "OnnxConversion", "target_opset": 17},
        "fuse": {**FUSION, **SECTION, "optimization_options": {"enable_gelu": True}},
        "int8": {"type": "OnnxQuantization", "quant_mode": "static", "per_channel": True},
        "int4": {"type": "OnnxBlockWiseRtnQuantization", "bits": 4},
    },
    "pass_flows": [["convert", "fuse", "int8"], ["convert", "int4"]],
    "output_name": "mine",
}


def with_one_value_replaced(value):
    yield from (None, "", "${x}", "_", 0, True, 1.5, [], [[]], {}, {"": {}})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in with_one_value_replaced(value[key]):
            changed = value.copy()
            changed[key] = other
            yield changed


def test_any_wrong_value_gives_our_own_error_or_a_recipe(tmp_path):
    recipes = []
    for config in with_one_value_replaced(WHOLE):
        with contextlib.suppress(StepError):
            recipes.append(import_olive(config, tmp_path, tmp_path, None)[0])
    assert len(recipes) > 100
    assert {yaml.safe_load(text)["steps"][-1]["uses"] for text in set(recipes)} == {"validate"}
