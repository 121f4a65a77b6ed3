//! Tokenizing and packing text for BERT-family encoders.
