//! What PostgreSQL stores, compares and gives back. These need a server.
