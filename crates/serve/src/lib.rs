//! An HTTP server.
