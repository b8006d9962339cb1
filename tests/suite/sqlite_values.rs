//! What SQLite stores, compares and gives back.
