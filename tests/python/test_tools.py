"""corten bench, profile and check. No test here depends on how long anything takes."""

import html.parser
import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import corten
import models
from support import ROOT, attempt, command, download, floats, parse, refusal, save

DIGITS = ROOT / "demo" / "digits.onnx"
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--"


def report_of(*arguments):
    return json.loads(command(*arguments, "--json"))


def test_a_report_is_whole_and_in_order():
    report = report_of("bench", DIGITS, "--iterations=200", "--threads=1", "--shape=batch=3")
    latency = report["latency_us"]
    assert (
        0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    )
    assert (report["calls"], report["threads"], report["streams"]) == (200, 1, 1)
    assert report["inputs"] == {"picture": "float32[3, 1, 8, 8]"}
    assert 0 < report["load_ms"] < report["first_result_ms"]
    assert report["throughput_per_s"] <= 1e6 / latency["min"]
    assert sum(entry["share"] for entry in report["histogram"]) == pytest.approx(1)
    assert report["peak_memory_bytes"] > 1e6
    assert corten.bench(DIGITS, iterations=3).keys() == report.keys()


def test_modes():
    assert report_of("bench", DIGITS, "--iterations=5", "--rate=100")["throughput_per_s"] <= 100
    assert (
        "each core reads"
        in report_of("bench", DIGITS, "--iterations=2", "--cache=cold")["cache_note"]
    )
    report = report_of("bench", DIGITS, "--iterations=11", "--mode=throughput", "--streams=2")
    assert (report["calls"], report["streams"]) == (11, 2)
    assert "one call at a time" in refusal("bench", DIGITS, "--streams=2", "--cache=cold")
    assert "above 0" in refusal("bench", DIGITS, "--time=-1")


def test_sweeps_and_comparisons():
    report = report_of("bench", DIGITS, "--sweep", "--iterations=20", "--threads=2")
    tried = [{key: s[key] for key in ("threads", "streams")} for s in report["settings"]]
    assert [tuple(s.values()) for s in tried] == [(1, 1), (2, 1), (1, 2)]
    assert report["best_latency"] in tried
    assert "For throughput, use --" in command("bench", DIGITS, "--sweep", "--iterations=5")
    ratio = report_of("bench", DIGITS, "--vs", models.mlp(), "--iterations=60")
    assert ratio["low"] <= ratio["ratio"] <= ratio["high"]


def test_progress_is_drawn_only_on_a_terminal():
    reader, writer = pty.openpty()
    subprocess.run(
        ["corten", "bench", DIGITS, "--iterations=5"],
        stdout=subprocess.DEVNULL,
        stderr=writer,
        check=True,
    )
    assert b"Timing [" in os.read(reader, 1000)
    assert attempt("bench", DIGITS, "--iterations=5").stderr == ""


def test_inputs_are_made_for_an_encoder():
    report = corten.bench(download(models.minilm), shapes={"input_ids": (2, 9)}, iterations=1)
    assert set(report["inputs"].values()) == {"int64[2, 9]"}
    assert "no input 'ids'" in refusal("bench", models.minilm(), "--shape=ids=1,2")


@pytest.fixture
def named(tmp_path):
    model = parse(
        "g (float[n, 64] x) => (float[n, 32] y)"
        " { a = MatMul(x, w) b = Relu(a) c = Softmax(b) y = Add(c, b) }",
        w=floats(64, 32),
    )
    model.graph.node[0].name = HOSTILE
    return save(tmp_path, model)


def test_a_profile_counts_each_steps_work(named, tmp_path):
    report = corten.profile(named, {"x": floats(10, 64)}, iterations=5, trace=tmp_path / "t.json")
    product = report["steps"][0]
    assert [step["kernel"] for step in report["steps"]] == ["matmul", "softmax", "map"]
    assert product["nodes"] == [f"MatMul '{HOSTILE}'", "Relu 'b'"]
    assert product["gflops"] * product["time_us"] * 1000 == pytest.approx(2 * 10 * 64 * 32)
    assert product["gb_per_s"] * product["time_us"] * 1000 == pytest.approx(4 * (640 + 2048 + 320))
    assert all(step["share_of_limit"] > 0 for step in report["steps"])
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [(event["ph"], event["args"]["step"]) for event in events] == [
        ("X", 0),
        ("X", 1),
        ("X", 2),
    ]
    assert events[1]["ts"] == pytest.approx(events[0]["ts"] + events[0]["dur"])


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_draws_itself_and_names_stay_text(named, tmp_path):
    command("profile", named, "--iterations=5", "--html", tmp_path / "p.html")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'browser'}",
    ]
    dump = subprocess.check_output(
        ["chromium", *flags, "--dump-dom", (tmp_path / "p.html").as_uri()], text=True, timeout=120
    )
    page = Page(dump)
    assert "img" not in page.tags
    assert "run" not in page.texts
    assert f"MatMul '{HOSTILE}', Relu 'b'" in page.texts
    assert [page.tags.count(tag) for tag in ("tr", "circle", "polyline", "rect")] == [4, 1, 1, 8]
    assert "NaN" not in dump


def test_check_covers_every_level():
    report = report_of("check", DIGITS)
    names = [level["name"] for level in report["levels"]]
    assert names == ["reference", "native", "portable", *corten.topology()["capabilities"]]
    assert report["passes"]
    assert "Mean signed" in command("check", DIGITS)


def test_check_takes_onnxs_test_data(tmp_path):
    case = Path(onnx.__file__).parent / "backend/test/data/node/test_gemm_all_attributes"
    assert report_of("check", case / "model.onnx", "--data", case)["passes"]
    changed = (
        shutil.copytree(case / "test_data_set_0", tmp_path / "test_data_set_0") / "output_0.pb"
    )
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(changed)).copy()
    expected[0, 0] += 3
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), changed)
    result = attempt("check", case / "model.onnx", "--data", tmp_path, "--json")
    assert result.returncode == 1
    (gap,) = json.loads(result.stdout)["levels"][0]["outputs"].values()
    np.testing.assert_allclose(
        [gap["largest"], gap["mean"], gap["mean_signed"]],
        [3, 3 / expected.size, -3 / expected.size],
        1e-4,
    )
