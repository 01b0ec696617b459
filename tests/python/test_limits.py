"""Models past the limits are refused quickly, and failures leave nothing damaged."""

import os
import resource
import signal

import numpy as np
import pytest
from PIL import Image

import corten
import models
from support import ROOT, attempt, command, floats, parse, refusal, save


def capped(seconds=10, **limits):
    def apply():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for name, value in ({"AS": 2**31, "CPU": seconds} | limits).items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return {"preexec_fn": apply}


def doubling_functions(depth):
    bodies = [f"b = f.f{n + 1}(a) c = f.f{n + 1}(b)" for n in range(depth)] + ["c = Identity(a)"]
    header = '<domain: "f", opset_import: ["" : 20, "f" : 1]>'
    functions = "".join(f"{header} f{n} (a) => (c) {{ {text} }}" for n, text in enumerate(bodies))
    return parse("g (float[2] x) => (float[2] y) { y = f.f0(x) }" + functions)


def nested(depth):
    body = "y0 = Neg(x)"
    for n in range(1, depth):
        body = f"""y{n} = If(c) <then_branch = t () => (float[2] y{n - 1}) {{ {body} }},
            else_branch = e () => (float[2] z) {{ z = Abs(x) }}>"""
    return parse(f"g (float[2] x, bool c) => (float[2] y{depth - 1}) {{ {body} }}")


def nested_loops(depth):
    body = "w0 = Concat <axis = 0> (v0, v0)"
    for n in range(1, depth):
        body = f"""w{n} = Loop(n, "", v{n}) <body = b (int64 i{n}, bool c{n}, float[?] v{n - 1})
            => (bool c{n}, float[?] w{n - 1}) {{ {body} }}>"""
    return parse(f"g (float[2] v{depth - 1}, int64 n) => (float[?] w{depth - 1}) {{ {body} }}")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: parse(f"g (float[{','.join('1' * 11)}] x) => (float y) {{ y = Neg(x) }}"), "axes"),
        (lambda: doubling_functions(30), "more than 2000000"),
        (lambda: doubling_functions(40), "deep"),
        (lambda: nested_loops(28), "more than 10000 times"),
        (lambda: parse("g (float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"), "cycle"),
        (
            lambda: parse(
                "g (float[2] x) => (float y) { y = Expand(x, s) }", s=np.array([2**40, 2**40, 2])
            ),
            "overflow",
        ),
        (
            lambda: parse("g (float[2] x) => (float y) { y = Tile(x, s) }", s=np.array([2**40])),
            "cannot supply",
        ),
    ],
)
def test_refusals_are_quick(tmp_path, model, words):
    assert words in refusal(
        "bench", save(tmp_path, model()), "--iterations=1", "--threads=1", **capped()
    )


def test_deep_nesting_below_the_limit_runs(tmp_path):
    assert "-1  -2" in command("run", save(tmp_path, nested(30)), "1,2", "true", **capped())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('y = Resize(x, "", "")', "missing"),
        ("y = ReduceL2(x, many)", "list of sizes"),
    ],
)
def test_what_fuzzing_found_in_models(body, words):
    model = parse(f"g (float[n] x, int64[1099511627776] many) => (float[?] y) {{ {body} }}")
    with pytest.raises(corten.Error, match=words):
        corten.InferenceSession(model.SerializeToString())


def test_a_cache_with_too_few_axes():
    model = parse("""g (float[1, 1, 8] q, float[4] past, int32[1] ends, int32 n) => (float[?] y) {
        y, k, v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1>
            (q, q, q, past, past, ends, n)
    }""")
    with pytest.raises(corten.Error, match=r"GroupQueryAttention.*ax[ie]s"):
        corten.InferenceSession(model.SerializeToString())


def test_a_branch_that_can_never_fit_fails_only_when_taken():
    model = parse("""g (float[2] x, float[3] z, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                   else_branch = e () => (float[2] b) { b = Add(x, z) }>
    }""")
    session, feeds = corten.InferenceSession(model.SerializeToString()), {"x": [1, 2], "z": [0] * 3}
    with pytest.raises(corten.ShapeError):
        session.run(None, feeds | {"c": False})
    assert session.run(None, feeds | {"c": True})[0].tolist() == [-1, -2]


def test_a_machine_of_sixty_thousand_cpus(tmp_path):
    (topology := tmp_path / "sys/devices/system/cpu/cpu0/topology").mkdir(parents=True)
    (topology / "thread_siblings_list").write_text("0")
    (topology.parents[1] / "online").write_text("0-59999")
    assert "60000 CPUs" in command("info", "--sysroot", tmp_path, **capped())


def test_a_jpeg_with_too_many_codes(tmp_path):
    (tmp_path / "p.jpg").write_bytes(b"\xff\xd8\xff\xc4\x10\x03\x00" + b"\xff" * 4096)
    assert "table of its codes" in refusal("run", ROOT / "demo/digits.onnx", tmp_path / "p.jpg")


def test_a_jpeg_without_its_codes_reads_no_old_memory(tmp_path):
    Image.open(ROOT / "demo/seven.png").convert("L").save(path := tmp_path / "p.jpg")
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") :])
    results = [
        attempt("run", ROOT / "demo/digits.onnx", path, env=os.environ | {"MALLOC_PERTURB_": fill})
        for fill in ("1", "128", "255")
    ]
    assert {result.returncode for result in results} <= {0, 1}
    assert len({(result.stdout, result.stderr) for result in results}) == 1


def test_a_png_that_promises_two_gigabytes(tmp_path):
    whole = (ROOT / "demo/seven.png").read_bytes()
    (tmp_path / "p.png").write_bytes(whole[: whole.index(b"IDAT") - 4] + b"\x7f\xff\xff\xffIDAT")
    assert "cut short" in refusal("run", ROOT / "demo/digits.onnx", tmp_path / "p.png", **capped())


def test_the_memory_limit():
    options = corten.SessionOptions()
    options.memory_limit = 50_000
    with pytest.raises(corten.OutOfMemory, match=r"the weights would take .* limit of 50000"):
        corten.InferenceSession(models.mlp(), options)
    options.memory_limit = 1_000_000
    session = corten.InferenceSession(models.mlp(), options)
    with pytest.raises(corten.OutOfMemory, match="these shapes"):
        session.run(None, {"x": floats(5000, 64)})
    assert session.run(None, {"x": floats(500, 64)})[0].shape == (500, 8)

    grows = parse("g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }").SerializeToString()
    with pytest.raises(corten.OutOfMemory, match="over the memory limit"):
        corten.InferenceSession(grows, options).run(None, {"n": [10**6]})
    assert "memory limit" in refusal("inspect", models.mlp(), "--memory-limit=10KiB")


def test_a_full_disk_leaves_the_old_file(tmp_path):
    target = tmp_path / "m.corten"
    target.write_text("old")
    assert "too large" in refusal("compile", models.mlp(), "-o", target, **capped(FSIZE=10_000))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("m.corten", "old")]


def test_a_kill_while_writing_leaves_the_old_file(tmp_path):
    target = tmp_path / "m.corten"
    target.write_text("old")
    result = attempt(
        "compile",
        models.mlp(),
        "-o",
        target,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert result.returncode == -signal.SIGXFSZ
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("m.corten", "old")]


def test_refused_threads():
    # Each thread's stack would be larger than the address space that is allowed.
    no_threads = capped(STACK=2**32)
    arguments = ("bench", models.mlp(), "--shape=batch=2000", "--iterations=2")
    assert "Latency" in command(*arguments, "--threads=4", **no_threads)
    assert "thread" in refusal(*arguments, "--streams=2", **no_threads)


def test_paths_with_spaces_accents_and_capitals(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    path = save(folder, parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "m.onnx").rename(
        folder / "Réseau 1.ONNX"
    )
    with (folder / "entrée.NPY").open("wb") as file:
        np.save(file, np.array([1, 2], "f"))
    command("compile", path, "-o", folder / "é.CORTEN")
    assert "-1  -2" in command("run", folder / "é.CORTEN", folder / "entrée.NPY")
