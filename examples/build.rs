//! Turns each Rust block of the manual into a function, for `tests/manual.rs`.

#[path = "../proptests/src/manual/blocks.rs"]
mod blocks;

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=../README.md\ncargo::rerun-if-changed=../docs");
    let entries =
        blocks::blocks(Path::new("..")).into_iter().filter(|block| block.language == "rust");
    let entries = entries.map(|block| {
        // A block is a whole program, or the body of one.
        let call = if block.text.contains("fn main()") { "main()?;" } else { "" };
        format!("({:?}, || {{\n{}\n{call}\nOk(())\n}}),\n", block.page, block.text)
    });
    let file = Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("manual.rs");
    std::fs::write(file, format!("&[\n{}]", String::from_iter(entries))).unwrap();
}
