"""Checks what the page does around its jobs: the keyboard, the layout, failures, and the key."""

import json
from typing import get_args

from page_jobs import MARKUP
from page_tab import NARROW, WIDE, Scheme, Tab
from playwright.sync_api import Route, expect

ARABIC = "غادرت العبّارة the ferry is in oslo عند الفجر."

# The texts whose contrast with the background is below WCAG's 4.5 to 1.
FAINT_TEXTS = r"""() => {
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const light = (colour) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, share, i) => sum + share * linear(channels(colour)[i] / 255), 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const shown = [...document.body.querySelectorAll("*")].filter((node) => node.checkVisibility() && hasText(node));
  const isFaint = (node) => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  return shown.filter(isFaint).map((node) => node.textContent);
}"""

# The elements that reach past the screen, or would scroll sideways.
TOO_WIDE = """() => [...document.querySelectorAll("html, body *:not(input, select, option, svg *)")]
  .filter((node) => node.checkVisibility())
  .filter((node) => node.getBoundingClientRect().right > innerWidth || node.scrollWidth > (node.clientWidth || 1e9) + 1)
  .map((node) => node.cloneNode().outerHTML)"""

# A radio button is unseen, and the label after it has the ring.
HAS_FOCUS_RING = """() => {
  const node = document.activeElement;
  return getComputedStyle(node.type === "radio" ? node.nextSibling : node).outlineStyle === "solid";
}"""


def keyboard_alone(tab: Tab) -> None:
    page, keyboard = tab.page, tab.page.keyboard

    def tab_to(role: str, name: str) -> None:
        keyboard.press("Tab")
        focused = page.locator(":focus").aria_snapshot()
        assert f'{role} "{name}' in focused.splitlines()[0], f"the focus is on {focused}, not on {name}"
        assert page.evaluate(HAS_FOCUS_RING), name

    tab_to("link", "OpenAPI")
    tab_to("combobox", "Model")
    keyboard.press("ArrowDown")
    tab_to("radio", "Zero-shot")
    keyboard.press("ArrowRight")
    for label, text in [("First text", "snow fell"), ("Second text", "it left")]:
        tab_to("textbox", label)
        keyboard.press("ControlOrMeta+A")
        keyboard.type(text)
    keyboard.press("Control+Enter")
    tab.wait_for_result()
    expect(tab.control("Second text")).to_be_focused()
    expect(tab.control("Second text")).to_have_value("it left")
    reply = tab.server.json("/models/nli", {"inputs": {"text": "snow fell", "text_pair": "it left"}})
    assert tab.reply() == reply
    expect(page.locator("#result").get_by_role("status")).to_contain_text(reply[0][0]["label"])

    tab_to("button", "Run")
    with page.expect_response("**/models/nli/*"):
        keyboard.press("Space")
    tab_to("button", "Reset to example")
    keyboard.press("Tab")
    keyboard.press("Enter")
    tab_to("region", "Reply as JSON")
    tab_to("button", "Copy")
    keyboard.press("Enter")
    page.get_by_text("Copied").wait_for()


def narrow_screen(tab: Tab) -> None:
    """No job scrolls sideways, even with a long word in every field. This one runs on any models."""
    tab.page.set_viewport_size(NARROW)
    seen = set()
    for model in tab.server.models:
        tab.page.locator("#model").select_option(model)
        for radio in tab.page.get_by_role("radio").all():
            radio.check()
            if (about := tab.text("#about")) in seen:
                continue
            seen.add(about)
            tab.page.get_by_role("button", name="Reset to example").click()
            for box in tab.page.locator("#fields").get_by_role("textbox").all():
                # WordPiece gives a word of over 100 characters one token, so this fits any model.
                box.fill("W" * 120 + (" [MASK]" if "[MASK]" in box.input_value() else ""))
            tab.run()
            assert tab.reply() is not None
            expect(tab.page.locator(".headline")).to_be_in_viewport()
            assert not (wide := tab.page.evaluate(TOO_WIDE)), (model, about, wide)
    assert seen


def schemes(tab: Tab) -> None:
    """Each model's main job is legible in light and dark, wide and narrow. This one runs on any models."""
    for model in tab.server.models:
        tab.page.locator("#model").select_option(model)
        tab.run()
        assert tab.reply() is not None
        expect_legible(tab, model)


def expect_legible(tab: Tab, name: str) -> None:
    backgrounds = set()
    for scheme, size in zip(get_args(Scheme), [NARROW, WIDE], strict=True):
        tab.page.emulate_media(color_scheme=scheme)
        tab.page.set_viewport_size(size)
        backgrounds.add(tab.page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert not (faint := tab.page.evaluate(FAINT_TEXTS)), (name, scheme, faint)
        assert not (wide := tab.page.evaluate(TOO_WIDE)), (name, scheme, wide)
        tab.shoot(f"{name.lower()}-{scheme}-{size['width']}")
    assert len(backgrounds) == 2
    tab.page.emulate_media(color_scheme="light")


def entity_colours(tab: Tab) -> None:
    """The tiny taggers have too few kinds of entity to use every colour, so this reply is made up."""
    tab.choose("heads", "Entities tags")
    found = [{"entity_group": f"KIND{at}", "score": 0.9, "start": 2 * at, "end": 2 * at + 1} for at in range(12)]
    reply_once(tab, "**/tags", 200, json.dumps(found))
    tab.run({"Text": "a b c d e f g h i j k l"})
    tab.page.get_by_text("2 more").click()
    tab.expect_bars([(f"KIND{at}", 0.9) for at in range(12)])
    expect_legible(tab, "entity-colours")


def right_to_left(tab: Tab) -> None:
    tab.choose("heads", "Question answering reading")
    tab.control("Allow “no answer”").select_option("No")
    tab.run({"Question": "أين؟", "Passage": ARABIC})
    best = tab.reply()[0]
    tab.expect_passage(ARABIC, [[best["start"], best["end"]]])
    expect(tab.control("Passage")).to_have_css("direction", "rtl")
    expect(tab.page.locator(".passage")).to_have_css("direction", "rtl")
    expect_legible(tab, "right-to-left")

    # A label stays beside its word, where the directions meet. The reply is made up, to put the entity there.
    tab.choose("heads", "Entities tags")
    start = ARABIC.index("oslo")
    reply_once(
        tab, "**/tags", 200, json.dumps([{"entity_group": "PLACE", "score": 1, "start": start, "end": start + 4}])
    )
    tab.run({"Text": ARABIC})
    word, label = (tab.page.locator(f".passage mark > {part}").bounding_box() for part in ["span", "bdi"])
    assert word and label and 0 <= label["x"] - word["x"] - word["width"] < 10, (word, label)


def names_stay_text(tab: Tab) -> None:
    name = f"{MARKUP}'#?{'W' * 60}"
    [model, *_] = tab.server.json("/models")["models"]
    heads = [head | {"name": name + head["name"]} for head in model["heads"]]
    listed = {"models": [model | {"name": name, "heads": heads, "prompts": [name], "mask_token": name}]}
    tab.page.route("**/models", lambda route: route.fulfill(json=listed))
    tab.page.reload()
    expect(tab.page.locator("#model option")).to_have_text([name])
    assert set(tab.texts("#jobs bdi")) == {head["name"] for head in heads}
    tab.page.set_viewport_size(NARROW)
    for task in ["Fill mask", "Embedding"]:
        tab.page.get_by_role("radio", name=task).check()
        assert name in tab.text("#fields") and not tab.page.locator("main img").count()
        assert not (wide := tab.page.evaluate(TOO_WIDE)), wide
    # The server has no such model, which it can say only if the name reached it as one part of the path.
    tab.run()
    assert tab.text("#summary .error p") == tab.run_curl()["error"]
    tab.claim_error("404")


def text_survives(tab: Tab) -> None:
    tab.choose("heads", "Classification labels")
    example = tab.control("Text").input_value()
    tab.fill({"Text": "my own words"})
    for model in ["preprocessor", "prompted", "heads"]:
        tab.page.locator("#model").select_option(model)
    expect(tab.page.get_by_role("radio", name="Classification labels")).to_be_checked()
    expect(tab.control("Text")).to_have_value("my own words")
    tab.page.get_by_role("button", name="Reset to example").click()
    expect(tab.control("Text")).to_have_value(example)

    tab.fill({"Text": "my own words"})
    tab.choose("nli", "Tokens")
    expect(tab.control("Text")).to_have_value("my own words")
    assert tab.page.url.endswith("/ui#model=nli&task=tokens")
    tab.page.reload()
    expect(tab.page.locator("#model")).to_have_value("nli")
    expect(tab.page.get_by_role("radio", name="Tokens")).to_be_checked()


def late_replies(tab: Tab) -> None:
    tab.choose("preprocessor", "Tokens")

    def hold_request() -> Route:
        held: list[Route] = []
        tab.page.route("**/tokenize", lambda route: held.append(route), times=1)
        tab.fill({"Text": "older"})
        with tab.page.expect_request("**/tokenize"):
            tab.page.keyboard.press("Control+Enter")
        while not held:
            tab.page.wait_for_timeout(10)
        assert tab.text("#timing") == "Running…"
        return held[0]

    # The browser must cancel the older request, so that its reply cannot arrive.
    older = hold_request()
    with tab.page.expect_event("requestfailed", lambda request: request == older.request):
        tab.run({"Text": "newer"})
    older.continue_()
    assert tab.text(".passage") == "newer" and not tab.texts("#summary .error")

    older = hold_request()
    with tab.page.expect_event("requestfailed", lambda request: request == older.request):
        tab.choose("heads", "Embedding")
    older.continue_()
    assert tab.texts("#summary .placeholder") and not tab.text("#details") and not tab.text("#timing")


def truncation(tab: Tab) -> None:
    tab.choose("heads", "Ranking ranking")
    tab.run({"Query": "where", "Passages": "\n".join(["snow fell " * 20, "the fox", "the ferry " * 20])})
    assert tab.text("#summary .warning strong") == "2 inputs were truncated" and len(tab.reply()) == 3
    # That is the head's length, which is not the embedder's.
    assert "24 tokens" in tab.texts("#facts dd")
    expect_legible(tab, "truncation")
    tab.run({"Passages": "the fox"})
    assert not tab.texts("#summary .warning")


def errors(tab: Tab) -> None:
    tab.choose("heads", "Fill mask words")
    tab.run()
    tab.run({"Text": "no gap"})
    refusal = tab.server.request("/models/heads/words", {"inputs": "no gap"})
    assert tab.text("#summary .error p") == refusal.json()["error"] and not tab.text("#details")
    tab.claim_error(str(refusal.status))
    expect_legible(tab, "error")

    # These two replies are made up: a full queue's, and that of a proxy in front of the server.
    busy = json.dumps({"error": "the queue is full", "error_type": "Overloaded"})
    for status, body, shown in [
        (429, busy, ["The server is busy (429)", "the queue is full"]),
        (502, MARKUP, ["The server failed (502)", MARKUP]),
    ]:
        reply_once(tab, "**/words", status, body)
        tab.run()
        assert tab.texts("#summary .error > *") == shown
        tab.claim_error(str(status))

    reply_once(tab, "**/models", 503, "starting")
    tab.page.reload()
    expect(tab.page.get_by_role("alert")).to_contain_text("starting")
    tab.claim_error("503")
    tab.page.get_by_role("button", name="Try again").click()
    expect(tab.page.locator("#model")).to_be_focused()


def reply_once(tab: Tab, url: str, status: int, body: str) -> None:
    tab.page.route(url, lambda route: route.fulfill(status=status, body=body), times=1)


def under_a_prefix(tab: Tab) -> None:
    """The browser stands in for a program that has mounted the server's routes under a path of its own."""
    root = f"{tab.server.url}/a/b"

    def forward(route: Route) -> None:
        route.continue_(url=route.request.url.replace("/a/b", "", 1))

    tab.page.route(f"{root}/**", forward)
    tab.page.goto(f"{root}/ui")
    tab.choose("preprocessor", "Tokens")
    tab.run()
    assert tab.reply() and tab.text("#curl").startswith(f"curl '{root}/models/preprocessor/tokenize'")
    links = tab.page.locator("[href], [src]").evaluate_all("nodes => nodes.map(node => node.href ?? node.src)")
    fetched = tab.page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(f"{root}/") for url in links + fetched), (links, fetched)


def trailing_slash(tab: Tab) -> None:
    """At /ui/ the page's relative URLs would miss its files."""
    tab.page.goto(f"{tab.server.url}/ui/")
    expect(tab.page.locator("#model option")).to_have_text(tab.server.models)


def key(tab: Tab) -> None:
    """The tab's server must have a key."""
    page, right = tab.page, tab.server.key
    assert right

    def enter(key: str) -> None:
        expect(page.get_by_label("API key")).to_be_focused()
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    tab.claim_error("401")
    enter("ключ")
    expect(page.get_by_role("alert")).to_contain_text("ASCII")
    enter("wrong")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    tab.claim_error("401")
    expect_legible(tab, "key")
    enter(right)
    expect(page.locator("#model")).to_be_focused()
    tab.run()
    assert tab.reply() == tab.run_curl() and "$DIPTYCH_API_KEY" in tab.text("#curl")
    assert right not in page.content() + "".join(tab.requested) + page.url + page.get_by_label("API key").input_value()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0 and not page.context.cookies()

    page.reload()
    enter(right)
    tab.claim_error("401")
    expect(page.locator("#model")).to_be_focused()

    # A 401 in the middle of the work, as after a restart with another key, asks again and then repeats the request.
    reply_once(tab, "**/models/**", 401, "")
    tab.run()
    tab.claim_error("401")
    enter(right)
    tab.wait_for_result()
    assert tab.reply() == tab.run_curl()


def server_gone(tab: Tab) -> None:
    """The tab's server must have stopped."""
    tab.run()
    assert tab.text("#summary .error strong") == "The server did not answer"
    tab.claim_error("ERR_CONNECTION")
