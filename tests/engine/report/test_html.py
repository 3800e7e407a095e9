from html.parser import HTMLParser

from engine import Chart, Gate, Table
from engine.errors import Exit
from engine.report.html import render_html
from engine.report.model import BuildReport, StepReport
from engine.report.write import write_reports

MARKUP = '"></td></svg><script>alert(1)</script><img src=x> {{ 7 * 7 }} &amp;'


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(render_html(report))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.elements if name == tag]


def step(name, after=None, **fields):
    return StepReport(
        **{"id": name, "uses": name, "status": "built", **fields}, inputs={"model": after} if after else {}
    )


def gate(passed, name="size"):
    return Gate(name=name, passed=passed, measured=name, limit=name, hint=name)


def test_the_verdict_is_the_builds():
    def text(status, exit_status, *gates):
        steps = [step("check", gates=list(gates))]
        return " ".join(
            Page(BuildReport(name="a", status=status, exit_status=exit_status, steps=steps)).text.split()
        )

    assert "Released. Every gate passed." in text("ok", Exit.OK, gate(True))
    assert "Released. No step checked the result." in text("ok", Exit.OK)
    assert "Refused. 1 of 2 gates failed. Nothing was released." in text(
        "failed", Exit.REFUSED, gate(True), gate(False)
    )
    assert "Failed. Nothing was released." in text("failed", Exit.FAILED, gate(True))


def test_users_text_stays_text_and_nothing_is_fetched():
    def page(text):
        findings = {
            "notes": [text],
            "details": {text: text},
            "gates": [gate(False, text)],
            "tables": [Table(title=text, columns=[text], rows=[[text]])],
            "charts": [Chart(title=text, unit=text, values={text: 1})],
        }
        steps = [step(text, summary=text, reason=text, **findings), step("b", text, error=text, log=text)]
        return Page(BuildReport(name=text, status="failed", release=text, files={text: 1}, steps=steps))

    marked = page(MARKUP)
    assert marked.elements == page("plain").elements
    assert MARKUP in marked.text
    assert not any({"src", "href"} & set(attributes) for _, attributes in marked.elements)


def test_branches_get_places_of_their_own_after_their_inputs():
    steps = [step("late", "left"), step("root"), step("left", "root"), step("right", "root")]
    places = Page(BuildReport(name="a", status="ok", steps=steps)).values("g", "transform")
    assert places == ["translate(304 0)", "translate(0 0)", "translate(152 0)", "translate(152 68)"]


def test_bars_are_drawn_to_scale():
    charts = [Chart(title="t", unit="", values=values) for values in ({"a": 80, "b": 20}, {"a": 0}, {})]
    page = Page(BuildReport(name="a", status="ok", steps=[step("check", charts=charts)]))
    assert page.values("i", "style") == ["width: 100.0%", "width: 25.0%", "width: 0.0%"]


def test_another_machines_figures_are_marked(tmp_path):
    steps = [step("check", status="cached", measured="on another machine", gates=[gate(True)])]
    write_reports(BuildReport(name="a", status="ok", steps=steps), tmp_path)
    assert "were measured on another machine" in (tmp_path / "a.report.html").read_text(encoding="utf-8")
