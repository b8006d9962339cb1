//! Files as bytes, below every format: finding them, reading them, and making them durable.

mod input;
mod paths;

pub(crate) use input::Input;
pub(crate) use paths::{
    at_least_one, create_folders, is_glob, is_gzip, local_path, matching, real_path, shown, start_writing_back,
    sync_folder_of,
};
