//! A reader for each format, which finds a source's blocks and headings.

mod elements;
mod front_matter;
pub(crate) mod html;
pub(crate) mod markdown;
mod tags;
pub(crate) mod text;
