import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx

from engine.digests import digest_path
from engine.testing import run_step
from steps.load import load
from steps.sources.encoder.plan import plan_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
ERNIE = FIXTURES / "ernie2_fluid"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 99\n"
WEB_PAGE = b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


def loaded(folder, source, **options):
    return run_step(load, folder, source=source, **options)


def digest_of(outcome):
    return digest_path(outcome.artifact.folder)


def plan_of(folder, source):
    plan = plan_model(loaded(folder, source).artifact.folder, print)
    return plan.info, [getattr(stage, "id", stage) for stage in plan.encoder.head[0].stages]


def with_modules_renamed():
    """The files of a sentence model whose modules are not in numbered folders."""

    def renamed(text):
        return text.replace("1_Pooling", "pooling").replace("2_Dense", "first-dense")

    files = {renamed(name): content for name, content in contents(FIXTURES / "hf/sentence-dense").items()}
    return files | {"modules.json": renamed(files["modules.json"].decode()).encode()}


def contents(folder, prefix=""):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def tar_of(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


WORDS = np.random.default_rng(0).random((50, 8), np.float32)
POSITIONS = np.random.default_rng(1).random((12, 8), np.float32)


def save_tiny_model(path, *, external=False, inputs=("ids", "keep"), ir_version=8):
    """`vectors` is the sum of a word and a position embedding, times a mask. Positions start at 2."""
    ids, mask = inputs
    model = onnx.parser.parse_model(f"""
        <ir_version: {ir_version}, opset_import: ["": 13]>
        tiny (int64[n, m] {ids}, float[n, m] {mask}) => (float[n, m, 8] vectors) {{
            one = Constant<value = int64 {{1}}>()
            last = Constant<value = int64[1] {{2}}>()
            count = CumSum({mask}, one)
            whole = Cast<to = 7>(count)
            places = Add(whole, one)
            word = Gather(words, {ids})
            position = Gather(positions, places)
            sum = Add(word, position)
            column = Unsqueeze({mask}, last)
            vectors = Mul(sum, column)
        }}""")
    for name, table in {"words": WORDS, "positions": POSITIONS}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, name))
        if ir_version < 4:
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, table.shape))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="tiny.weights", size_threshold=100)
    return path
