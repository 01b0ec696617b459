"""Real models on real inputs, against ONNX Runtime. `make zoo` gets them and runs these."""

import re

import numpy as np
import onnx
import pytest

import corten
import engines
import models
import quantized
import zoo
from conftest import AheadOfTime
from support import assert_close, parse, peer, steps_of

pytestmark = pytest.mark.zoo


def compare(path, all_feeds):
    """Within 1e-4 or, where a model magnifies rounding, about as near as the two peers are."""
    ours, theirs = corten.InferenceSession(path), peer(path)
    for feeds in all_feeds:
        got, expected = ours.run(None, feeds), theirs.run(None, feeds)
        assert [(a.shape, a.dtype) for a in got] == [(a.shape, a.dtype) for a in expected]
        if not (error := engines.relative_error(got, expected)) < 1e-4:
            other = engines.open_openvino(path, 1)(feeds)
            assert error < 3 * engines.relative_error(other, expected)


@pytest.mark.parametrize("file", ["script", "dynamo", "optimized"])
@pytest.mark.parametrize("name", ["bert", "distilbert", "reranker"])
def test_encoders(name, file):
    prose = zoo.sentences()
    batches = [prose[:1], prose[1:6], [(prose[7], " ".join(prose[8:16]))], ["Yes"]]
    compare(zoo.exported(name, file), (zoo.text_feeds(name, texts) for texts in batches))
    assert steps_of(zoo.exported(name, file)).count("attention") == (12 if name == "bert" else 6)


def test_minilm_in_float16():
    feeds = zoo.text_feeds("minilm", zoo.sentences()[:5])
    (exact,) = peer(models.minilm()).run(None, feeds)
    ours, theirs = (
        s(zoo.minilm_float16()).run(None, feeds)[0] for s in (corten.InferenceSession, peer)
    )
    assert np.abs(ours - exact).max() < 1.5 * np.abs(theirs - exact).max()


@pytest.mark.parametrize("file", ["script", "dynamo"])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mobilenet_v2", [(1, 224, 224), (3, 97, 161)]),
        ("mobilenet_v3", [(1, 224, 224), (3, 97, 161)]),
        ("vit", [(1, 224, 224), (2, 224, 224)]),
        ("detr", [(1, 320, 480), (2, 197, 161)]),
        ("unet", [(1, 256, 256), (2, 64, 176)]),
        ("yolo", [(1, 416, 416), (1, 224, 320)]),
    ],
)
def test_vision(name, shapes, file):
    compare(zoo.exported(name, file), (zoo.photograph_feeds(*shape) for shape in shapes))


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("way", ["onnx", "aot"])
def test_silero_over_ten_thousand_chunks(tmp_path, rate, way):
    sound = np.concatenate(
        [zoo.speech(rate), 0.01 * np.random.default_rng(0).standard_normal(rate, "f")]
    )
    ours = corten.InferenceSession(zoo.silero())
    if way == "aot":
        ours = AheadOfTime(zoo.silero(), tmp_path, zoo.silero_feeds(sound, rate, 0))
    sessions, states, heard = (ours, peer(zoo.silero())), [{}, {}], []
    for chunk in range(10_000):
        feeds = zoo.silero_feeds(sound, rate, chunk)
        results = [
            session.run(None, feeds | state)
            for session, state in zip(sessions, states, strict=True)
        ]
        states = [{"state": result[1]} for result in results]
        heard.append([result[0].item() for result in results])
    np.testing.assert_allclose(*np.transpose(heard), rtol=0, atol=1e-4)
    assert np.min(heard) < 0.1 < 0.9 < np.max(heard)


def transcript(sound):
    encoder, decoder = (
        corten.InferenceSession(zoo.exported("whisper", name))
        for name in ("encoder_model", "decoder_model_merged")
    )
    tokens, pairs, words = zoo.whisper_start(), zoo.cache_pairs(decoder), zoo.tokenizer("whisper")
    feeds = zoo.empty_cache(decoder) | {"input_ids": [tokens[:]], "use_cache_branch": [False]}
    feeds["encoder_hidden_states"] = encoder.run(None, zoo.whisper_feeds(sound))[0]
    while tokens[-1] != words.token_to_id("<|endoftext|>") and len(tokens) < 60:
        logits, *present = decoder.run(["logits", *pairs.values()], feeds)
        tokens.append(int(logits[0, -1].argmax()))
        feeds |= {
            n: a
            for n, a in zip(pairs, present, strict=True)
            if ".decoder." in n or len(tokens) == 5
        }
        feeds |= {"input_ids": [tokens[-1:]], "use_cache_branch": [True]}
    return words.decode(tokens)


@pytest.mark.parametrize("text", [zoo.SPOKEN, "Hello."], ids=["sentence", "word"])
def test_piper(text):
    compare(zoo.piper(), [zoo.piper_feeds(text)])


@pytest.mark.parametrize("name", ["piper", "detr"])
def test_models_that_magnify_rounding_are_typically_as_near_as_the_other_peer(name):
    if name == "piper":
        path, texts = zoo.piper(), [zoo.SPOKEN, *zoo.sentences()[:7]]
        all_feeds = [zoo.piper_feeds(text[:70]) for text in texts]
    else:
        path = zoo.exported("detr")
        all_feeds = [zoo.photograph_feeds(1, 256, 320, first) for first in range(8)]
    ours, theirs, differences = corten.InferenceSession(path), peer(path), []
    for feeds in all_feeds:
        results = ours.run(None, feeds), engines.open_openvino(path, 1)(feeds)
        expected = theirs.run(None, feeds)
        differences.append([engines.relative_error(result, expected) for result in results])
    own, other = np.exp(np.log(differences).mean(0))
    assert own < 2 * other


def test_whisper_hears_what_piper_says():
    piper = onnx.load(zoo.piper())
    for seed, node in enumerate(node for node in piper.graph.node if "Random" in node.op_type):
        node.attribute.append(onnx.helper.make_attribute("seed", float(seed)))
    session = corten.InferenceSession(piper.SerializeToString())
    (voice,) = session.run(None, zoo.piper_feeds(zoo.SPOKEN, 0.3))
    heard, said = (
        re.findall("[a-z]+", text.lower())
        for text in (transcript(zoo.resampled(voice, 16000)), zoo.SPOKEN)
    )
    assert heard == said
    compare(
        zoo.exported("whisper", "decoder_model_merged"),
        map(zoo.whisper_decoder_feeds, (True, False)),
    )


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_generators_choose_the_same_tokens(name):
    path = zoo.exported(name, "model")
    reference = peer(path)
    pairs, past = zoo.cache_pairs(reference), zoo.empty_cache(reference)
    state = corten.InferenceSession(path).new_state(pairs)
    tokens, known = zoo.tokenizer(name).encode(zoo.sentences()[0]).ids, 0
    for _ in range(40):
        feeds = zoo.step_feeds(tokens, known)
        expected, *present = reference.run(["logits", *pairs.values()], feeds | past)
        (logits,) = state.run(None, feeds)
        # What is added to all of a position's scores does not count.
        assert_close(*([y - y.mean(-1, keepdims=True)] for y in (logits, expected)))
        assert logits[0, -1].argmax() == expected[0, -1].argmax()
        past, known = dict(zip(pairs, present, strict=True)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))


def norm_of_error(got, exact):
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def assert_as_good_as_the_peer(path, source, feeds):
    exact, theirs = (peer(file).run(None, feeds)[0] for file in (source, path))
    assert norm_of_error(
        corten.InferenceSession(path).run(None, feeds)[0], exact
    ) < 1.2 * norm_of_error(theirs, exact)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantized_classifiers(form):
    feeds = zoo.photograph_feeds(8, 224, 224, first=20)
    assert_as_good_as_the_peer(quantized.resnet50(form), models.resnet(50), feeds)
    assert_as_good_as_the_peer(quantized.mobilenet(form), zoo.exported("mobilenet_v2"), feeds)


@pytest.mark.parametrize("form", quantized.DECODER_FORMS)
def test_quantized_decoders(form):
    assert_as_good_as_the_peer(
        quantized.decoder(form),
        zoo.exported("llama", "model"),
        zoo.generator_feeds("llama", 20, 30),
    )


def test_a_model_over_two_gigabytes(tmp_path):
    rows, cols = 600_000, 1024
    table = np.memmap(tmp_path / "table.bin", "f", "w+", shape=(rows, cols))
    table[[0, -1]] = np.arange(2 * cols).reshape(2, cols)
    table.flush()
    model = parse(f"g (int64[n] i) => (float[n, {cols}] y) {{ y = Gather(table, i) }}")
    model.graph.initializer.add(
        name="table", data_type=1, dims=[rows, cols], data_location=1
    ).external_data.add(key="location", value="table.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    corten.compile(tmp_path / "m.onnx", tmp_path / "m.corten")
    for name in ("m.onnx", "m.corten"):
        np.testing.assert_array_equal(
            corten.InferenceSession(tmp_path / name).run(None, {"i": [rows - 1, 0]})[0],
            table[[-1, 0]],
        )
    for file in tmp_path.iterdir():
        file.unlink()
