"""Holds fine-tuning on tiny models to PyTorch, sentence-transformers, PEFT and scikit-learn.

Usage: python scripts/training_check/main.py --binary target/debug/diptych [--engines native] [--only LoRA]
"""

import argparse
import logging
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import exchange
import torch
import transformers
from workspace import Workspace

import losses


def run(name: str, check: Callable[[Workspace], None], workspace: Workspace) -> bool:
    workspace.largest_gap = 0
    try:
        check(workspace)
    except AssertionError:
        print(f"FAILED: {name}\n{traceback.format_exc(-2)}", flush=True)
        return False
    print(f"ok: {name}, largest difference {workspace.largest_gap:.1e}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    parser.add_argument("--engines", nargs="+", choices=losses.WAYS, default=losses.WAYS, help="where losses are taken")
    parser.add_argument("--only", default="", help="a part of the names of the checks to run")
    options = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    transformers.logging.disable_progress_bar()
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(options.binary.resolve(), Path(folder))
        ways = [way for engine in options.engines for way in losses.WAYS[engine]]
        cases = [*losses.embedding_cases(workspace), *losses.head_cases(workspace)]
        checks: dict[str, Callable[[Workspace], None]] = {
            it.name: partial(losses.check, case=it, ways=ways) for it in cases
        }
        checks |= {check.__name__.replace("_", " "): check for check in exchange.CHECKS}
        passed = [run(name, check, workspace) for name, check in checks.items() if options.only in name]
    sys.exit(0 if passed and all(passed) else 1)


if __name__ == "__main__":
    main()
