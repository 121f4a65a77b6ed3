//! The fenced blocks of the README and of `docs/`. The examples' build script includes this file too.

use std::fs;
use std::path::Path;

/// One fenced block.
pub struct Block {
    /// The file's name without `.md`.
    pub page: String,
    /// The word after the opening fence.
    pub language: String,
    /// What stands between the fences.
    pub text: String,
}

/// Every block of the manual in the repository at `root`, page by page and in order.
pub fn blocks(root: &Path) -> Vec<Block> {
    let files = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages = Vec::from_iter(files.filter(|file| file.extension() == Some("md".as_ref())));
    pages.push(root.join("README.md"));
    pages.sort();
    let mut blocks = Vec::new();
    for page in pages {
        for fenced in fs::read_to_string(&page).unwrap().split("\n```").skip(1).step_by(2) {
            let (language, text) = fenced.split_once('\n').unwrap();
            let page = page.file_stem().unwrap().to_str().unwrap().to_owned();
            blocks.push(Block { page, language: language.into(), text: text.into() });
        }
    }
    blocks
}
