"""Opens the earlier release, and finds the model in it that does what the new one does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from engine import EngineError, Json, StepError, did_you_mean, released_models
from steps.artifacts import ModelInfo, TextInput
from steps.measure.released import Released
from steps.model.tensor import Tensors
from steps.samples import takes_pairs
from steps.validate.baseline_option import Baseline
from steps.validate.running.recordings import machine
from steps.validate.running.rows import of_first_windows


@dataclass(frozen=True)
class Earlier:
    model: Released
    prompt: str
    """What it must be given before each text, to read as the new model does."""

    @property
    def material(self) -> Json:
        model = self.model
        where = machine(model.threads, is_compiled="kernels" in model.entry["runtime"])
        return {"entry": model.entry, "prompt": self.prompt, "machine": where}

    def run_texts(self, texts: list[str], pairs: list[str] | None) -> Tensors:
        with about_baseline():
            return of_first_windows(self.model.run_texts(texts, pairs, self.prompt), self.model.info)


def open_baseline(baseline: Baseline, threads: int | None) -> dict[str, Released]:
    """Its ONNX models, by stem. A package or a checkpoint among them is not one."""
    with about_baseline():
        entries = released_models(baseline.path)
    models = {
        stem: Released(baseline.path, stem, entry, baseline.trust_library, threads or 0)
        for stem, entry in entries.items()
        if f"{stem}.onnx" in entry["files"] and "signature" in entry
    }
    if not models:
        raise StepError("the baseline has no ONNX model", hint="Name another release.", option="baseline")
    for stem in filter(None, (baseline.model, baseline.query_model, baseline.document_model)):
        if stem not in models:
            message = f'the baseline has no model "{stem}"'
            raise StepError(message, hint=did_you_mean(stem, models), option="baseline")
    return models


def choose_earlier(
    models: dict[str, Released], named: str | None, info: ModelInfo, text: TextInput | None, option: str
) -> Earlier:
    """`text` is how the new model reads. `named` is the user's choice, by `option`, whatever it reads."""
    prompt = text.prompt if text else ""
    if named:
        fitting = [models[named]]
    else:
        pool = [each for each in models.values() if each.info.task == info.task] or list(models.values())
        fitting = [each for each in pool if _way(each.info.text) == _way(text)]
        fitting = fitting or [each for each in pool if not any(_way(each.info.text))]
    if len(fitting) != 1:
        like = f" that reads texts with the prompt {prompt!r}" if prompt else " like this one"
        raise StepError(
            f"the baseline has {'several models' if fitting else 'no model'}{like}",
            hint=f"Set the baseline's `{option}` to one of: {', '.join(models)}.",
            option="baseline",
        )
    (model,) = fitting
    if (model.info.text or info.text) and takes_pairs(model.info) != takes_pairs(info):
        message = f"of this model and the baseline's {model.stem}.onnx, only one takes pairs of texts"
        raise StepError(message, hint="Name a release of the same task.", option="baseline")
    with about_baseline():
        model.checked_library()
    return Earlier(model, "" if any(_way(model.info.text)) else prompt or model.info.prompt or "")


def needs_text(earlier: Earlier) -> Earlier:
    if not earlier.model.takes_text:
        message = f"the baseline's {earlier.model.stem}.onnx has no tokenizer, so it cannot read the texts"
        raise StepError(
            message, hint="Give data as an .npz file, before attach_tokenizer.", option="baseline"
        )
    return earlier


@contextmanager
def about_baseline() -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        raise StepError(error.message, hint=error.hint, option="baseline") from None


def _way(text: TextInput | None) -> tuple[str, str]:
    """The prompt that it adds, and its side."""
    return (text.prompt, text.side.name if text.side else "") if text else ("", "")
