"""The articles and questions of a SQuAD-style file, and the articles as files of several formats."""

import gzip
import html
import json
import random
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

SQUAD = {"dev": "squad/dev-v1.1.json.gz", "train": "squad/train-v1.1-part.json.gz"}
CMRC = {"dev": "cmrc2018/cmrc2018_dev.json.gz", "train": "cmrc2018/cmrc2018_train.json.gz"}
MARKDOWN_PUNCTUATION = r"[\\`*_\[\]<>&#~|$]"
LINE_WIDTH = 72


@dataclass(frozen=True)
class Article:
    number: int
    title: str
    paragraphs: list[str]


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    answers: list[str]
    article: int
    paragraph: int
    """Its paragraph's place in that article."""

    def is_answered_in(self, text: str) -> bool:
        return any(answer in one_line(text) for answer in self.answers)


def one_line(text: str) -> str:
    return " ".join(text.split())


def read(source: Path) -> tuple[list[Article], list[Question]]:
    """The questions are shuffled with a fixed seed, so that the first few are a sample."""
    articles, questions = [], []
    for number, article in enumerate(json.loads(gzip.decompress(source.read_bytes()))["data"]):
        title = unquote(article["title"]).replace("_", " ")
        articles.append(Article(number, title, [one_line(part["context"]) for part in article["paragraphs"]]))
        for place, paragraph in enumerate(article["paragraphs"]):
            for asked in paragraph["qas"]:
                answers = [one_line(answer["text"]) for answer in asked["answers"]]
                questions.append(Question(asked["id"], asked["question"].strip(), answers, number, place))
    random.Random(0).shuffle(questions)
    return articles, questions


@dataclass(frozen=True)
class Format:
    suffix: str
    head: Callable[[str], str]
    """What stands before the paragraphs, given the title."""
    paragraph: Callable[[str], str]
    without_markup: Callable[[str], str]
    """The text that a slice of such a file stands for."""


def escape_markdown(text: str) -> str:
    return re.sub(MARKDOWN_PUNCTUATION, r"\\\g<0>", text)


def wrap(text: str, line_end: str) -> str:
    return line_end.join(textwrap.wrap(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False))


def html_paragraph(text: str) -> str:
    """Wrapped lines, with an entity for every character beyond ASCII, and tags around or inside a third of the words."""
    generator = random.Random(text)

    def escape(part: str) -> str:
        return html.escape(part).encode("ascii", "xmlcharrefreplace").decode()

    def mark_up(word: re.Match[str]) -> str:
        first, rest = escape(word[0][0]), escape(word[0][1:])
        marked = [f"<em>{first}{rest}</em>", f'<a href="/wiki?a=1&amp;b">{first}{rest}</a>', f"<b>{first}</b>{rest}"]
        return generator.choice(marked) if generator.random() < 1 / 3 else first + rest

    return "<p>" + re.sub(r"\S+", mark_up, wrap(text, "\n")) + "</p>\n"


def html_text(markup: str) -> str:
    pieces = []

    class Collector(HTMLParser):
        def handle_data(self, data: str) -> None:
            pieces.append(data)

    collector = Collector()
    collector.feed(markup)
    collector.close()
    return "".join(pieces)


FORMATS = {
    "markdown": Format(
        ".md",
        lambda title: f"# {escape_markdown(title)}\n\n",
        lambda text: f"{escape_markdown(text)}\n\n",
        lambda markup: re.sub(rf"\\({MARKDOWN_PUNCTUATION})", r"\1", markup),
    ),
    # Plain text has no headings, so these two lack the title.
    "text": Format(".txt", lambda _: "", lambda text: f"{text}\n\n", str),
    "crlf": Format(".txt", lambda _: "", lambda text: wrap(text, "\r\n") + "\r\n\r\n", str),
    "html": Format(
        ".html",
        lambda title: f'<!DOCTYPE html>\n<meta charset="utf-8">\n<h1>{html.escape(title)}</h1>\n',
        html_paragraph,
        html_text,
    ),
}


@dataclass(frozen=True)
class File:
    text: str
    paragraphs: list[range]
    """The code points of each paragraph."""


def write(articles: list[Article], form: Format, folder: Path) -> dict[int, File]:
    """Saves each article under its number, so that no file's name gives its title away."""
    folder.mkdir(parents=True)
    files = {}
    for article in articles:
        text, ranges = form.head(article.title), []
        for paragraph in map(form.paragraph, article.paragraphs):
            ranges.append(range(len(text), len(text) + len(paragraph)))
            text += paragraph
        (folder / f"{article.number}{form.suffix}").write_bytes(text.encode())
        files[article.number] = File(text, ranges)
    return files
