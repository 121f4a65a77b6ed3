"""Indexes a folder's paragraphs with tantivy's own writer on every core, searches them, and prints the times as JSON."""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import tantivy

HEAP_BYTES = 512 << 20
# The words that cost its search the most. Diptych drops them from a query too.
STOP_WORDS = re.compile(
    r"\b(what|which|who|when|where|why|how|do|does|did|an?|the|is|are|was|were|be|ha(s|ve|d)|of|in|on|at|to|for|from"
    r"|by|with|as|and|or|that|this|its?|s)\b"
)


def main() -> None:
    documents, folder, questions = map(Path, sys.argv[1:])
    folder.mkdir()
    start = time.perf_counter()
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", stored=True, tokenizer_name="en_stem", index_option="freq")
    index = tantivy.Index(builder.build(), str(folder))
    writer = index.writer(HEAP_BYTES, os.cpu_count() or 1)
    for file in documents.rglob("*.txt"):
        for paragraph in file.read_text(encoding="utf-8").split("\n\n"):
            writer.add_document(tantivy.Document(text=paragraph))
    writer.commit()
    built = time.perf_counter() - start
    writer.wait_merging_threads()

    index.reload()
    searcher, seconds = index.searcher(), []
    for question in questions.read_text(encoding="utf-8").splitlines():
        words = " ".join(re.findall(r"\w+", STOP_WORDS.sub(" ", question.lower())))
        start = time.perf_counter()
        for _, address in searcher.search(index.parse_query(words, ["text"]), 5, count=False).hits:
            searcher.doc(address)
        seconds.append(time.perf_counter() - start)
    figures = {"passages": searcher.num_docs, "build seconds": built, "search ms": 1000 * statistics.median(seconds)}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
