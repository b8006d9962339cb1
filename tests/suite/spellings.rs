//! Numbers, times and encodings as people spell them.
