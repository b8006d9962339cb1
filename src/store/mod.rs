//! Files as bytes, below every format: finding them, reading them, and making them durable.

mod paths;

pub(crate) use paths::{at_least_one, is_glob, is_gzip, local_path, matching, real_path, shown, sync_folder_of};
