//! Runs Diptych's tensor programs on XLA's PJRT plugins.
