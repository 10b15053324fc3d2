//! Kernel rewriters that count basic blocks.
