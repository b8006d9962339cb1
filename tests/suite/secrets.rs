//! Secrets stay out of all that is stored or shown, and change nothing that is read back.
