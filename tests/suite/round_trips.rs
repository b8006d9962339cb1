//! Values of every type come back from each format and database as they went, or are refused.
