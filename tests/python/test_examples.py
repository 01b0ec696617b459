"""The examples and the README's code. Those marked `zoo` need `make zoo`."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import models
import zoo
from support import ROOT, download, peer

EXAMPLES = ROOT / "examples"


def output_of(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)


def shell(script, folder, **options):
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, check=True, stdout=subprocess.PIPE, **options
    ).stdout.decode()


def test_every_block_of_the_readme(tmp_path):
    shutil.copytree(ROOT / "demo", tmp_path / "demo")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python", "cpp"}
    for language, code in blocks:
        if language == "cpp":
            (tmp_path / "main.cc").write_text(code)
            assert (
                shell("g++ -std=c++23 main.cc $(corten config --flags) && ./a.out", tmp_path)
                == "digit 1\n"
            )
        elif language == "python":
            subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
        elif code.startswith("make"):  # they run these tests, and test_install.py runs pip
            shell(
                "make --dry-run " + " ".join(re.findall(r"^make ([\w-]+)", code, re.MULTILINE)),
                ROOT,
            )
        else:
            assert "seven" in shell(code, tmp_path)


def test_sentence_search():
    download(models.minilm)
    sentences = ["The bank raised its rates.", "A puppy is chasing a ball.", "It may rain today."]
    assert output_of("sentence_search.py", "dog playing", *sentences) == sentences[1] + "\n"


@pytest.mark.zoo
def test_classify_picture():
    from sklearn.datasets import load_sample_images

    flower = load_sample_images().filenames[1]
    (scores,) = peer(models.resnet(50)).run(None, zoo.photograph_feeds(1, 224, 224, first=1))
    assert (
        int(output_of("classify_picture.py", models.resnet(50), flower).split()[1])
        in scores[0].argsort()[-3:]
    )


@pytest.mark.zoo
def test_generate_text():
    assert "Paris" in output_of(
        "generate_text.py", zoo.exported("llama", "model").parent, "The capital of France is"
    )


@pytest.mark.zoo
def test_detect_voice(tmp_path):
    shutil.copy(zoo.silero(), tmp_path)
    source = (EXAMPLES / "detect_voice.cpp").read_text()
    (tmp_path / "detect_voice.cpp").write_text(source)
    shell("\n".join(re.findall(r"^//   (.*)", source, re.MULTILINE)), tmp_path)
    silence, speech = np.zeros(16000, "f"), zoo.speech(16000)
    words = shell(
        "./a.out", tmp_path, input=np.concatenate([silence, speech, silence]).tobytes()
    ).split()
    assert (words[1], words[-1]) == ("speech", "silence")
    assert [float(words[0]), float(words[-2])] == pytest.approx(
        [1, 1 + len(speech) / 16000], abs=0.3
    )
