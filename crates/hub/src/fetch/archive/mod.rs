//! Archives of models: `.tar.gz`, `.tar` and `.zip`.

mod destination;
mod pack;
mod unpack;

pub(crate) use pack::pack;
pub(super) use unpack::unpack;
