//! Converts a Hugging Face tokenizer's files into a preprocessor artifact.
