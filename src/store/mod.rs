//! Files as bytes, below every format: finding them, reading them, and making them durable.

mod archive;
mod input;
mod packing;
mod paths;
mod syncing;
mod version;

pub(crate) use archive::{Member, is_archive, members};
pub(crate) use input::Input;
pub(crate) use packing::Packing;
pub(crate) use paths::{
    at_least_one, create_folders, is_glob, local_path, matching, real_path, shown, start_writing_back, sync_folder_of,
};
pub(crate) use syncing::{FEW_FILES, sync_files_in, sync_folders};
