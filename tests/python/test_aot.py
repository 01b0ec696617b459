"""`corten aot` as a user meets it: from the command line to a linked program."""

import subprocess

import pytest

import models
from support import ROOT, command, parse, refusal, save

DIGITS = ROOT / "demo" / "digits.onnx"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def build(folder, compiler, *inputs):
    standard = "-std=c23" if compiler == "cc" else "-std=c++23"
    flags = command("config", "--aot-flags").split()
    line = [compiler, standard, *STRICT, "-I.", *inputs, *flags, "-o", "program"]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)


def output_of(folder, compiler, *inputs):
    result = build(folder, compiler, *inputs)
    assert result.returncode == 0, result.stderr
    return subprocess.check_output([folder / "program"], text=True)


def test_a_small_program_holds_only_what_it_uses(tmp_path):
    command(
        "aot", models.mlp(), "--class", "demo::Mlp", "--shape", "batch=1", "-o", tmp_path / "mlp"
    )
    (tmp_path / "main.cc").write_text(
        '#include "mlp.h"\nint main() { return demo::Mlp().Run() ? 0 : 1; }\n'
    )
    output_of(tmp_path, "g++", "main.cc", "mlp.o")
    symbols = subprocess.check_output(["nm", "-C", tmp_path / "program"], text=True)
    assert "corten_kernel_matmul" in symbols
    for absent in (
        "onnx",
        "corten::graph",
        "corten::compiler",
        "corten_kernel_conv",
        "corten_map_",
        "ThreadPool",
    ):
        assert absent not in symbols
    subprocess.run(["strip", tmp_path / "program"], check=True)
    assert (tmp_path / "program").stat().st_size <= models.mlp().stat().st_size + 400 * 1024


def test_any_names_give_a_header_that_compiles_as_c_and_cpp(tmp_path):
    names = ["a.b", "a/b", "a_b_data", "data", '*/ #error "$C$\n', "π", "0"]
    model = parse("g (float x) => (float y) { y = Sum(x) }")
    template = model.graph.input.pop()
    del model.graph.node[0].input[:]
    for name in names:
        template.name = name
        model.graph.input.append(template)
        model.graph.node[0].input.append(name)
    command(
        "aot", save(tmp_path, model), "--class", "Odd", "--fix", "0=100", "-o", tmp_path / "odd"
    )
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "odd.h"
        int main(void) {
          struct corten_aot* model = Odd_create();
          *Odd_arg_a_b_data(model) = 1;
          *Odd_arg_a_b_1_data(model) = 2;
          *(float*)corten_aot_arg_data(model, corten_aot_lookup_arg_index(model, "π")) = 4;
          if (corten_aot_arg_data(model, 6)) return 1;
          if (Odd_run(model)) printf("%g", *Odd_result_y_data(model));
          Odd_destroy(model);
          return 0;
        }""")
    assert output_of(tmp_path, "cc", "main.c", "odd.o") == "107"
    assert output_of(tmp_path, "g++", "-xc++", "main.c", "-xnone", "odd.o") == "107"


def test_two_models_link_into_one_shared_library(tmp_path):
    for name, model in (("A", DIGITS), ("B", models.mlp())):
        command("aot", model, "--class", name, "--max-shape", "batch=2", "-o", tmp_path / name)
    (tmp_path / "both.cc").write_text(
        '#include "A.h"\n#include "B.h"\nint both() { return A().Run() + B().Run(); }\n'
    )
    assert build(tmp_path, "g++", "-shared", "-fPIC", "both.cc", "A.o", "B.o").returncode == 0
    (tmp_path / "program").rename(tmp_path / "both.so")
    (tmp_path / "main.cc").write_text(
        '#include <cstdio>\nint both();\nint main() { std::printf("%d", both()); }\n'
    )
    assert output_of(tmp_path, "g++", "main.cc", tmp_path / "both.so") == "2"


def test_an_object_of_another_release_does_not_link(tmp_path):
    command(
        "aot", DIGITS, "--class", "demo::Digits", "--shape", "batch=1", "-o", tmp_path / "digits"
    )
    example = ROOT / "examples" / "ahead_of_time.cc"
    assert output_of(tmp_path, "g++", example, "digits.o") == "digit 1\n"
    contents = (tmp_path / "digits.o").read_bytes()
    (tmp_path / "digits.o").write_bytes(contents.replace(b"corten_runtime_0", b"corten_runtime_X"))
    assert "corten_runtime_X" in build(tmp_path, "g++", example, "digits.o").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["--class", "A"],
            "dynamic shape [batch, 1, 8, 8]; fix it with --shape or limit it with --max-shape",
        ),
        (["--class", "A; int x", "--shape", "batch=1"], "expected identifiers"),
        (["--class", "demo::class", "--shape", "batch=1"], "expected identifiers"),
        (["--class", "A", "--shape", "batch=1", "--target", "riscv"], "unknown target 'riscv'"),
    ],
)
def test_refusals_write_nothing(tmp_path, arguments, words):
    assert words in refusal("aot", DIGITS, *arguments, "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())
