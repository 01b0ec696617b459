import json
import os
import platform
import subprocess
import tarfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image, ImageOps

from support import ROOT, attempt, command, floats, parse, refusal, save

DIGITS = ROOT / "demo" / "digits.onnx"
SEVEN = ROOT / "demo" / "seven.png"


@pytest.fixture
def echo(tmp_path):
    """Runs the command on a model that returns its input."""

    def run(declared, *arguments):
        model = save(tmp_path, parse(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"))
        command("run", model, *arguments, "-o", tmp_path / "y.npy")
        return np.load(tmp_path / "y.npy")

    return run


def test_the_demo_finds_a_seven():
    lines = command(
        "run", DIGITS, SEVEN, "--labels", ROOT / "demo" / "labels.txt", "--top", 3
    ).splitlines()
    assert lines[0] == "probabilities: float32[1, 10]"
    assert len(lines) == 4
    assert lines[1].endswith("seven")


def test_labels_may_have_a_bom_and_crlf_but_must_match(tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_bytes(b"\xef\xbb\xbf" + b"".join(b"d%d\r\n" % n for n in range(10)) + b"\r\n")
    lines = command("run", DIGITS, SEVEN, "--labels", labels, "--top", 10).split("\n")[1:-1]
    assert sorted(line.split()[1] for line in lines) == [f"d{n}" for n in range(10)]
    labels.write_text("a\nb\n")
    assert "2 labels; expected 10" in refusal("run", DIGITS, SEVEN, "--labels", labels)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_files_of_every_form(echo, tmp_path, version, form):
    x = floats(2, 3, 4)
    with (tmp_path / "é x.NPY").open("wb") as file:
        np.lib.format.write_array(file, form(x), version)
    np.testing.assert_array_equal(
        echo("float[a, b, c]", f"x={tmp_path / 'é x.NPY'}"), x, strict=True
    )


def test_onnx_tensor_files(echo, tmp_path):
    x = np.array([[1, -2]], np.int32)
    for tensor in (numpy_helper.from_array(x), onnx.helper.make_tensor("", 6, x.shape, x.ravel())):
        onnx.save_tensor(tensor, tmp_path / "x.pb")
        np.testing.assert_array_equal(echo("int32[1, 2]", tmp_path / "x.pb"), x, strict=True)


@pytest.mark.parametrize(
    ("declared", "arguments", "expected"),
    [
        ("float[n, 2]", ["x=[[1, 2.5], [-3, 4]]"], [[1, 2.5], [-3, 4]]),
        ("float[n, 2]", ["-i", "[[1,2]]"], [[1, 2]]),
        ("float[n, 2]", ["1,2,3,4"], [[1, 2], [3, 4]]),
        ("float[2]", ["x=-1,2"], [-1, 2]),
        ("int64[batch, length]", ["--input", "x=9007199254740993,2"], [[9007199254740993, 2]]),
        ("bool", ["true"], True),
    ],
)
def test_inline_values(echo, declared, arguments, expected):
    assert echo(declared, *arguments).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "input 'x' is missing; expected int8[n, 2]"),
        (["y=1,2"], "no input 'y'; expected 'x'"),
        (["1,2,3"], "got 3 values; expected int8[n, 2]"),
        (["[[1,2],[3]]"], "even lengths"),
        (["1,300"], "300 is not int8"),
        (["missing.npy"], "'missing.npy' is neither a file nor values"),
        (["1,2", "3,4"], "no input left"),
        ([SEVEN], "a picture needs 3 or 4 axes"),
    ],
)
def test_wrong_inputs(tmp_path, arguments, words):
    model = save(tmp_path, parse("g (int8[n, 2] x) => (int8[n, 2] y) { y = Identity(x) }"))
    assert words in refusal("run", model, *arguments)


def test_damaged_inputs_are_named(tmp_path):
    np.save(tmp_path / "x.npy", floats(1, 1, 8, 8))
    for name, contents, words in [
        ("cut.npy", (tmp_path / "x.npy").read_bytes()[:-1], "255 bytes of data"),
        ("cut.png", SEVEN.read_bytes()[:90], "cannot be decoded"),
        ("notes.txt", b"hello", "expected a .npy, PNG or JPEG"),
    ]:
        (tmp_path / name).write_bytes(contents)
        assert words in refusal("run", DIGITS, tmp_path / name)


def smooth_picture(width, height):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def test_pictures_are_resized_and_normalised_as_pillow_does(echo, tmp_path):
    picture = smooth_picture(120, 80)
    picture.save(tmp_path / "x.png")
    mean, deviation = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.5])
    got = echo(
        "float[1, 3, 20, 24]", tmp_path / "x.png", "--mean", "0.4,0.5,0.6", "--std", "0.2,0.25,0.5"
    )
    expected = np.asarray(picture.resize((24, 20), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(
        (got[0].transpose(1, 2, 0) * deviation + mean) * 255, expected, atol=3
    )

    got = echo("uint8[n, h, w, 3]", tmp_path / "x.png", "--resize", "10", "--crop", "0.5", "--bgr")
    expected = np.asarray(picture.resize((10, 10), Image.Resampling.BILINEAR, box=(40, 20, 80, 60)))
    np.testing.assert_allclose(got[0, :, :, ::-1], expected, atol=1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "1", "I;16"])
def test_pictures_of_every_mode(echo, tmp_path, mode):
    picture = smooth_picture(9, 7).convert("L" if mode == "I;16" else mode)
    stored = (
        Image.fromarray(np.asarray(picture).astype(np.uint16) * 257) if mode == "I;16" else picture
    )
    stored.save(tmp_path / "x.png")
    np.testing.assert_array_equal(
        echo("uint8[h, w, 3]", tmp_path / "x.png"), picture.convert("RGB")
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(echo, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    smooth_picture(24, 16).save(tmp_path / "x.jpg", exif=exif, subsampling=0)
    with Image.open(tmp_path / "x.jpg") as stored:
        expected = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_allclose(echo("uint8[h, w, 3]", tmp_path / "x.jpg"), expected, atol=3)


def test_names_from_a_model_stay_text(tmp_path):
    model = parse("g (float[100] x) => (float[100] y, float[100] z) { y = Neg(x) \n z = Abs(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "../\x1b[2J"
    text = command(
        "run", save(tmp_path, model), ",".join(map(str, range(100))), "-o", tmp_path / "out"
    )
    assert "\x1b" not in text
    assert "min 0  max 99  mean 49.5" in text
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_____2J.npy", "z.npy"]


def test_compile_fixes_shapes_and_inspect_verifies(tmp_path):
    compiled = tmp_path / "digits.corten"
    command("compile", DIGITS, "--shape", "picture=1x1x8x8", "-o", compiled)
    text = command("inspect", compiled, "--verify")
    for part in (
        "picture: float32[1, 1, 8, 8]",
        "precompiled",
        "matmul + bias + relu",
        "arena",
        "peak live",
    ):
        assert part in text
    assert command("run", compiled, SEVEN) == command("run", DIGITS, SEVEN)

    damaged = bytearray(compiled.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    compiled.write_bytes(damaged)
    assert "weights fail their checksum" in refusal("inspect", compiled, "--verify")
    compiled.write_bytes(damaged[:-1])
    assert "truncated" in refusal("run", compiled, SEVEN)


def test_the_environment_caps_the_capability():
    usable = json.loads(command("info", "--json"))["capabilities"]
    for name in usable:
        environment = os.environ | {"CORTEN_CPU_CAPABILITY": name.upper()}
        assert json.loads(command("info", "--json", env=environment))["capability"] == name
    message = refusal("run", DIGITS, SEVEN, env=os.environ | {"CORTEN_CPU_CAPABILITY": "mmx"})
    assert "CORTEN_CPU_CAPABILITY" in message
    assert all(name in message for name in usable)


def test_info_reads_another_machine(tmp_path):
    archive = ROOT.parent / "shared" / "machines" / "32amd64-4s2n4c-cgroup2.tar.bz2"
    if not archive.exists():
        pytest.skip("needs the machine trees in ../shared/machines")
    with tarfile.open(archive) as file:
        file.extractall(tmp_path, filter="tar")
    root = tmp_path / "32amd64-4s2n4c-cgroup"
    facts = json.loads(command("info", "--json", "--sysroot", root))
    expected = {"sockets": 4, "physical_cores": 32, "online_cpus": 32, "numa_nodes": 8}
    expected |= {"allowed_cpus": 6, "allowed_cores": 6, "llc_bytes": 5240832, "threads": 6}
    assert {key: facts[key] for key in expected} == expected
    assert "4 x socket" in command("info", "--sysroot", root)


def test_the_command_needs_only_the_c_and_cpp_runtimes():
    prefix = command("config", "--prefix").strip()
    text = subprocess.check_output(["readelf", "-d", f"{prefix}/bin/corten"], text=True)
    needed = {line.split("[")[1].split(".")[0] for line in text.splitlines() if "NEEDED" in line}
    assert {name for name in needed if not name.startswith("ld")} <= {
        "libc",
        "libm",
        "libstdc++",
        "libcorten",
        "libgcc_s",
    }
    assert platform.machine() in command("info")


def test_the_manual_lists_the_operator_table():
    listed = (ROOT / "docs" / "operators.md").read_text().split("## Supported operators")[1]
    assert listed.split() == command("operators").split(), "run `make operator-list`"


def test_wrong_usage_exits_with_2():
    assert attempt("run", DIGITS, "--no-such-flag").returncode == 2
    assert attempt().returncode == 2
