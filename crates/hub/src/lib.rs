//! Model handles, downloads, the cache, importers and installed runtimes.

pub mod runtime;
mod tokenizer_import;
