"""Exports tiny models, and holds what TensorFlow and transformers compute with them to Diptych's own results.

Usage: python scripts/export_check/main.py --binary target/debug/diptych --tensorflow-python .venv-tensorflow/bin/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cli import Workspace
from models import make_models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    parser.add_argument("--tensorflow-python", required=True, help="a Python with scripts/requirements-tensorflow.txt")
    parser.add_argument("--model", help="the model to import and fine-tune, in place of a tiny one")
    parser.add_argument("--preprocessor", help="its preprocessor, if that comes apart")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not removed")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(options.binary.resolve(), (options.keep or Path(scratch)).resolve())
        make_models(workspace, options.model, options.preprocessor)
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        halves = {"in_transformers.py": sys.executable, "in_tensorflow.py": options.tensorflow_python}
        checks = [
            subprocess.Popen(
                [python, Path(__file__).with_name(script), workspace.binary, workspace.dir], env=environment
            )
            for script, python in halves.items()
        ]
        sys.exit(max(abs(check.wait()) for check in checks))


if __name__ == "__main__":
    main()
