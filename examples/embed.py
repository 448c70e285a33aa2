"""Embed sentences with all-MiniLM-L6-v2, and show how near each is to the first.

    python examples/embed.py "A dog runs in a field." "A puppy plays outside." "Prices rose."

Needs huggingface_hub and tokenizers.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tazza

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LONGEST = 256  # tokens, as in sentence-transformers


def tokenise(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST)
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([e.ids for e in encodings], np.int64),
        "attention_mask": np.array([e.attention_mask for e in encodings], np.int64),
        "token_type_ids": np.array([e.type_ids for e in encodings], np.int64),
    }


def embed(session: tazza.InferenceSession, sentences: list[str]) -> NDArray[np.float64]:
    """For each sentence, the mean of its tokens' vectors, scaled to a length of one."""
    feeds = tokenise(sentences)
    (tokens,) = session.run(["last_hidden_state"], feeds)
    sums = (tokens * feeds["attention_mask"][:, :, None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sentences", nargs="+", metavar="SENTENCE")
    sentences = parser.parse_args().sentences
    session = tazza.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    vectors = embed(session, sentences)
    for similarity, sentence in zip(vectors @ vectors[0], sentences, strict=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
