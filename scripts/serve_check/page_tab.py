"""A browser tab on the page at /ui, which fills in and reads the page as a user would."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, ViewportSize
from server import SECONDS_TO_REPLY, Server

Scheme = Literal["light", "dark"]

WIDE: ViewportSize = {"width": 1280, "height": 800}
NARROW: ViewportSize = {"width": 360, "height": 740}

# Each mark of the passage as [start, end] in code points, and the passage itself, both without the entities' labels.
READ_PASSAGE = """passage => {
  let text = "";
  const spans = [];
  for (const node of passage.cloneNode(true).childNodes) {
    node.querySelector?.(".tag")?.remove();
    const start = [...text].length;
    text += node.textContent;
    if (node.nodeName === "MARK") spans.push([start, [...text].length]);
  }
  return [text, spans];
}"""

READ_BARS = """rows => rows.map(row => [
  (row.querySelector(".text, .tag")).textContent,
  row.querySelector(".value").textContent,
  row.querySelector(".fill").getBoundingClientRect().width / row.querySelector(".track").getBoundingClientRect().width,
])"""


@dataclass
class Tab:
    page: Page
    server: Server
    screenshots: Path | None
    # What the console has called an error, and no check has claimed.
    errors: list[str] = field(default_factory=list)
    requested: list[str] = field(default_factory=list)

    def load(self) -> None:
        """Loads the page afresh, which is much quicker than a new tab."""
        self.page.unroute_all()
        self.page.set_viewport_size(WIDE)
        self.page.goto(f"{self.server.url}/ui")
        self.page.locator("#search:visible, #workbench:visible, .gate:visible").first.wait_for()

    def choose(self, model: str, task: str) -> None:
        self.page.get_by_label("Model", exact=True).select_option(model)
        self.page.get_by_role("radio", name=task, exact=True).check()

    def control(self, label: str) -> Locator:
        return self.page.locator("#fields").get_by_label(label, exact=True)

    def fill(self, texts: Mapping[str, str]) -> None:
        for label, text in texts.items():
            self.control(label).fill(text)

    def run(self, texts: Mapping[str, str] | None = None) -> None:
        self.fill(texts or {})
        self.page.keyboard.press("Control+Enter")
        self.wait_for_result()

    def wait_for_result(self) -> None:
        self.page.locator("#result:not(.running)").wait_for(timeout=SECONDS_TO_REPLY * 1000)

    def submit(self, texts: Mapping[str, str], path: str, body: object) -> Any:  # noqa: ANN401
        """Runs the job, and gives the API's own reply to `body`. The page and its curl command must get the same."""
        self.run(texts)
        reply = self.server.json(path, body)
        assert self.reply() == reply, f"{path} gave {reply}, but the page got {self.text('#json')}"
        assert self.run_curl() == reply, self.text("#curl")
        return reply

    def reply(self) -> Any:  # noqa: ANN401
        assert not self.page.locator("#summary .error").count(), self.text("#summary")
        return json.loads(self.text("#json"))

    def run_curl(self, selector: str = "#curl") -> Any:  # noqa: ANN401
        environment = os.environ | {"DIPTYCH_API_KEY": self.server.key or "", "no_proxy": "*"}
        script = self.text(selector).encode()
        done = subprocess.run(["sh"], input=script, env=environment, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    def text(self, selector: str) -> str:
        return self.page.locator(selector).text_content() or ""

    def texts(self, selector: str) -> list[str]:
        return self.page.locator(selector).all_text_contents()

    def expect_passage(self, text: str, spans: list[list[int]]) -> None:
        """The passage is exactly this text, with exactly these code points marked."""
        shown = self.page.locator(".passage").evaluate(READ_PASSAGE)
        assert shown == [text, spans], f"the page shows {shown}, not {[text, spans]}"

    def expect_bars(self, expected: list[tuple[str, float]]) -> None:
        """Each bar has this name, and shows this score both as a number and by its length."""
        shown = self.page.locator(".bars li").evaluate_all(READ_BARS)
        assert expected and [row[0] for row in shown] == [row[0] for row in expected], f"{shown} is not {expected}"
        for (_, number, length), (_, score) in zip(shown, expected, strict=True):
            expect_number(number, score)
            assert abs(length - min(max(score, 0), 1)) < 0.005, f"a bar for {score} has the length {length}"

    def claim_error(self, cause: str) -> None:
        """Chromium logs every failed request. This one was meant to fail."""
        if not self.errors:
            self.page.wait_for_event("console", lambda message: message.type == "error")
        error = self.errors.pop(0)
        assert cause in error, f"the console has {error}, not {cause}"

    def shoot(self, name: str) -> None:
        if self.screenshots:
            self.page.screenshot(path=self.screenshots / f"{name}.png", full_page=True, animations="disabled")


def expect_number(shown: str, value: float) -> None:
    if shown.endswith("%"):
        tolerance = 0.1 if shown[0] in "<>" else 0.0501
        assert abs(float(shown.strip("<>%")) - 100 * value) <= tolerance, f"{value} is shown as {shown}"
    else:
        assert abs(float(shown) - value) <= 0.0000501, f"{value} is shown as {shown}"


@contextmanager
def open_tab(browser: Browser, server: Server, screenshots: Path | None) -> Iterator[Tab]:
    """A blank tab. On leaving, the console must have no error, and no request may have gone to another origin."""
    with browser.new_context(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(20_000)
        tab = Tab(context.new_page(), server, screenshots)

        def note_error(message: ConsoleMessage) -> None:
            # A request or a script that the Content-Security-Policy blocks is reported here too.
            if message.type == "error":
                tab.errors.append(message.text)

        tab.page.on("console", note_error)
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        context.on("request", lambda request: tab.requested.append(request.url))
        try:
            yield tab
        except Exception as error:
            error.add_note(f"The console's errors: {tab.errors}")
            raise
        assert not tab.errors, tab.errors
        elsewhere = [url for url in tab.requested if not url.startswith(f"{server.url}/")]
        assert tab.requested and not elsewhere, elsewhere
