"""Does each of the page's jobs on the tiny models, and holds what the page shows to the API's own reply."""

from page_tab import Tab, expect_number

# Before its first plain word, it has characters whose lengths in code points, UTF-16 and UTF-8 all differ.
EMOJI = "😀👩‍👩‍👧 𠮷北京 é the ferry is in oslo 🎉 and the fox is in town"
MARKUP = "<img src=x onerror=alert(1)> &amp; </p>"
# Each part means something to a shell, to curl or to a terminal.
QUOTES = "it's \"so\" '\\'' $HOME `echo a` $(echo b) !! \\n @c %s\nJSON\n\t\u202e\u009b"


def answers(tab: Tab) -> None:
    tab.choose("heads", "Question answering reading")
    question, passage = "Where is it?", f"{EMOJI} {MARKUP}"
    body = {"inputs": {"question": question, "context": passage}, "parameters": {"top_k": 5}}
    reply = tab.submit({"Question": question, "Passage": passage}, "/models/heads/reading", body)
    assert tab.text(".headline .text") == reply[0]["answer"]
    tab.expect_bars([(found["answer"], found["score"]) for found in reply])
    tab.expect_passage(passage, [[reply[0]["start"], reply[0]["end"]]])
    assert len(reply) > 1 and any(found["start"] > 0 for found in reply), reply
    for index, found in enumerate(reply):
        tab.page.locator(".candidate").nth(index).click()
        tab.expect_passage(passage, [[found["start"], found["end"]]])
        assert tab.texts(".passage mark") == tab.texts(".candidate[aria-pressed=true]") == [found["answer"]]


def no_answer(tab: Tab) -> None:
    tab.choose("heads", "Question answering reading")
    tab.control("Allow “no answer”").select_option("Yes")
    # A passage of one word has one span, so "no answer" is among the candidates whatever the model prefers.
    parameters = {"top_k": 5, "handle_impossible_answer": True}
    body = {"inputs": {"question": "Where?", "context": "snow"}, "parameters": parameters}
    reply = tab.submit({"Question": "Where?", "Passage": "snow"}, "/models/heads/reading", body)
    tab.expect_bars([(found["answer"] or "No answer", found["score"]) for found in reply])
    assert tab.text(".headline .text") == (reply[0]["answer"] or "No answer")
    tab.page.get_by_role("button", name="No answer").click()
    tab.expect_passage("snow", [])

    tab.control("Allow “no answer”").select_option("No")
    tab.run()
    assert [found["answer"] for found in tab.reply()] == ["snow"]


def entities(tab: Tab) -> None:
    tab.choose("heads", "Entities tags")
    text = f"{EMOJI} {MARKUP}"
    reply = tab.submit({"Text": text}, "/models/heads/tags", {"inputs": text})
    tab.expect_passage(text, [[found["start"], found["end"]] for found in reply])
    tab.expect_bars([(found["entity_group"], found["score"]) for found in reply])
    assert tab.texts(".passage mark > span") == [found["word"] for found in reply]
    kinds = [found["entity_group"] for found in reply]
    assert tab.texts(".passage .tag") == kinds
    marks = tab.page.locator(".passage mark")
    colours = marks.evaluate_all("marks => marks.map(mark => getComputedStyle(mark).backgroundColor)")
    assert 1 < len(set(kinds)) == len(set(colours)) == len(set(zip(kinds, colours, strict=True))), (kinds, colours)

    tab.choose("heads", "Entities crf")
    assert tab.submit({}, "/models/heads/crf", {"inputs": text}) == []
    assert tab.text(".headline .text") == "No entities"
    tab.expect_passage(text, [])


def labels(tab: Tab) -> None:
    tab.choose("heads", "Classification labels")
    [reply] = tab.submit({"Text": QUOTES}, "/models/heads/labels", {"inputs": QUOTES})
    tab.expect_bars([(found["label"], found["score"]) for found in reply])

    tab.choose("nli", "Classification")
    body = {"inputs": {"text": "the ferry left", "text_pair": "it is here"}}
    [reply] = tab.submit({"First text": "the ferry left", "Second text": "it is here"}, "/models/nli", body)
    tab.expect_bars([(found["label"], found["score"]) for found in reply])
    assert MARKUP in tab.texts(".bars .text") and tab.text(".headline .text") == reply[0]["label"]


def score(tab: Tab) -> None:
    tab.choose("heads", "Score scores")
    body = {"inputs": {"text": "the fox left", "text_pair": "it is here"}, "parameters": {"function_to_apply": "none"}}
    [reply] = tab.submit({"First text": "the fox left", "Second text": "it is here"}, "/models/heads/scores", body)
    expect_number(tab.text(".headline .text"), reply[0]["score"])


def zero_shot(tab: Tab) -> None:
    tab.choose("nli", "Zero-shot")
    for multi_label in [False, True]:
        tab.control("Several labels may apply").set_checked(multi_label)
        parameters = {"candidate_labels": ["old town", "北京", MARKUP], "multi_label": multi_label}
        body = {"inputs": "snow fell", "parameters": parameters}
        reply = tab.submit({"Text": "snow fell", "Labels": f"old town, 北京，{MARKUP},"}, "/models/nli", body)
        tab.expect_bars([(found["label"], found["score"]) for found in reply])


def ranking(tab: Tab) -> None:
    tab.choose("heads", "Ranking ranking")
    texts = ["snow fell", MARKUP, "the fox is in town", EMOJI]
    body = {"query": "where is the fox", "texts": texts}
    reply = tab.submit({"Query": "where is the fox", "Passages": "\n\n".join(texts)}, "/models/heads/rerank", body)
    tab.expect_bars([(texts[found["index"]], found["score"]) for found in reply])
    assert tab.texts(".place") == [f"Passage {found['index'] + 1}" for found in reply]


def masks(tab: Tab) -> None:
    tab.choose("heads", "Fill mask words")
    for text in ["😀 the [MASK] left <b>", "it was [MASK] in the old [MASK]"]:
        reply = tab.submit({"Text": text}, "/models/heads/words", {"inputs": text})
        gaps = reply if text.count("[MASK]") > 1 else [reply]
        tab.expect_bars([(found["token_str"], found["score"]) for gap in gaps for found in gap])
        best = [gap[0]["token_str"] for gap in gaps]
        assert tab.texts(".passage mark") == best
        assert tab.text(".passage") == text.replace("[MASK]", "{}").format(*best)


def similarity(tab: Tab) -> None:
    tab.choose("prompted", "Similarity")
    tab.control("Prompt").select_option("query")
    sentences = [MARKUP, "the ferry left", "snow fell on the old town", "😀"]
    body = {"inputs": {"source_sentence": "snow fell", "sentences": sentences}, "parameters": {"prompt_name": "query"}}
    texts = {"Sentence": "snow fell", "Compare with": "\n".join(sentences)}
    reply = tab.submit(texts, "/models/prompted/similarity", body)
    tab.expect_bars(sorted(zip(sentences, reply, strict=True), key=lambda row: -row[1]))


def embedding(tab: Tab) -> None:
    tab.choose("prompted", "Embedding")
    for prompt in [None, "query"]:
        tab.control("Prompt").select_option(prompt or "")
        [vector] = tab.submit({"Text": EMOJI}, "/models/prompted/embed", {"inputs": EMOJI, "prompt_name": prompt})
        assert tab.text(".headline .text") == f"{len(vector)} dimensions"
        for shown, value in zip(tab.texts(".numbers li"), vector[:8], strict=True):
            expect_number(shown, value)


def tokens(tab: Tab) -> None:
    text = f"{EMOJI} {MARKUP} {QUOTES}"
    # The second model's tokens are bytes, so several of them share one emoji.
    for model in ["preprocessor", "prompted"]:
        tab.choose(model, "Tokens")
        [reply] = tab.submit({"Text": text}, f"/models/{model}/tokenize", {"inputs": text})
        assert tab.texts(".tokens .id") == [str(token["id"]) for token in reply]
        assert tab.texts(".tokens .text") == [token["text"] for token in reply]
        offsets = sorted({(token["start"], token["stop"]) for token in reply if token["start"] != token["stop"]})
        tab.expect_passage(text, [[len(text.encode()[:byte].decode()) for byte in span] for span in offsets])


def curl_command(tab: Tab) -> None:
    tab.choose("preprocessor", "Tokens")
    tab.fill({"Text": QUOTES})
    tab.page.get_by_role("button", name="Copy").click()
    tab.page.get_by_text("Copied").wait_for()
    command = tab.text("#curl")
    assert tab.page.evaluate("navigator.clipboard.readText()") == command
    assert command.isascii() and "Authorization" not in command, command

    # From another host over plain HTTP, the page has no clipboard API. The text is too long for one argument.
    tab.page.evaluate("navigator.clipboard.writeText = undefined")
    text = f"{'a' * 140_000} {QUOTES}"
    tab.fill({"Text": text})
    tab.page.get_by_role("button", name="Copy").click()
    tab.page.get_by_text("Copied").wait_for()
    assert tab.page.evaluate("navigator.clipboard.readText()") == tab.text("#curl")
    assert tab.run_curl() == tab.server.json("/models/preprocessor/tokenize", {"inputs": text})


def examples(tab: Tab) -> None:
    """Every job that is offered works as it stands. This one runs on any models."""
    listed = tab.server.json("/models")["models"]
    assert tab.texts("#model option") == [model["name"] for model in listed]
    for model in listed:
        tab.page.locator("#model").select_option(model["name"])
        tasks = tab.texts("#jobs label")
        heads = sum(1 + head["ranks"] + head["zero_shot"] for head in model["heads"])
        assert len(tasks) == heads + 2 * model["embeds"] + 1, (model, tasks)
        for index, task in enumerate(tasks):
            tab.page.get_by_role("radio").nth(index).check()
            tab.run()
            assert tab.reply() == tab.run_curl(), (model["name"], task)
            assert tab.text(".headline .text") and tab.text("#timing").endswith("s on the server)")
            tab.shoot(f"{model['name']}-{task}".lower().replace(" ", "-"))
