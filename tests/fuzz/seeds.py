"""Writes each fuzz target's first inputs: seeds.py FOLDER

The models are those of the project's own tests, and small ones drawn from the operators' schemas.
"""

import contextlib
import hashlib
import io
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import corten

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "tests" / "python"), str(ROOT / "bench")]
FOLDER = Path(sys.argv[1])
MACHINE = (
    "processor : 0\ncore id : 0\nprocessor : 1\nCPU part : 0xd03|Cpus_allowed_list: 0-1|0::/a|"
    "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0|1 1 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw|"
    "150000 100000|0-1|50000|100000|0-1|0|00000002|0|0|1024|2|Unified|512K|0-1|1|0|400|1|Data|32K|1"
)


def keep(target, contents):
    (FOLDER / target).mkdir(parents=True, exist_ok=True)
    path = FOLDER / target / hashlib.sha1(contents).hexdigest()
    path.write_bytes(contents)
    return path


def keep_model(contents):
    if len(contents) > 12_000 or contents.startswith(b"\x89"):
        return
    keep("onnx_file", contents)
    path = keep("load_and_run", contents)
    with contextlib.suppress(corten.Error):
        corten.compile(path, FOLDER / "compiled")
        if (FOLDER / "compiled").stat().st_size < 30_000:
            keep("compiled_file", (FOLDER / "compiled").read_bytes())


def keep_models_of_tests():
    opener = corten.InferenceSession.__init__

    def keep_and_open(session, model, *arguments, **options):
        opener(session, model, *arguments, **options)
        keep_model(model if isinstance(model, bytes) else Path(model).read_bytes())

    corten.InferenceSession.__init__ = keep_and_open
    names = (
        "accuracy",
        "control_flow",
        "operators",
        "quantized",
        "random_operators",
        "schemas",
        "states",
    )
    pytest.main(
        [
            "-q",
            "-k",
            "not aot and not compiled",
            *(str(ROOT / f"tests/python/test_{name}.py") for name in names),
        ]
    )


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


keep_models_of_tests()
keep("machine_tree", MACHINE.encode())
grid = np.arange(24).reshape(2, 3, 4)
for array in (grid.astype(">f4"), grid.T, np.array(True), grid[:0].astype("f2")):
    keep(
        "onnx_file",
        onnx.numpy_helper.from_array(array.astype(array.dtype.name)).SerializeToString(),
    )
    for version in (1, 2, 3):
        keep(
            "npy_file",
            written(lambda f, a=array, v=version: np.lib.format.write_array(f, a, (v, 0))),
        )
seven, turned = Image.open(ROOT / "demo" / "seven.png").resize((17, 9)), Image.Exif()
turned[274] = 6
for mode in ("1", "L", "P", "LA", "RGB", "RGBA", "I;16"):
    keep("picture_file", written(lambda f, m=mode: seven.convert("L").convert(m).save(f, "PNG")))
for mode, progressive in (("L", False), ("RGB", False), ("RGB", True), ("CMYK", False)):
    keep(
        "picture_file",
        written(
            lambda f, m=mode, p=progressive: seven.convert(m).save(
                f, "JPEG", progressive=p, exif=turned
            )
        ),
    )
