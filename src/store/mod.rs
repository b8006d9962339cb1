//! Files as bytes, below every format: finding them, reading them, and making them durable, here or on a server.

mod access;
mod archive;
mod confinement;
mod download;
mod globbing;
mod input;
mod interface;
mod local_glob;
mod location;
mod moving;
mod network;
mod packing;
mod paths;
mod stores;
mod syncing;
mod version;

pub(crate) use archive::{Member, is_archive, members};
pub(crate) use confinement::{Breaches, Confinement};
pub(crate) use input::Input;
pub(crate) use location::is_url;
pub(crate) use moving::Moved;
pub(crate) use network::Connections;
pub(crate) use packing::Packing;
pub(crate) use paths::{
    create_folders, is_glob, local_path, locate, real_path, shown, start_writing_back, sync_folder_of, would_match,
};
pub(crate) use stores::Stores;
pub(crate) use syncing::{FEW_FILES, sync_files_in, sync_folders};
