"""The recipes that `engine tune` chooses among."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from engine.commands import Draft, UsageError
from steps.kernels.build import has_compiler
from steps.quantize.options import QuantizeOptions
from steps.targets import TARGETS, this_machine
from steps.validate.options import ValidateOptions

BASELINE = "fp32"
_BUDGETS = (0.995, 0.999, 0.9999)
_MOST = 64  # They are all in memory while they take turns.
_AFTER_QUANTIZE = ("target_runtime", "validate", "package")
_CUT_BY = {"max_length": "attach_tokenizer", "truncate_dim": "export"}


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    draft: Draft
    is_cut: bool = False
    """Its `max_length` or `truncate_dim` is not the recipe's."""
    rescues: tuple["Candidate", ...] = ()
    """It is slower or larger than these, so it is tried only if they lose too much accuracy."""
    ceiling: "Candidate | None" = None
    """The same in fp32. What that loses, no rescue can win back."""

    @property
    def judge(self) -> str:
        """The id of the `validate` that gives its score and the rows to time."""
        steps = _steps(self.draft, "validate")
        with_rows = [id for id in steps if _has_rows(self._validation(id))]
        return (with_rows or steps)[-1]

    @property
    def validation(self) -> ValidateOptions:
        return self._validation(self.judge)

    def option(self, uses: str, name: str) -> Any:
        """None if the model is made without that step."""
        steps = _steps(self.draft, uses)
        return getattr(self.draft.build.tasks[steps[-1]].options, name) if steps else None

    def on_half(self, half: int) -> Draft:
        draft = self.draft
        for task in self.draft.build.tasks.values():
            if task.step.name == "validate":
                draft = draft.with_options(task.id, half=half, stages=False)
        return draft

    def _validation(self, task_id: str) -> ValidateOptions:
        options = self.draft.build.tasks[task_id].options
        assert isinstance(options, ValidateOptions)
        return options


@dataclass(frozen=True)
class Freedom:
    """What the command line allows."""

    for_size: bool
    portable: bool
    cuts: dict[str, Sequence[int]]
    """The values to try of `max_length` and `truncate_dim`."""


def candidates_for(drafts: list[Draft], freedom: Freedom) -> tuple[list[Candidate], list[str]]:
    """The least changed first. Also gives notes on what is left out."""
    notes: list[str] = []
    for draft in drafts[:_MOST]:
        _refuse_unfit(draft)
    if drafts[0].choice:
        if freedom.portable or any(freedom.cuts.values()):
            raise UsageError(
                "the recipe's matrix gives the candidates, so --portable, --max-length and --truncate-dim "
                "do not apply",
                hint="Drop them, and put those choices in the matrix.",
            )
        found = [Candidate(" ".join(f"{k}={v}" for k, v in draft.choice.items()), draft) for draft in drafts]
    else:
        [draft] = drafts
        precisions, compiles = _scope(draft, freedom, notes)
        found = [each for cut in _cuts(draft, freedom) for each in _variants(cut, precisions, compiles)]
    if len(found) > _MOST:
        raise UsageError(
            f"there are {len(found)} candidates, and the limit is {_MOST}", hint="Try fewer values at a time."
        )
    return found, notes


def _steps(draft: Draft, uses: str | None = None) -> list[str]:
    """The ids of those that lead to the first released model, in order."""
    build = draft.build
    chain = build.leading_to(next(iter(build.release.values())))
    return [id for id, task in build.tasks.items() if id in chain and uses in (None, task.step.name)]


def _has_rows(options: ValidateOptions) -> bool:
    return options.data is not None or isinstance(options.reference, Path)


def _refuse_unfit(draft: Draft) -> None:
    if not _steps(draft, "validate"):
        raise UsageError(
            f'no validate step leads to the release\'s "{next(iter(draft.build.release))}"',
            hint="Its gates are what a candidate must pass. End the recipe with `- uses: validate`.",
        )
    for task in draft.build.tasks.values():
        if isinstance(task.options, ValidateOptions) and task.options.half:
            raise UsageError(f"{task.place}: tune splits the rows itself", hint="Remove `half`.")
    if Candidate("", draft).option("fuse_transformer", "use_gpu"):
        raise UsageError("the model is for a GPU, and tune times on the CPU", hint="Remove use_gpu.")


def _scope(draft: Draft, freedom: Freedom, notes: list[str]) -> tuple[list[str], bool]:
    """The precisions to try, and whether to compile."""
    own = Candidate("", draft)
    if (method := own.option("quantize", "method")) not in (None, "smooth"):
        notes.append(f"quantize keeps its method, {method}, which allows no budget, int4, fp16 or compile.")
        return ["int8"], False
    precisions = [
        each
        for each in ("fp16", "int8", "int4")
        if freedom.for_size or each in ("int8", own.option("quantize", "precision"))
    ]
    if len(precisions) == 1:
        notes.append("int4 and fp16 are slower than int8 on a CPU, so only --minimize size tries them.")
    if freedom.portable:
        return precisions, False
    if this_machine() not in TARGETS:
        notes.append(f"No candidate is compiled: the kernels do not run on {this_machine()}.")
    elif not has_compiler():
        notes.append("No candidate is compiled: the compiler is not installed. It is in the `native` extra.")
    return precisions, this_machine() in TARGETS and has_compiler()


def _cuts(draft: Draft, freedom: Freedom) -> Iterator[Candidate]:
    """The recipe as it is, and then with each allowed cut."""
    own = Candidate("", draft)
    for option in (option for option, values in freedom.cuts.items() if values):
        flag = f"--{option.replace('_', '-')}"
        if not _steps(draft, _CUT_BY[option]):
            raise UsageError(f"{flag} needs the step {_CUT_BY[option]}", hint="Add it, or drop the flag.")
        if own.validation.max_drop is None and own.validation.min_score is None:
            raise UsageError(
                f"{flag} needs max_drop or min_score in {own.judge}",
                hint="The reference is cut as the model is, so only your labels can tell what a cut loses.",
            )
    axes = [[None, *sorted(set(values), reverse=True)] for values in freedom.cuts.values()]
    for values in product(*axes):
        chosen = {option: value for option, value in zip(freedom.cuts, values, strict=True) if value}
        cut = draft
        for option, value in chosen.items():
            cut = cut.with_options(_steps(draft, _CUT_BY[option])[-1], **{option: value})
        yield Candidate("".join(f" {option}={value}" for option, value in chosen.items()), cut, bool(chosen))


def _variants(cut: Candidate, precisions: list[str], compiles: bool) -> Iterator[Candidate]:
    exact = replace(cut, name=BASELINE + cut.name, draft=_without(cut.draft, "compile", "quantize"))
    yield exact
    draft = cut.draft
    if not _steps(draft, "quantize"):
        tasks = draft.build.tasks
        draft, _ = draft.adding(
            "quantize", [id for id in _steps(draft) if tasks[id].step.name not in _AFTER_QUANTIZE][-1]
        )
    quantize = _steps(draft, "quantize")[-1]
    own = draft.build.tasks[quantize].options
    assert isinstance(own, QuantizeOptions)
    higher = [each for each in _BUDGETS if each > (own.min_cosine or 0) and own.method == "smooth"]
    for precision in precisions:
        rung: list[Candidate] = []
        for budget in [None] if precision == "fp16" else [own.min_cosine, *higher]:
            wanted = {"precision": precision, "min_cosine": budget}
            changed = draft.with_options(
                quantize, **{k: v for k, v in wanted.items() if v != getattr(own, k)}
            )
            forms = {"": _without(changed, "compile")}
            if compiles and precision == "int8":
                forms[" compiled"] = _compiled(changed, quantize)
            tail = (f" min_cosine={budget}" if budget else "") + cut.name
            rung = [
                Candidate(precision + form + tail, each, cut.is_cut, tuple(rung), exact)
                for form, each in forms.items()
            ]
            yield from rung


def _without(draft: Draft, *uses: str) -> Draft:
    """A `compile` beside the first model cannot do without that model's int8, so it goes too."""
    build, chain = draft.build, _steps(draft)
    gone = {id for id in chain if build.tasks[id].step.name in uses}
    for id, task in build.tasks.items():
        if id in gone or (task.step.name == "compile" and gone & build.leading_to(id)):
            draft = draft.skipping(id)
    return draft


def _compiled(draft: Draft, quantize: str) -> Draft:
    if _steps(draft, "compile"):
        return draft
    draft, added = draft.adding("compile", quantize)
    return draft if this_machine() == TARGETS[0] else draft.with_options(added, targets=[this_machine()])
