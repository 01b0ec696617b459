"""Continues a text, with the cache as state: generate_text.py FOLDER TEXT

FOLDER is what Optimum exports for the task text-generation-with-past. It needs `tokenizers<1`.
"""

import sys

from tokenizers import Tokenizer

import corten

session = corten.InferenceSession(f"{sys.argv[1]}/model.onnx")
tokenizer = Tokenizer.from_file(f"{sys.argv[1]}/tokenizer.json")
caches = [port.name for port in session.get_inputs() if port.name.startswith("past_key_values")]
state = session.new_state({name: name.replace("past_key_values", "present") for name in caches})

tokens, known = tokenizer.encode(sys.argv[2]).ids, 0
for _ in range(20):
    feeds = {
        "input_ids": [tokens[known:]],
        "position_ids": [list(range(known, len(tokens)))],
        "attention_mask": [[1] * len(tokens)],
    }
    known = len(tokens)
    tokens.append(int(state.run(["logits"], feeds)[0][0, -1].argmax()))
print(tokenizer.decode(tokens))
