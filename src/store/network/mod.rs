//! The kinds of server. A build without the feature `network` has only the means to say so.

#[cfg(feature = "network")]
mod s3;
#[cfg(feature = "network")]
mod sftp;
#[cfg(feature = "network")]
mod web;

use std::{path::Path, sync::Arc};

use super::{access::Access, interface::Store, location::Location};
use crate::domain::Result;

/// What the steps of one execution share, so that each doesn't have to log in again.
#[derive(Default)]
pub(crate) struct Connections {
    #[cfg(feature = "network")]
    sftp: Arc<sftp::Pool>,
    #[cfg(feature = "network")]
    instance_credentials: Arc<s3::InstanceCredentials>,
}

/// Contacts nothing yet. `folder` is where `ssh` runs.
#[cfg(feature = "network")]
pub(super) fn store(
    location: &Location,
    access: &Access,
    folder: &Path,
    connections: &Connections,
) -> Result<Arc<dyn Store>> {
    use super::location::Scheme;
    Ok(match location.scheme {
        Scheme::S3 => Arc::new(s3::Bucket::new(location.server, access, &connections.instance_credentials)?),
        Scheme::Sftp => Arc::new(sftp::Server::new(location, access, folder, &connections.sftp)?),
        Scheme::Web => Arc::new(web::Site::new(location, access)),
    })
}

#[cfg(not(feature = "network"))]
pub(super) fn store(_: &Location, _: &Access, _: &Path, _: &Connections) -> Result<Arc<dyn Store>> {
    Err(crate::domain::Error::fatal("this build of batch-tui lacks the cargo feature `network`")
        .hint("install it with its default features"))
}
