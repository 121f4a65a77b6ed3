"""Uses the page's search box, and holds what it shows to the API's own reply."""

import json
from pathlib import Path
from typing import Any

from documents import FILES, SCRIPT, SCRIPT_FILE, update_index
from page_behaviour import expect_legible
from page_tab import Tab
from playwright.sync_api import expect

STALE = {"changed": " changed since it was indexed", "missing": " removed since it was indexed", None: ""}


def submit(tab: Tab, text: str, button: str | None = None) -> Any:  # noqa: ANN401
    """Presses the button, or else Enter, and gives the reply. The page's curl command must get the same."""
    tab.page.get_by_role("searchbox").fill(text)
    if button:
        tab.page.get_by_role("button", name=button, exact=True).click()
    else:
        tab.page.keyboard.press("Enter")
    tab.page.locator("#found:not(.running)").wait_for()
    assert not tab.page.locator("#found .error").count(), tab.text("#found-summary")
    reply = json.loads(tab.text("#found-json"))
    assert tab.run_curl("#found-curl") == reply, tab.text("#found-curl")
    return reply


def source_line(place: dict[str, Any]) -> str:
    record = f", id {place['id']}" if "id" in place else ""
    return f"{place['source']}, line {place['line']}{record}{STALE[place.get('stale')]}"


def expect_hits(tab: Tab, hits: list[dict[str, Any]]) -> None:
    assert hits and tab.texts(".hits .excerpt") == [hit["text"] for hit in hits]
    assert tab.texts(".hits .source") == [source_line(hit) for hit in hits]
    assert tab.texts(".hits h4") == [hit["heading"] for hit in hits if "heading" in hit]


def answer(tab: Tab) -> None:
    expect(tab.page.get_by_role("searchbox")).to_be_focused()
    box, models = (tab.page.locator(part).bounding_box() for part in ["#search", "#workbench"])
    assert box and models and box["y"] < models["y"]
    assert f"in {len(FILES)} files" in tab.text("#index-facts")

    question = "Where is 北京, and the fox in town?"
    reply = submit(tab, question)
    assert reply == tab.server.json("/ask", {"question": question, "top_k": 5, "show_hits": True})
    assert tab.text("#found .headline .text") == reply["answer"]["text"]
    expect_hits(tab, reply["hits"])
    expect_legible(tab, "search-answer")
    tab.page.get_by_text("5 candidates").click()
    tab.expect_bars([(span["text"], span["probability"]) for span in reply["n_best"]])
    for index, span in enumerate(reply["n_best"]):
        tab.page.locator(".candidate").nth(index).click()
        sentence = span["sentence"]
        tab.expect_passage(sentence["text"], [[sentence["start"], sentence["end"]]])
        assert tab.texts("#answer mark") == [span["text"]]
        others = [f"Also in {source_line(place)}" for place in span.get("also_in", [])]
        assert tab.texts("#answer .source") == [source_line(span), *others]


def documents_stay_text(tab: Tab) -> None:
    reply = submit(tab, "harbour", "Search")
    assert reply == tab.server.json("/search", {"query": "harbour"})
    expect_hits(tab, reply["hits"])
    assert f"docs/{SCRIPT_FILE}" in tab.texts(".file") and tab.texts(".hits h4").count(SCRIPT) == 2
    assert any(SCRIPT in text for text in tab.texts(".excerpt"))
    assert not tab.page.locator("main :is(script, img)").count()
    expect_legible(tab, "search-markup")

    sentence = submit(tab, "hides", "Ask")["answer"]["sentence"]
    assert "<" in sentence["text"]
    tab.expect_passage(sentence["text"], [[sentence["start"], sentence["end"]]])
    assert not tab.page.locator("main :is(script, img)").count()


def beside_a_job(tab: Tab) -> None:
    """Ctrl+Enter runs the form that has the focus, and each form keeps its own result."""
    tab.page.get_by_role("searchbox").fill("ferry")
    tab.page.keyboard.press("Control+Enter")
    expect(tab.page.locator("#answer mark")).to_be_visible()
    expect(tab.page.locator("#summary .placeholder")).to_be_visible()
    found = tab.text("#found-json")
    tab.run({"Question": "Who left?"})
    assert tab.reply() == tab.run_curl() and tab.text("#found-json") == found


def no_answer(tab: Tab) -> None:
    """The server's threshold is one that no answer meets."""
    reply = submit(tab, "Where is the ferry?")
    assert reply["answer"] is None and tab.text("#found .headline .text") == "No answer"
    assert not tab.page.locator("#found mark").count()
    expect_hits(tab, reply["hits"])
    expect_legible(tab, "search-no-answer")
    assert submit(tab, "zebra")["hits"] == [] and "no passage matches" in tab.text("#found .headline")


def search_alone(tab: Tab, binary: Path, folder: Path) -> None:
    """The server has a key, no model and no reader, and its documents change."""
    tab.page.get_by_label("API key").fill(tab.server.key or "")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("searchbox")).to_be_focused()
    tab.claim_error("401")
    expect(tab.page.locator("#workbench")).to_be_hidden()
    assert tab.texts("#search-form button") == ["Search"]
    assert submit(tab, "zebra") == {"hits": []} and tab.text("#found .headline .text") == "No passage matches"

    (folder / "docs/ferry.md").write_text("A zebra took the ferry.")
    (folder / "docs/snow.html").unlink()
    hits = submit(tab, "ferry")["hits"]
    expect_hits(tab, hits)
    assert {hit["stale"] for hit in hits} == {"changed", "missing"}
    expect_legible(tab, "search-stale")

    update_index(binary, folder)
    expect_hits(tab, submit(tab, "zebra")["hits"])
    assert not tab.page.locator(".stale").count()
    expect(tab.page.locator("#index-facts")).to_contain_text(f"in {len(FILES) - 1} files")

    tab.page.get_by_role("searchbox").fill(" ")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("#found .error")).to_contain_text("`query` is empty")
    tab.claim_error("400")
