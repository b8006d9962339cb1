//! Warnings, hints and the kinds of failures.
