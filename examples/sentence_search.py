"""Prints the sentence that is nearest to a query: sentence_search.py QUERY SENTENCE...

It needs the packages `huggingface_hub` and `tokenizers<1`.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import corten

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
session = corten.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()

rows = tokenizer.encode_batch(sys.argv[1:])
mask = np.array([row.attention_mask for row in rows])
feeds = {"input_ids": [row.ids for row in rows], "attention_mask": mask, "token_type_ids": 0 * mask}
vectors = (session.run(None, feeds)[0] * mask[..., None]).sum(1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
print(sys.argv[2 + int(np.argmax(vectors[1:] @ vectors[0]))])
