//! Indexes of small folders, through the library.

mod damage;
mod retrieval;
mod support;
mod updates;
mod vectors;
