//! Handles, imports, downloads and the cache, through the crate's public API.

mod archives;
mod cache;
mod downloads;
mod folders;
mod import;
mod mock;
mod notices;
mod pairing;
mod pretrained;
mod sentence_transformers;
mod support;
