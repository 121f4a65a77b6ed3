//! Compiled fine-tuning steps and their checkpoints.
