//! The shared-memory protocol between agent and collector.
