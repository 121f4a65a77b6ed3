//! Runs Diptych's tensor programs on TensorFlow.
