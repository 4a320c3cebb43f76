"""A pretrained text encoder, and fortunes to fine-tune it on.

The encoder is the first three layers of all-MiniLM-L6-v2 (Wang et al., 2020; Reimers and
Gurevych, 2019), 17 million parameters. It is downloaded from huggingface.co on first use.
"""

import functools
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments import models
from experiments.datasets import Arrays

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = ("computers", "definitions", "men-women", "politics", "science", "songs-poems")
_LAYERS, _HEADS, _WIDTH, _TOKENS, _RANK = 3, 12, 384, 24, 8
Weights = dict[str, Any]


@functools.cache
def encoder() -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    used = ("embeddings.", *(f"encoder.layer.{number}." for number in range(_LAYERS)))
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {k: v for k, v in stored.items() if k.startswith(used) and v.dtype == np.float32}


@functools.cache
def fortunes() -> tuple[Arrays, Arrays]:
    """The tokens and topic of each fortune in six of Debian's files: 4,000 and 800 held out."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    folder = Path(os.environ.get("FORTUNES", "/usr/share/games/fortunes"))
    if not folder.is_dir():
        raise FileNotFoundError(
            f"the fortunes are not in {folder}: run apt-get install fortunes, or set FORTUNES"
        )
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    rows = []
    for label, topic in enumerate(TOPICS):
        for text in (folder / topic).read_text(encoding="utf-8").split("\n%\n"):
            rows.append([label, *(tokenizer.encode(text).ids + [0] * _TOKENS)[:_TOKENS]])
    table = np.random.default_rng(0).permutation(np.array(rows, np.int32))
    return (table[:4000, 1:], table[:4000, 0]), (table[-800:, 1:], table[-800:, 0])


def _linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    y = x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
    if f"{name}.down" in weights:
        y += 2 * x @ weights[f"{name}.down"] @ weights[f"{name}.up"]
    return y


def _normalized(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
    return jax.nn.standardize(x, epsilon=1e-12) * scale + shift


def classify(weights: Weights, tokens: jax.Array) -> jax.Array:
    """BERT's forward pass, pooled over the tokens, and a linear head."""
    is_text = tokens > 0
    x = weights["embeddings.word_embeddings.weight"][tokens]
    x += weights["embeddings.position_embeddings.weight"][:_TOKENS]
    x = _normalized(
        weights, "embeddings", x + weights["embeddings.token_type_embeddings.weight"][0]
    )
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        query, key, value = (
            _linear(weights, f"{layer}.attention.self.{part}", x).reshape(*tokens.shape, _HEADS, -1)
            for part in ("query", "key", "value")
        )
        seen = jax.nn.dot_product_attention(query, key, value, mask=is_text[:, None, None])
        x += _linear(weights, f"{layer}.attention.output.dense", seen.reshape(x.shape))
        x = _normalized(weights, f"{layer}.attention.output", x)
        hidden = jax.nn.gelu(_linear(weights, f"{layer}.intermediate.dense", x), approximate=False)
        x += _linear(weights, f"{layer}.output.dense", hidden)
        x = _normalized(weights, f"{layer}.output", x)
    return _linear(weights, "head", x.mean(axis=1, where=is_text[..., None]))


def start(key: jax.Array, lora: bool) -> tuple[Weights, Weights]:
    """The weights to train and those to hold fixed. LoRA adapts the queries and values."""
    trained = {
        "head.weight": 0.02 * jax.random.normal(key, (len(TOPICS), _WIDTH)),
        "head.bias": jnp.zeros(len(TOPICS)),
    }
    pretrained = jax.tree.map(jnp.asarray, encoder())
    if not lora:
        return trained | pretrained, {}
    adapted = [
        k.removesuffix(".bias") for k in pretrained if k.endswith(("query.bias", "value.bias"))
    ]
    for number, name in enumerate(adapted):
        down = jax.random.normal(jax.random.fold_in(key, number), (_WIDTH, _RANK)) / _WIDTH**0.5
        trained |= {f"{name}.down": down, f"{name}.up": jnp.zeros((_RANK, _WIDTH))}
    return trained, pretrained


def loss(trained: Weights, fixed: Weights, batch: Any) -> jax.Array:
    return models.cross_entropy(classify(trained | fixed, batch[0]), batch[1])
