//! `index`, `search`, and `--index` for `answer` and `predict`.

mod answering;
mod indexing;
mod kills;
mod queries;
mod support;
