//! Reads folders of text, Markdown, HTML and records as passages.
