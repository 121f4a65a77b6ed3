//! Indexes documents, searches them, and answers questions from them.
