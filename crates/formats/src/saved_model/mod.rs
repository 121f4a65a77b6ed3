//! SavedModel messages.
