"""Has the baseline answer the suite, as if it had the new model's outputs and order of labels."""

from dataclasses import dataclass

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.measure.labels import MatchedLabels
from steps.model.tensor import Tensors
from steps.samples.batches import Batch
from steps.text.feeds import role_of
from steps.validate.baseline.choice import Earlier, about_baseline, choose_earlier, needs_text, open_baseline
from steps.validate.baseline_option import Baseline
from steps.validate.running.recordings import Recording, record_answers
from steps.validate.suite import Suite
from steps.wording import some

_OTHER_RELEASE = "Name a release whose outputs mean what this model's do."


@dataclass(frozen=True)
class Counterpart:
    earlier: Earlier
    info: ModelInfo
    """The new model's."""
    labels: MatchedLabels

    def record(self, suite: Suite, context: Context) -> Recording:
        material = self.earlier.material | {"labels": self.labels.places}
        return record_answers("the baseline", material, self._answer, self.info, suite.batches.main, context)

    def _answer(self, batch: Batch) -> Tensors:
        model = self.earlier.model
        if batch.texts and model.takes_text:
            outputs = self.earlier.run_texts(batch.texts["text"], batch.texts.get("text_pair"))
        else:
            feeds = {role_of(spec): batch.feeds[spec.name] for spec in self.info.inputs}
            with about_baseline():
                outputs = model.run({s.name: feeds[role_of(s)].astype(s.dtype) for s in model.info.inputs})
        outputs = self.labels.spread(0, outputs)
        return {spec.name: outputs[role_of(spec)] for spec in self.info.outputs}


def counterpart_of(
    model: OnnxModel, baseline: Baseline, suite: Suite, threads: int | None, context: Context
) -> Counterpart:
    info = model.info
    earlier = choose_earlier(open_baseline(baseline, threads), baseline.model, info, info.text, "model")
    old, name = earlier.model.info, f"the baseline's {earlier.model.stem}.onnx"
    if info.text:
        needs_text(earlier)
    reads_texts = suite.texts and earlier.model.takes_text
    if not reads_texts and (lacking := sorted({*map(role_of, old.inputs)} - {*map(role_of, info.inputs)})):
        hint = "Give texts as data, or name a release that takes this model's inputs."
        raise StepError(
            f"{name} takes {some(lacking)}, and this model does not", hint=hint, option="baseline"
        )
    if lacking := sorted({*map(role_of, info.outputs)} - {*map(role_of, old.outputs)}):
        raise StepError(f"{name} does not give {some(lacking)}", hint=_OTHER_RELEASE, option="baseline")
    if old.output_precision != info.output_precision:
        message = f"{name} gives {old.output_precision or 'float32'} embeddings, unlike this model"
        raise StepError(message, hint="Compare the two by retrieval, on a BEIR folder.", option="baseline")
    labels = MatchedLabels.of(old.labels, info.labels)
    if labels.places and (gone := (labels.names or [])[len(labels.places[1]) :]):
        message = f"{name} has labels that this model lacks: {some(gone)}"
        raise StepError(message, hint=_OTHER_RELEASE, option="baseline")
    if labels.notes:
        context.note(f"The baseline's labels are matched by {'name' if labels.places else 'position'}.")
    return Counterpart(earlier, info, labels)
