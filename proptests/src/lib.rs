//! Seeded property tests across Diptych's crates.
