"""Steps that work on text files, so that the engine can be tested without a model."""

import hashlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

from engine import (
    Artifact,
    Context,
    Deliverable,
    Gate,
    InputPath,
    Location,
    Options,
    StepError,
    Table,
    link,
    step,
)


class Text(Artifact):
    noun = "a text"

    def read(self):
        return (self.folder / "text.txt").read_text()

    def deliverable(self):
        return Deliverable(files={"{stem}.txt": "text.txt"}, manifest={"characters": len(self.read())})


class Picture(Artifact):
    noun = "a picture"


def record(event):
    """Appends to the file that the test reads to learn what really ran."""
    with Path(os.environ["TOY_JOURNAL"]).open("a") as journal:
        journal.write(f"{event}\n")


def text(context, content):
    (context.out / "text.txt").write_text(content)
    return Text(context.out)


class Style(Options):
    indent: int = 0
    case: Literal["lower", "upper", "keep"] = "keep"


class WriteOptions(Options):
    text: str = "hello"
    repeat: int = 1
    comment: str = ""
    ratio: float = 1.0
    style: Style | None = None
    labels: list[str] = []
    counts: dict[str, int] = {}
    file: InputPath | None = None


@step(tools=["toy-tool"])
def write(options: WriteOptions, context: Context) -> Text:
    record("write")
    if options.counts:
        return text(context, "".join(word * count for word, count in options.counts.items()))
    if options.file and options.file.is_dir():
        return text(context, (options.file / "inner/a.txt").read_text())
    return text(context, options.file.read_text() if options.file else options.text * options.repeat)


class FetchOptions(Options):
    source: Location


def latest(options, context):
    if "unreachable" in str(options.source):
        raise ConnectionError(f"cannot reach {options.source}")
    return {"server": "toy", "commit": Path(os.environ["TOY_JOURNAL"]).with_name("head").read_text()}


@step(pin=latest)
def fetch(options: FetchOptions, context: Context) -> Text:
    record("fetch")
    print(f"fetching {options.source}")
    return text(context, context.pin["commit"])


class AppendOptions(Options):
    text: str = "!"
    file: InputPath | None = None
    seconds: float = 0


@step()
def append(source: Text, options: AppendOptions, context: Context) -> Text:
    record("append")
    context.note(f"appended {options.text}")
    time.sleep(options.seconds)
    return text(context, source.read() + (options.file.read_text() if options.file else options.text))


@step()
def join(left: Text, right: Text, context: Context) -> Text:
    record("join")
    return text(context, f"{left.read()}|{right.read()}")


@step()
def paint(context: Context) -> Picture:
    (context.out / "picture").write_text("x")
    return Picture(context.out)


@step()
def surprise(context: Context) -> Text | Picture:
    return paint.function(context)


@step()
def dice(source: Text, context: Context) -> Text:
    return text(context, os.urandom(8).hex())


class JudgeOptions(Options):
    most: int = 100


@step(exclusive=True)
def judge(source: Text, options: JudgeOptions, context: Context) -> Text:
    def measure(folder):
        record("measure")
        (folder / "length").write_text(str(len(source.read())))

    length = int(
        (context.memo("length", {"text": context.digest(source.folder)}, measure) / "length").read_text()
    )
    context.findings.gates.append(
        Gate(
            name="length",
            passed=length <= options.most,
            measured=str(length),
            limit=f"at most {options.most}",
        )
    )
    context.findings.tables.append(Table(title="Worst inputs", columns=["text"], rows=[[source.read()]]))
    link(source.folder, context.out)
    return Text(context.out)


class NapOptions(Options):
    name: str = "nap"
    until: str | None = None


def napping(source, options, context):
    """Waits for a line in the journal, so that tests need no timing."""
    record(f"{options.name} starts")
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    record(f"pids {os.getpid()} {helper.pid} {os.getppid()}")
    while options.until and options.until not in Path(os.environ["TOY_JOURNAL"]).read_text().splitlines():
        time.sleep(0.02)
    time.sleep(0.2)
    record(f"{options.name} ends")
    return text(context, source.read() + options.name)


@step()
def nap(source: Text, options: NapOptions, context: Context) -> Text:
    return napping(source, options, context)


@step(exclusive=True)
def nap_alone(source: Text, options: NapOptions, context: Context) -> Text:
    return napping(source, options, context)


class GrowOptions(Options):
    megabytes: int


@step(tools=["toy-tool"])
def grow(source: Text, options: GrowOptions, context: Context) -> Text:
    record("grow")
    return text(context, hashlib.shake_128(source.read().encode()).hexdigest(options.megabytes * 500_000))


class MisbehaveOptions(Options):
    how: str
    file: InputPath | None = None


@step()
def misbehave(source: Text, options: MisbehaveOptions, context: Context) -> Text:
    print("the last words")
    match options.how:
        case "abort":
            os.abort()
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(0)
        case "raise":
            raise KeyError("a bug")
        case "refuse":
            raise StepError("that cannot work", hint="Try another way.", option="how")
        case "nothing":
            return Text(context.out)
        case "none":
            return None
        case "scribble":
            (source.folder / "text.txt").chmod(0o644)
            (source.folder / "text.txt").write_text("scribbled")
        case "edit":
            options.file.write_text("edited")
        case "link":
            link(options.file, context.out / "text.txt")
            return Text(context.out)
        case "symlink":
            (context.out / "theirs").symlink_to(options.file)
    return text(context, "done")
