//! Handles, imports, downloads and the cache, through the crate's public API.

mod archives;
mod cache;
mod checkpoints;
mod downloads;
mod errors;
mod folders;
mod import;
mod limits;
mod mock;
mod notices;
mod packing;
mod pairing;
mod pretrained;
mod sentence_transformers;
mod sentencepiece;
mod support;
mod tf_hub;
mod urls;
