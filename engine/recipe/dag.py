"""Resolves a recipe's list of steps into a typed DAG."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from engine.api.options import Options
from engine.api.step import Kinds, Step
from engine.errors import did_you_mean
from engine.problems import Place, Problem
from engine.recipe.build import Task
from engine.recipe.model import StepEntry
from engine.recipe.tree import Node
from engine.recipe.validation import validate


@dataclass
class _Draft:
    """A step as far as it could be understood."""

    id: str
    node: Node
    entry: StepEntry
    step: Step | None
    options: Options | None
    inputs: dict[str, tuple[str, Place]] = field(default_factory=dict)

    @property
    def place(self) -> Place:
        return self.node.fields["uses"].place

    @property
    def gives(self) -> Kinds:
        if self.step is None:
            return ()
        return self.step.gives(self.options) if self.step.gives and self.options else self.step.output


class Dag:
    """Every mistake goes to `problems`. The results mean something only if there is none."""

    def __init__(self, entries: list[Node], steps: Mapping[str, Step], problems: list[Problem]) -> None:
        self._problems = problems
        self._drafts: dict[str, _Draft] = {}
        listed = [self._draft(entry, steps) for entry in entries]
        for position, draft in enumerate(listed):
            if draft:
                self._connect(draft, listed[:position][-1:])
        self._order = self._sort()
        for task_id in self._order:
            self._check_kinds(self._drafts[task_id])
        self.last = listed[-1].id if listed and listed[-1] else None

    def find(self, task_id: str, place: Place) -> str | None:
        """The id of the step whose result `task_id` stands for, looking through skipped ones."""
        if task_id not in self._drafts:
            hint = did_you_mean(task_id, self._drafts)
            self._problems.append(Problem(f'no step has the id "{task_id}"', place, hint))
            return None
        return self._through_skipped(task_id)

    def tasks(self) -> dict[str, Task]:
        tasks = {}
        for draft in map(self._drafts.__getitem__, self._order):
            if draft.step and draft.options and not draft.entry.skip:
                inputs = {name: self._through_skipped(other) for name, (other, _) in draft.inputs.items()}
                places = {name: node.place for name, node in draft.node.section("with").items()}
                tasks[draft.id] = Task(
                    draft.id, draft.step, draft.options, inputs, draft.entry.timeout, draft.place, places
                )
        return tasks

    def _draft(self, node: Node, steps: Mapping[str, Step]) -> _Draft | None:
        if not isinstance(node.value, dict):
            hint = f"Write it as `- uses: {node.text or 'NAME'}`."
            self._problems.append(Problem("a step is a mapping with `uses`", node.place, hint))
            return None
        uses = node.child("uses")
        step = steps.get(uses.text or "") if uses else None
        if step:
            node = self._with_options_in_place(node, step)
        entry = validate(StepEntry, node, self._problems, "a step")
        if entry is None or uses is None:
            return None
        if step is None and not uses.broken:
            self._problems.append(
                Problem(f'unknown step "{entry.uses}"', uses.place, did_you_mean(entry.uses, steps))
            )

        options = None
        if step and not entry.skip:
            written = node.fields["with"] if entry.with_ else Node({}, uses.place)
            options = validate(
                step.options, replace(written, key=uses.place), self._problems, step.name, "option"
            )
        draft = _Draft(entry.id or entry.uses, node, entry, step, options)
        if first := self._drafts.get(draft.id):
            hint = f"The step at {first.place} has it too. Give one of them another `id`."
            self._problems.append(
                Problem(f'duplicate id "{draft.id}"', (node.child("id") or uses).place, hint)
            )
            return None
        self._drafts[draft.id] = draft
        return draft

    def _with_options_in_place(self, node: Node, step: Step) -> Node:
        """Options beside `uses` are reported, and then taken as meant, so that they are not missed too."""
        options = step.options.model_fields.keys() - StepEntry.model_fields.keys()
        misplaced = {key: value for key, value in node.fields.items() if key in options}
        for key, value in misplaced.items():
            self._refuse(f'"{key}" is an option', value.key, "Put it under `with`.")
        if not misplaced:
            return node
        written = node.fields.get("with", node.fields["uses"])
        moved = replace(written, value=misplaced | written.fields, text=None)
        return replace(node, value=node.without(*misplaced).fields | {"with": moved})

    def _connect(self, draft: _Draft, before: list[_Draft | None]) -> None:
        written = draft.node.fields["from"] if draft.entry.from_ is not None else None
        names = (
            list(draft.step.inputs) if draft.step else list(written.fields if written else ()) or ["input"]
        )
        uses, example = draft.entry.uses, ", ".join(f"{name}: ID" for name in names)
        if draft.entry.skip and len(names) != 1:
            self._refuse(f"{uses} cannot be skipped", draft.place, "Only a step with one input can.")
            draft.entry = draft.entry.model_copy(update={"skip": False})

        if written is None:
            if len(names) > 1:
                self._refuse(f"{uses} has several inputs", draft.place, f"Add `from: {{{example}}}`.")
            elif names and not before and draft.step:
                hint = "Start with a step that takes nothing, such as `load`, or add `from`."
                self._refuse(f"{uses} needs an input, and no step comes before it", draft.place, hint)
            elif names and before and before[0]:
                draft.inputs[names[0]] = (before[0].id, draft.place)
            return
        if not names:
            self._refuse(f"{uses} takes no input", written.key, "Remove `from`.")
            return
        if not isinstance(written.value, dict) and len(names) > 1:
            self._refuse(f"{uses} has several inputs", written.place, f"Write `from: {{{example}}}`.")
            return

        sources = written.value if isinstance(written.value, dict) else {names[0]: written}
        for name, source in sources.items():
            if name not in names:
                self._refuse(f'{uses} has no input "{name}"', source.key, did_you_mean(name, names))
            elif not source.broken and self.find(source.text or "", source.place):
                draft.inputs[name] = (source.text or "", source.place)
        if sources.keys() < set(names):
            missing = ", ".join(name for name in names if name not in sources)
            self._refuse(
                f"{uses} is not given its input {missing}", written.key, f"Write `from: {{{example}}}`."
            )

    def _sort(self) -> list[str]:
        needs = {id: {other for other, _ in draft.inputs.values()} for id, draft in self._drafts.items()}
        while True:
            sorter = TopologicalSorter(needs)
            try:
                sorter.prepare()
                break
            except CycleError as error:
                cycle = error.args[1]
            # Point at a `from` that was written out, then break the cycle to look for more.
            links = pairwise(cycle)
            source, user = max(links, key=lambda link: self._drafts[link[1]].entry.from_ is not None)
            place = next(place for other, place in self._drafts[user].inputs.values() if other == source)
            self._refuse(f"steps form a cycle: {' -> '.join(cycle)}", place, "Change one step's `from`.")
            needs[user].discard(source)
            self._drafts[user].inputs.clear()

        position = {id: index for index, id in enumerate(self._drafts)}
        order: list[str] = []
        ready: list[str] = []
        while sorter.is_active():
            ready = sorted([*ready, *sorter.get_ready()], key=position.__getitem__)
            order.append(ready.pop(0))
            sorter.done(order[-1])
        return order

    def _check_kinds(self, draft: _Draft) -> None:
        if draft.step is None or draft.entry.skip:
            return
        for name, (other, place) in draft.inputs.items():
            source = self._drafts[self._through_skipped(other)]
            wanted = draft.step.inputs[name]
            if (
                source.gives
                and not source.entry.skip
                and not any(issubclass(k, wanted) for k in source.gives)
            ):
                self._problems.append(wrong_kind(draft.id, wanted, source.id, source.gives, place))

    def _through_skipped(self, task_id: str) -> str:
        for _ in self._drafts:
            draft = self._drafts[task_id]
            if not (draft.entry.skip and draft.inputs):
                break
            [(task_id, _place)] = draft.inputs.values()
        return task_id

    def _refuse(self, message: str, place: Place | None, hint: str) -> None:
        self._problems.append(Problem(message, place, hint))


def wrong_kind(taker: str, wanted: Kinds, giver: str, given: Kinds, place: Place) -> Problem:
    takes, gives = (" or ".join(kind.noun for kind in kinds) for kinds in (wanted, given))
    hint = f"Put a step that gives {takes} before it, or change its `from`."
    return Problem(f"{taker} takes {takes}, but {giver} gives {gives}", place, hint)
