"""Builds a hub model with each tool. What the peers build is kept in the work folder."""

import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks import workloads
from benchmarks.processes import STANDALONE, Command, Model, execute
from steps.samples import calibration_texts, validation_texts
from steps.targets import this_machine

RECIPES = Path(__file__).parents[1] / "recipes"
ENGINE = Path(sys.executable).with_name("engine")
NO_TOKENIZER = ("attach_tokenizer",)
COMPILED, PORTABLE, OLIVE, OPENVINO = "compiled", "portable", "Olive", "OpenVINO"

REQUIREMENTS = {
    "olive": [
        *("torch==2.13.0", "olive-ai==0.13.0", "transformers==4.57.6", "opentelemetry-sdk==1.39.1"),
        *("requests", "onnxruntime"),
    ],
    "openvino": ["openvino==2026.5.*", "nncf==3.4.0", "onnx"],
}
OLIVE_PASSES: dict[str, dict[str, Any]] = {
    "convert": {"type": "OnnxConversion"},
    "fuse": {"type": "OrtTransformersOptimization"},
    "quantize": {"type": "OnnxDynamicQuantization", "per_channel": True},
}
_NNCF_SENTENCES = 128


@dataclass(frozen=True)
class Subject:
    """A model to measure, by the name of its recipe."""

    name: str
    folder: Path = RECIPES

    @property
    def recipe(self) -> Path:
        return self.folder / f"{self.name}.yaml"

    @property
    def quantize(self) -> dict[str, Any]:
        """The options of that step."""
        [step] = [s for s in yaml.safe_load(self.recipe.read_text())["steps"] if s["uses"] == "quantize"]
        return dict(step.get("with", {}))

    @property
    def repository(self) -> str:
        return str(yaml.safe_load(self.recipe.read_text())["steps"][0]["with"]["source"]).removeprefix("hf:")


@dataclass(frozen=True)
class Tools:
    work: Path
    pythons: dict[str, Path | None]
    """Of each peer's environment. One that is None is made in `work`."""

    def contenders(self, subject: Subject) -> dict[str, Model]:
        return {
            COMPILED: self.ours(subject, without=NO_TOKENIZER, compiled=True),
            PORTABLE: self.ours(subject, without=NO_TOKENIZER),
            OLIVE: self.olive(subject),
            OPENVINO: self.openvino(subject),
        }

    def ours(
        self, subject: Subject, *, without: tuple[str, ...] = (), compiled: bool = False, **quantize: Any
    ) -> Model:
        """The subject's recipe without some steps, and with only these options for `quantize`."""
        recipe = yaml.safe_load(subject.recipe.read_text())
        steps = [step for step in recipe["steps"] if step["uses"] not in (*without, "validate")]
        steps = [step | {"with": quantize} if step["uses"] == "quantize" else step for step in steps]
        steps += [{"uses": "compile", "with": {"targets": [this_machine()]}}] * compiled
        name = f"{subject.name}-{hashlib.sha256(json.dumps(steps).encode()).hexdigest()[:8]}"
        path = self.work / "recipes" / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(recipe | {"name": name, "steps": steps}))
        execute(engine_command(path, self.work))
        return Model(self.work / "dist" / name / "model.onnx")

    def olive(self, subject: Subject, passes: int = len(OLIVE_PASSES)) -> Model:
        folder = self.work / "olive" / f"{subject.name}-{passes}"
        model = Model(folder / "out" / "model.onnx")
        if not model.path.exists():
            execute(self.olive_command(subject, folder, passes), cwd=folder)
        if not model.path.exists():  # Olive exits with 0 when a pass fails.
            sys.exit(f"Olive wrote no {model.path}")
        return model

    def pytorch_export(self, subject: Subject) -> Model:
        """The fp32 reference, which owes nothing to this project."""
        return self.olive(subject, passes=1)

    def olive_command(self, subject: Subject, folder: Path, passes: int = len(OLIVE_PASSES)) -> Command:
        config = {
            "input_model": {
                "type": "HfModel",
                "model_path": subject.repository,
                "task": "feature-extraction",
            },
            "passes": dict(list(OLIVE_PASSES.items())[:passes]),
            "cache_dir": str(folder / "cache"),
            "output_dir": str(folder / "out"),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "olive.json").write_text(json.dumps(config))
        return [self._python("olive"), "-m", "olive", "run", "--config", folder / "olive.json"]

    def openvino(self, subject: Subject) -> Model:
        model = Model(self.work / "openvino" / f"{subject.name}.xml", "openvino", self._python("openvino"))
        if not model.path.exists():
            texts = sorted(calibration_texts() + validation_texts(), key=len)[:_NNCF_SENTENCES]
            feeds = workloads.save(
                workloads.batched(subject.repository, texts, 1), model.path.with_suffix(".feeds")
            )
            execute(
                [
                    model.python,
                    STANDALONE / "openvino_int8.py",
                    self.pytorch_export(subject).path,
                    feeds,
                    model.path,
                ]
            )
        return model

    def openvino_float(self, subject: Subject) -> Model:
        """At the precision that OpenVINO chooses, which is bfloat16 on a CPU that has it."""
        return Model(self.pytorch_export(subject).path, "openvino", self._python("openvino"))

    def _python(self, peer: str) -> Path:
        if given := self.pythons[peer]:
            return given
        folder = self.work / "environments" / peer
        python = folder / "bin" / "python"
        if not (folder / "ready").exists():
            execute([sys.executable, "-m", "venv", "--clear", folder])
            execute([python, "-m", "pip", "install", *REQUIREMENTS[peer]])
            execute([python, "-m", "pip", "uninstall", "--yes", "openvino-telemetry"])
            (folder / "ready").touch()
        return python


def engine_command(recipe: Path, folder: Path) -> Command:
    return [ENGINE, "run", recipe, "--cache-dir", folder / "cache", "--out", folder / "dist"]
