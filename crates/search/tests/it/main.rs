//! Indexes of small folders, through the library.

mod answering;
mod answering_files;
mod damage;
mod released;
mod retrieval;
mod support;
mod updates;
mod vectors;
