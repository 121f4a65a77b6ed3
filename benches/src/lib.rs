//! Benchmarks of Diptych beside its peers.
