"""Installs Corten in each way into a clean folder, and builds programs against it.

Those marked `package` build the whole project again; `make package-test` runs them.
"""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, command

PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(consumer C CXX)
{get_corten}
add_executable(classify examples/classify.cc)
target_link_libraries(classify corten::corten)
add_executable(in_c examples/classify.c)
target_link_libraries(in_c corten::shared)
add_executable(ahead examples/ahead_of_time.cc)
corten_add_aot(ahead MODEL demo/digits.onnx CLASS demo::Digits OPTIONS --shape batch=1)
"""


@pytest.fixture
def shell(tmp_path):
    """Runs a line in a folder outside the checkout, with copies of the demo and the examples."""
    for name in ("demo", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return lambda line, *arguments: subprocess.check_output(
        ["sh", "-ec", line, "sh", *arguments], cwd=tmp_path, env=clean, text=True
    )


def check_with_cmake(shell, get_corten, prefix=""):
    shell('printf %s "$1" > CMakeLists.txt', PROJECT.format(get_corten=get_corten))
    shell(
        'cmake -GNinja -S. -Bbuild -DCMAKE_PREFIX_PATH="$1" -DCORTEN_DEPS_DIR="$2";'
        " cmake --build build",
        prefix,
        ROOT / "build/deps",
    )
    assert shell("build/classify; build/in_c; build/ahead") == "digit 1\n" * 3


def check_installation(shell, corten):
    prefix = shell(f"{corten} config --prefix").strip()
    assert str(ROOT) not in prefix + shell('readelf -d "$1/bin/corten"', prefix)
    shell(f"{corten} aot demo/digits.onnx --class=demo::Digits --shape=batch=1 -o digits")
    flags = '$(PKG_CONFIG_PATH="$1/lib/pkgconfig" pkg-config --cflags --libs corten)'
    c99 = 'cc -std=c99 -Wall -Wpedantic -Werror -fsyntax-only -I"$1/include" -xc -'
    shell(f"echo '#include <corten.h>' | {c99}", prefix)
    for line in (  # C++20 is the oldest standard that the other headers suit
        f"g++ -std=c++20 -I. examples/ahead_of_time.cc digits.o $({corten} config --aot-flags)",
        f"cc -std=c23 -Wall -Wpedantic -Werror examples/classify.c {flags}",
        f"g++ -std=c++20 examples/classify.cc {flags}",
    ):
        assert shell(f"{line}; ./a.out", prefix) == "digit 1\n"
    check_with_cmake(shell, "find_package(corten REQUIRED)", prefix)


def check_pip(shell, requirement):
    shell('"$1" -m venv venv; venv/bin/pip install "$2"', sys.executable, requirement)
    script = "import corten; print(corten.bench('demo/digits.onnx', iterations=3)['calls'])"
    assert shell('venv/bin/python -c "$1"', script) == "3\n"
    check_installation(shell, "venv/bin/corten")


def test_cmake_install(shell):
    shell('cmake --install "$1" --prefix prefix', command("config", "--prefix").strip())
    check_installation(shell, "prefix/bin/corten")


def test_the_shared_library_exports_only_the_public_api(shell):
    library = command("config", "--prefix").strip() + "/lib/libcorten.so"
    names = [
        line.split(maxsplit=2)[2]
        for line in shell('nm -DC --defined-only "$1"', library).splitlines()
    ]
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    assert "corten_run" in names
    for name in names:
        words = (
            name.split("(")[0].split("[")[0].split("<")[0].split()[-1].replace("~", "").split("::")
        )
        assert words[0].startswith("corten"), name
        assert all(word in headers for word in words if word != "operator="), name


@pytest.mark.package
def test_the_wheel(shell, tmp_path):
    portable = "-Ccmake.define.CORTEN_PORTABLE=ON"
    shell('"$1" -m build --wheel --outdir plain "$2" "$3"', sys.executable, portable, ROOT)
    shell(
        'PATH="$(dirname "$1"):$PATH" "$1" -m auditwheel repair --wheel-dir dist plain/*.whl',
        sys.executable,
    )
    (wheel,) = (tmp_path / "dist").iterdir()
    assert "manylinux" in wheel.name
    assert wheel.stat().st_size < 5e6
    check_pip(shell, wheel)


@pytest.mark.package
def test_the_sdist(shell, tmp_path):
    shell('"$1" -m build --sdist --outdir dist "$2"', sys.executable, ROOT)
    check_pip(shell, *(tmp_path / "dist").iterdir())


@pytest.mark.package
def test_a_git_url(shell):
    check_pip(shell, f"git+{ROOT.as_uri()}")


@pytest.mark.package
def test_fetch_content_which_adds_a_subdirectory(shell):
    revision = shell('git -C "$1" rev-parse HEAD', ROOT).strip()
    declaration = f'FetchContent_Declare(corten GIT_REPOSITORY "{ROOT}" GIT_TAG {revision})'
    check_with_cmake(
        shell, f"include(FetchContent)\n{declaration}\nFetchContent_MakeAvailable(corten)"
    )
