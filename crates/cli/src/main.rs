//! The `diptych` command line.

fn main() {}
