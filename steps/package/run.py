"""The step's work, in order."""

from engine import Context, StepError
from steps.artifacts import OnnxModel, Package
from steps.layouts import layout_named
from steps.layouts.parts.layout import Job, write_json
from steps.package.card import package_card
from steps.package.check import check_answers
from steps.tasks import task_named

_DESCRIBED = {
    "task",
    "labels",
    "problem_type",
    "prompt",
    "activation",
    "normalize",
    "precision",
    "license",
    "overrides",
}


def run(model: OnnxModel, name: str, options: dict[str, str], context: Context) -> Package:
    layout, result = layout_named(name), Package(context.out)
    if unused := sorted(options.keys() - layout.options.keys()):
        raise StepError(
            f"`{unused[0]}` does not apply to the {name} layout", hint="Remove it.", option=unused[0]
        )
    validations = [each.model_dump() for each in model.validations(context.digest)]
    if not validations:
        context.note(
            "no `validate` step has passed this model, so the package is only known to answer as it does"
        )

    context.progress("writing")
    result.files.mkdir()
    job = Job(name, model, result.files, context.scratch, {**layout.options, **options}, context.note)
    facts, usage = layout.write(job)
    context.progress("reading it as its consumers do")
    gate = check_answers(layout, job)

    entry = {
        "package": name,
        **model.info.model_dump(include=_DESCRIBED),
        **facts,
        "validations": validations,
    }
    front = {
        "library_name": "onnx",
        "license": entry["license"],
        "pipeline_tag": task_named(entry["task"]).hub_tag,
    }
    front = {key: value for key, value in front.items() if value}
    write_json(
        result.description_path,
        {"manifest": entry, "card": package_card(entry, usage), "front_matter": front},
    )
    context.findings.gates.append(gate)
    context.findings.summary = f"{name}, {gate.measured}"
    context.findings.details = {"layout": name, **facts}
    return result
