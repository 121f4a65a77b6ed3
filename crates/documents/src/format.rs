//! Tells a file's format from its name.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// How a file holds its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Text with no markup that is known.
    Text,
    /// CommonMark, with GitHub's tables, footnotes and task lists.
    Markdown,
    /// A web page.
    Html,
    /// JSON, JSON Lines, CSV, TSV or Parquet.
    Records,
}

impl Format {
    /// The format that the extension of `path` names, in any case and before any `.gz`.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match extension(path).as_str() {
            "" | "txt" | "text" | "rst" | "rest" | "adoc" | "asciidoc" | "org" | "textile"
            | "wiki" | "mediawiki" => Self::Text,
            "md" | "markdown" | "mdown" | "mkd" | "mdx" | "qmd" | "rmd" => Self::Markdown,
            "html" | "htm" | "xhtml" => Self::Html,
            "json" | "jsonl" | "ndjson" | "csv" | "tsv" | "parquet" => Self::Records,
            _ => return None,
        })
    }
}

/// The extension in lower case, before any `.gz`. It is empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    let is_gzipped = path.extension().is_some_and(|last| last.eq_ignore_ascii_case("gz"));
    let path = path.file_stem().filter(|_| is_gzipped).map_or(path, Path::new);
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
