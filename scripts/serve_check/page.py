"""Uses the page at /ui in headless Chromium, and compares what it shows with the API's own replies.

    python scripts/serve_check/page.py --binary target/debug/diptych [--screenshots DIR] [--pretrained]

It needs `chromium` and `curl` on PATH, and the packages in scripts/requirements-serve.txt.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import page_behaviour as behaviour
import page_jobs as jobs
import page_search as search
from documents import make_index
from page_tab import Tab, open_tab
from playwright.sync_api import Browser, expect, sync_playwright
from server import serve

Check = Callable[[Tab], None]

ROOT = Path(__file__).resolve().parents[2]

PRETRAINED = [
    "distilbert/distilbert-base-cased-distilled-squad",
    "dslim/bert-base-NER",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
]

ON_ANY_MODELS: list[Check] = [jobs.examples, behaviour.schemes, behaviour.narrow_screen]
ON_TINY_MODELS: list[Check] = [
    jobs.answers,
    jobs.no_answer,
    jobs.entities,
    jobs.labels,
    jobs.score,
    jobs.zero_shot,
    jobs.ranking,
    jobs.masks,
    jobs.similarity,
    jobs.embedding,
    jobs.tokens,
    jobs.curl_command,
    behaviour.keyboard_alone,
    behaviour.entity_colours,
    behaviour.right_to_left,
    behaviour.names_stay_text,
    behaviour.text_survives,
    behaviour.late_replies,
    behaviour.truncation,
    behaviour.errors,
    behaviour.under_a_prefix,
    behaviour.trailing_slash,
]

# Without these, Chromium calls its maker's servers as it starts.
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]


def tiny_models(binary: Path, folder: Path) -> list[str]:
    """Models that between them offer every job. The two kinds that the repository lacks are made in the folder."""

    def diptych(*arguments: object) -> None:
        subprocess.run([str(word) for word in [binary, *arguments, "--quiet"]], stdout=subprocess.DEVNULL, check=True)

    # A classifier of entailment, for zero-shot, with markup as one label.
    pairs = folder / "pairs.jsonl"
    labels = ["entailment", "contradiction", jobs.MARKUP]
    records = [{"text_a": "snow fell", "text_b": f"it is {label}", "label": label} for label in labels]
    pairs.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    nli = folder / "nli"
    diptych("train", "classify", "--model", ROOT / "artifacts/v1", "--train", pairs, "--max-steps", 1, "--out", nli)

    # An embedder with a prompt and a byte-level tokenizer.
    checkpoint = shutil.copytree(ROOT / "fixtures/families/roberta", folder / "checkpoint")
    (checkpoint / "pooling").mkdir()
    modules = [("", "Transformer"), ("pooling", "Pooling")]
    for name, content in {
        "modules.json": [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules],
        "pooling/config.json": {"word_embedding_dimension": 32},
        "config_sentence_transformers.json": {"prompts": {"query": "the question: "}},
    }.items():
        (checkpoint / name).write_text(json.dumps(content))
    diptych("import", checkpoint, "--out", folder / "prompted")

    return [
        f"heads={ROOT / 'artifacts/heads-v1'}",
        f"nli={nli / 'model'}",
        f"prompted={folder / 'prompted'}",
        f"preprocessor={ROOT / 'artifacts/v1/preprocessor'}",
    ]


def run(check: Callable[..., None], tab: Tab, *more: Path) -> None:
    start = time.monotonic()
    check(tab, *more)
    assert not tab.errors, f"{check.__name__} left errors in the console"
    print(f"ok: page.{check.__name__} in {time.monotonic() - start:.1f} s", flush=True)


def check_server(browser: Browser, binary: Path, flags: list[object], checks: list[Check], shots: Path | None) -> None:
    with serve(binary, *flags) as server, open_tab(browser, server, shots) as tab:
        for check in checks:
            tab.load()
            run(check, tab)


def check_index(browser: Browser, binary: Path, folder: Path, shots: Path | None) -> None:
    index = make_index(binary, folder)
    flags: list[object] = ["--index", index, "--model", ROOT / "artifacts/v1"]
    check_server(browser, binary, flags, [search.answer, search.documents_stay_text, search.beside_a_job], shots)
    check_server(browser, binary, [*flags, "--null-score-diff-threshold=-1000"], [search.no_answer], shots)
    with (
        serve(binary, "--index", index, "--search-only", key="made-up-key") as server,
        open_tab(browser, server, shots) as tab,
    ):
        tab.load()
        run(search.search_alone, tab, binary, folder)


def check_key_and_stop(browser: Browser, binary: Path, shots: Path | None) -> None:
    with ExitStack() as running:
        server = running.enter_context(serve(binary, "--model", ROOT / "artifacts/v1", key="made-up-key"))
        with open_tab(browser, server, shots) as tab:
            tab.load()
            run(behaviour.key, tab)
            running.close()
            run(behaviour.server_gone, tab)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save pictures of the page in this folder")
    parser.add_argument("--pretrained", action="store_true", help="run the examples on six pretrained models instead")
    options = parser.parse_args()
    binary, shots = options.binary.resolve(), options.screenshots
    chromium = shutil.which("chromium") or sys.exit("error: chromium is not on PATH; install it, as with apt")
    expect.set_options(timeout=20_000)

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        if options.pretrained:
            check_server(browser, binary, ["--model", *PRETRAINED], ON_ANY_MODELS, shots)
        else:
            check_index(browser, binary, Path(folder) / "collection", shots)
            models = tiny_models(binary, Path(folder))
            check_server(browser, binary, ["--model", *models], ON_TINY_MODELS + ON_ANY_MODELS, shots)
            check_key_and_stop(browser, binary, shots)


if __name__ == "__main__":
    main()
