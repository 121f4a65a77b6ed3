"""Calls `diptych serve` with other people's clients, and holds their results to the command line's own.

It needs scripts/requirements-serve.txt, and reaches nothing but the servers that it starts on the loopback interface.

Usage: python scripts/serve_check/main.py --binary target/debug/diptych
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from documents import make_index
from expect import Report
from loopback import confine
from product import Workspace, make_models
from server import Server, serve
from texts import KEY, SENT

GROUPS = ["hugging_face", "openai", "cohere", "posts", "plain_http", "index", "prometheus", "schemathesis"]


def log_is_private(server: Server) -> None:
    log = server.log()
    assert "POST" in log, "no request was logged"
    # A log might escape what it quotes.
    leaked = [text for text in SENT if text in log or ascii(text)[1:-1] in log]
    assert not leaked, f"the log holds {leaked}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the clients to use")
    parser.add_argument("--examples", type=int, default=10, help="schemathesis's random requests for each route")
    parser.add_argument("--seed", type=int, default=0, help="schemathesis's seed")
    options = parser.parse_args()
    confine()

    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(options.binary.resolve(), Path(scratch))
        flags = [f"--model={name}={workspace.dir / name}" for name in make_models(workspace)]
        index = make_index(workspace.binary, workspace.dir / "collection", "--embedder", workspace.dir / "embedder")
        flags += [f"--index={index}", f"--reranker={workspace.dir / 'reranker'}"]
        with serve(workspace.binary, *flags, key=KEY) as server:
            for group in options.only:
                settings = {"examples": options.examples, "seed": options.seed} if group == "schemathesis" else {}
                for check in importlib.import_module(f"with_{group}").CHECKS:
                    with report.check(f"{group}.{check.__name__}"):
                        check(server, workspace, **settings)
            with report.check("the log holds no key and no text"):
                log_is_private(server)
    report.finish()


if __name__ == "__main__":
    main()
