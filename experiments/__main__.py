"""`python -m experiments COMMAND`."""

import argparse
import importlib
import sys

COMMANDS = {
    "examples": "train four models on real data, beside Adam",
    "figures": "draw the sources' figures and check their claims",
    "finetune": "fine-tune a pretrained text encoder, beside AdamW",
    "networks": "race adasgd() against tuned AdamW, Muon and SOAP",
    "optimizers": "compare adasgd() with the optimizers of optax",
    "robustness": "compare adasgd() with Adam on problems that are drawn at random",
    "speed": "time sweeps and training steps beside their peers",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments")
    parser.add_argument(
        "command", choices=COMMANDS, help="; ".join(f"{k}: {v}" for k, v in COMMANDS.items())
    )
    command = parser.parse_args(sys.argv[1:2]).command
    # Imported late, since each command has dependencies of its own.
    return int(importlib.import_module(f"experiments.{command}.command").main(sys.argv[2:]))


if __name__ == "__main__":
    sys.exit(main())
