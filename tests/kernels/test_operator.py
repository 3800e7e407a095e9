"""The native operator in onnxruntime: what it computes, and what it refuses."""

import os
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from steps.kernels.build import SOURCES
from steps.model import encoder as e
from steps.model.evaluate import evaluate
from steps.model.tensor import Tensor
from steps.onnx.session import RUNTIME_ERRORS
from steps.quant.channels import Channels
from steps.quant.choose import choose
from steps.quant.groups import Group
from steps.sources.encoder.plan import plan_model
from steps.tasks.parts.metrics import cosine
from tests.checkpoints import HF, PADDLENLP, assert_close, expected, loaded
from tests.kernels.encoders import VOCABULARY, random_encoder, random_feeds, random_plan
from tests.kernels.running import (
    EVERY_PATH,
    chosen_path,
    error,
    library,
    native_graph,
    need,
    real_rows,
    runner,
)

WRITTEN = HF | {f"paddlenlp/{name}": path for name, path in PADDLENLP.items()}
# Attention's operands have 8 bits of precision with AMX, 12 or more with vectors, and 24 in the scalar path.
TOLERANCE = dict.fromkeys(EVERY_PATH, 2e-3) | {"scalar": 3e-4, "amx": 2e-2}
HEADERS = os.environ.get("ENGINE_TEST_ONNXRUNTIME_HEADERS")
needs_headers = pytest.mark.skipif(not HEADERS, reason="needs ENGINE_TEST_ONNXRUNTIME_HEADERS")


@pytest.mark.parametrize("name", WRITTEN)
def test_every_fixture_in_float32_answers_as_its_library(name, tmp_path):
    plan, arrays = plan_model(loaded(tmp_path, WRITTEN[name]).folder, lambda _: None), expected(WRITTEN[name])
    assert_close(runner(native_graph(plan.encoder, {}, plan.info.inputs), "scalar")(arrays), arrays, 1e-3)


@pytest.mark.parametrize("path", EVERY_PATH)
def test_every_switch_in_float32_is_as_the_evaluator_has_it(path):
    need(path)
    for seed in range(40):
        encoder, feeds = random_encoder(seed), random_feeds(seed)
        found = runner(native_graph(encoder, {}), path)(feeds)["states"]
        assert np.isfinite(found).all()
        wanted = evaluate(encoder, feeds)["states"]
        assert error(real_rows(found, feeds), real_rows(wanted, feeds)) < TOLERANCE[path], seed


@pytest.mark.parametrize("path", EVERY_PATH)
def test_int8_is_near_the_evaluator_and_nearer_the_scalar_path(path):
    need(path)
    for seed in range(30):
        encoder, feeds = random_encoder(seed), random_feeds(seed)
        graph = native_graph(encoder, random_plan(encoder, seed))
        found, scalar = (real_rows(runner(graph, each)(feeds)["states"], feeds) for each in (path, "scalar"))
        assert cosine(found.ravel(), real_rows(evaluate(encoder, feeds)["states"], feeds).ravel()) > 0.999, (
            seed
        )
        assert cosine(found.ravel(), scalar.ravel()) > 0.9995, seed


@pytest.mark.parametrize("path", EVERY_PATH)
def test_no_path_saturates_on_top_levels_and_the_largest_weights(path):
    need(path)
    encoder, feeds = random_encoder(1, blocks=1), random_feeds(1)
    [block], hidden = encoder.blocks, encoder.blocks[0].hidden_size
    signs = np.float32([1, -1] * hidden)[:hidden]
    up = e.Linear(
        "0.up", Tensor.of(np.zeros((hidden, 4096), np.float32)), Tensor.of(np.ones(4096, np.float32))
    )
    down = e.Linear("0.down", Tensor.of(np.tile(signs / 4096, (4096, 1))), None)
    block = replace(block, feed_forward=e.FeedForward(up, "identity", down), feed_forward_result_norm=None)
    encoder = replace(encoder, blocks=(block,))
    group, seen = Group({"0.down": down.weight}, "other"), Channels.of(np.ones((4, 4096)))
    graph = native_graph(encoder, {"0.down": choose(group, seen, "int8", realistic=False)})
    found, wanted = runner(graph, path)(feeds)["states"], evaluate(encoder, feeds)["states"]
    assert error(real_rows(found, feeds), real_rows(wanted, feeds)) < TOLERANCE[path]


@pytest.mark.parametrize("path", EVERY_PATH)
def test_a_row_has_the_same_bits_alone_in_any_batch_and_at_any_thread_count(path):
    need(path)
    for seed, length, rows in [(0, 9, 3), (1, 70, 24), (2, 420, 2), (4, 130, 9)][
        : 2 if path == "scalar" else 4
    ]:
        encoder, feeds = random_encoder(seed), random_feeds(seed, length, rows)
        graph = native_graph(encoder, random_plan(encoder, seed))
        together = runner(graph, path)(feeds)["states"]
        for run in (runner(graph, path, threads) for threads in (2, 5)):
            for _ in range(2):  # The second run knows how many threads there are.
                assert np.array_equal(run(feeds)["states"], together)
            for row in range(min(rows, 4)):
                end = np.flatnonzero(feeds["attention_mask"][row])[-1] + 1
                [alone] = run({name: values[row : row + 1, :end] for name, values in feeds.items()})["states"]
                assert np.array_equal(alone, together[row][: len(alone)])


def test_many_threads_may_run_one_model_at_once():
    encoder = random_encoder(2)
    run = runner(native_graph(encoder, random_plan(encoder, 2)), threads=2)
    batches = [random_feeds(seed) for seed in range(40)]
    in_turn = [run(feeds)["states"] for feeds in batches]
    with ThreadPoolExecutor(6) as pool:
        assert all(
            np.array_equal(a["states"], b) for a, b in zip(pool.map(run, batches), in_turn, strict=True)
        )


def test_a_head_may_read_an_earlier_block():
    encoder, feeds = random_encoder(3, blocks=3), random_feeds(3)
    both = replace(encoder, head=(e.Output("states"), e.Output("early", block=0)))
    found = runner(native_graph(both, {}), "scalar")(feeds)
    for name, blocks in {"states": encoder.blocks, "early": encoder.blocks[:1]}.items():
        wanted = evaluate(replace(encoder, blocks=blocks), feeds)["states"]
        assert error(real_rows(found[name], feeds), real_rows(wanted, feeds)) < TOLERANCE["scalar"]


def test_blocks_that_share_weights_store_them_once():
    encoder = random_encoder(6, blocks=1)
    plan = random_plan(encoder, 6, share=1)
    sizes = [native_graph(replace(encoder, blocks=encoder.blocks * n), plan).ByteSize() for n in (1, 12)]
    assert sizes[1] < 1.2 * sizes[0]


@pytest.fixture(scope="module")
def graph():
    encoder = random_encoder(0)
    return native_graph(encoder, random_plan(encoder, 0, share=1))


def with_initializer(graph, name, change):
    changed = onnx.ModelProto.FromString(graph.SerializeToString())
    [tensor] = [each for each in changed.graph.initializer if each.name.endswith(name)]
    array = change(onnx.numpy_helper.to_array(tensor).copy())
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    return changed


def test_an_empty_batch_and_rows_with_no_tokens(graph):
    run, feeds = runner(graph), random_feeds(0, 5)
    assert run({name: values[:0] for name, values in feeds.items()})["states"].shape[:2] == (0, 5)
    before = run(feeds)["states"]
    feeds["attention_mask"][1] = 0
    after = run(feeds)["states"]
    assert np.isfinite(after).all()
    assert np.array_equal(after[[0, 2, 3]], before[[0, 2, 3]])


def test_an_id_outside_the_table_is_an_error(graph):
    with pytest.raises(RUNTIME_ERRORS, match="out of"):
        runner(graph)(random_feeds(0, 5) | {"input_ids": np.full((4, 5), VOCABULARY)})


@pytest.mark.parametrize("path", EVERY_PATH)
def test_nan_is_an_error_wherever_it_arises(graph, path):
    need(path)
    with pytest.raises(RUNTIME_ERRORS, match="input holds NaN"):
        runner(with_initializer(graph, "words", lambda table: table * np.nan), path)(random_feeds(0))
    encoder = random_encoder(0)
    block, plan = encoder.blocks[0], random_plan(encoder, 0, share=1)
    for part, role in [
        ("attention", "query"),
        ("attention", "key"),
        ("attention", "value"),
        ("feed_forward", "up"),
    ]:
        linear = getattr(getattr(block, part), role)
        bias = Tensor.of(np.float32([np.nan] + [0] * (linear.width - 1)))
        damaged = replace(
            block, **{part: replace(getattr(block, part), **{role: replace(linear, bias=bias)})}
        )
        with pytest.raises(RUNTIME_ERRORS, match="result holds NaN"):
            runner(native_graph(replace(encoder, blocks=(damaged,)), plan), path)(random_feeds(0))


def poked(at, value):
    def change(blob):
        struct.pack_into("<i", blob, at % len(blob), value)
        return blob

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda blob: blob[:-4], "cut short"),
        (lambda blob: blob[:10], "not an encoder's"),
        (lambda blob: blob[::-1], "not an encoder's"),
        (poked(8, 2), "another version of this library"),
        (poked(-4, 2**30), "damaged"),
    ],
)
def test_a_faulty_blob_is_refused_when_the_model_loads(graph, change, message):
    with pytest.raises(RUNTIME_ERRORS, match=message):
        runner(with_initializer(graph, "encoder/weights", change))


def test_another_models_blob_is_refused(graph):
    other = native_graph(random_encoder(1), {})
    [blob] = [each for each in other.graph.initializer if each.name.endswith("encoder/weights")]
    run = runner(with_initializer(graph, "encoder/weights", lambda _: onnx.numpy_helper.to_array(blob)))
    with pytest.raises(RUNTIME_ERRORS, match="do not fit"):
        run(random_feeds(0))


def test_a_path_that_cannot_run_is_an_error_and_no_fallback(graph):
    with pytest.raises(RUNTIME_ERRORS, match="ENGINE_KERNELS names no path"):
        runner(graph, "sse")


def test_the_fastest_path_is_chosen(monkeypatch):
    monkeypatch.delenv("ENGINE_KERNELS", raising=False)
    flags = Path("/proc/cpuinfo").read_text().split()
    names = {
        "amx_int8": "amx",
        "avx512_vnni": "avx512-vnni",
        "avx_vnni": "avx-vnni",
        "avx2": "avx2",
        "asimddp": "neon",
    }
    assert chosen_path() == next((path for flag, path in names.items() if flag in flags), "scalar")


def test_it_links_nothing_but_libc():
    assert set(re.findall(rb"lib[\w+]+\.so[.\d]*", library().read_bytes())) == {b"libc.so.6"}


@needs_headers
def test_our_declarations_are_onnxruntimes(tmp_path):
    ours = (SOURCES / "onnxruntime.h").read_text()
    places = re.findall(r"F\((\w+), (\d+),", ours)
    members = re.findall(r"\*([A-Z]\w+)", ours.rpartition("typedef struct {")[2])
    assert len(places) > 10
    assert len(members) > 20
    claims = [f"offsetof(OrtApi, {name}) == {place} * sizeof(void *)" for name, place in places]
    claims += [
        f"offsetof(OrtCustomOp, {name}) == offsetof(CustomOp, {name})" for name in members if name != "Api"
    ]
    claims += [
        f"{kind}_TENSOR == (int)ONNX_TENSOR_ELEMENT_DATA_TYPE_{kind}"
        for kind in re.findall(r"(\w+)_TENSOR", ours)
    ]
    lines = ["#include <onnxruntime_c_api.h>", f'#include "{SOURCES}/onnxruntime.h"']
    (tmp_path / "a.c").write_text("\n".join(lines + [f'_Static_assert({each}, "");' for each in claims]))
    subprocess.run(["cc", "-fsyntax-only", f"-I{HEADERS}", tmp_path / "a.c"], check=True)


@needs_headers
def test_a_c_program_runs_the_model(graph, tmp_path):
    [runtime] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    host, ids = tmp_path / "host", [3, 1, 4, 1, 5]
    source = Path(__file__).with_name("host.c")
    subprocess.run(["cc", f"-I{HEADERS}", source, runtime, f"-Wl,-rpath,{tmp_path}", "-o", host], check=True)
    onnx.save(graph, tmp_path / "model.onnx")
    printed = subprocess.check_output([host, tmp_path / "model.onnx", library(), *map(str, ids)], text=True)
    wanted = runner(graph)({"input_ids": np.array([ids]), "attention_mask": np.ones((1, 5), np.int64)})[
        "states"
    ]
    assert np.array_equal(np.array(printed.split(), np.float32), wanted.ravel())
