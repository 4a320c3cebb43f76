"""`python -m experiments finetune`."""

import argparse
import time
from typing import Any

import jax
import numpy as np
import optax
from tqdm.auto import tqdm

import adasgd_jax as ag
from experiments import reporting
from experiments.finetune import encoder
from experiments.reporting import Row

BATCH = 16
ADAMW_RATES = {"full": (1e-4, 3e-4, 1e-3), "LoRA": (1e-3, 3e-3, 1e-2)}


def fine_tune(tx: Any, lora: bool, steps: int, seed: int = 0) -> Row:
    (tokens, topics), held_out = encoder.fortunes()
    params, fixed = encoder.start(jax.random.key(seed), lora)
    state, generator = tx.init(params), np.random.default_rng(seed)
    batches = [(tokens[i], topics[i]) for i in generator.integers(len(topics), size=(steps, BATCH))]
    step = jax.jit(ag.make_step(encoder.loss, tx), donate_argnums=(0, 1))
    compiled = step.lower(params, state, fixed, batches[0]).compile()
    began = time.perf_counter()
    for batch in batches:
        params, state, _ = compiled(params, state, fixed, batch)
    jax.block_until_ready(params)
    seconds = time.perf_counter() - began
    loss = jax.jit(encoder.loss)(ag.eval_params(state, params), fixed, held_out)
    return {"held-out loss": float(loss), "ms a step": 1e3 * seconds / steps}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments finetune")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    runs = []
    for mode, rates in ADAMW_RATES.items():
        runs.append((mode, "adasgd", ag.adasgd(weight_decay=0.01)))
        for rate in rates:
            schedule = optax.warmup_cosine_decay_schedule(
                0, rate, options.steps // 10, options.steps
            )
            runs.append((mode, f"AdamW, {rate:g}", optax.adamw(schedule, weight_decay=0.01)))
    rows = [
        {"mode": mode, "optimizer": name}
        | fine_tune(tx, mode == "LoRA", options.steps, options.seed)
        for mode, name, tx in tqdm(runs, disable=None)
    ]
    print(reporting.environment(), reporting.section("Fine-tuning", rows), sep="\n\n")
    return 0
