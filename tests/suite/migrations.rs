//! A released repository is upgraded whole.
