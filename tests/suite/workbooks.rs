//! Excel workbooks as people save them.
