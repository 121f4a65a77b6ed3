//! Finds and installs the libraries that the compiled engines open.
