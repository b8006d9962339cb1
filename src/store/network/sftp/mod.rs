//! Files on an SFTP server, reached through the system's `ssh`.

mod packet;
mod reading;
mod session;
mod ssh;
mod writing;

use std::{path::Path, sync::Arc};

use packet::{Attributes, Kind, Packet, Refusal};
use percent_encoding::percent_decode_str;
pub(super) use session::Pool;
use session::Session;
use ssh::Account;

use crate::{
    domain::{Error, Result},
    store::{
        access::Access,
        interface::{Fetched, Listed, Stat, Store, Upload},
        location::Location,
    },
};

pub(super) struct Server {
    account: Account,
    access: Access,
    pool: Arc<Pool>,
}

impl Server {
    pub fn new(location: &Location, access: &Access, folder: &Path, pool: &Arc<Pool>) -> Result<Self> {
        let (host, port) = location.host_and_port();
        let login = location.login.unwrap_or_default();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decoded = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) if !text.contains(char::is_control) => Ok(Some(text.into_owned()).filter(|text| !text.is_empty())),
            _ => Err(Error::fatal("the URL's user or password is not plain text").hint("write a % in it as %25")),
        };
        // These differ from step to step, and would keep steps from sharing a session.
        let env = access.env.iter().filter(|(name, _)| !matches!(name.as_str(), "BATCH_STEP" | "BATCH_OUTPUT"));
        let account = Account {
            command: access.variable("BATCH_TUI_SSH"),
            host: host.into(),
            port: port.map(String::from),
            user: decoded(user)?,
            password: decoded(password)?,
            folder: folder.into(),
            env: env.cloned().collect(),
        };
        Ok(Self { account, access: access.clone(), pool: pool.clone() })
    }

    /// A session that has met an error is ended, since it may have left a file open.
    fn in_session<T>(&self, work: impl Fn(&mut Session) -> Result<T>) -> Result<T> {
        self.access.persist(|| {
            let mut session = self.pool.take(&self.account, &self.access.stop)?;
            work(&mut session).inspect(|_| self.pool.give_back(session))
        })
    }
}

/// The names in a folder, with attributes that are a link's own.
fn read_folder(session: &mut Session, folder: &str) -> Result<Vec<(Vec<u8>, Attributes)>> {
    let handle = match session.handle(Packet::new(Kind::OpenFolder).bytes(folder))? {
        Err(refusal) if refusal.code == Refusal::NO_SUCH_FILE => return Ok(Vec::new()),
        opened => opened?,
    };
    let mut entries = Vec::new();
    loop {
        let mut names = match session.ask(Packet::new(Kind::ReadFolder).bytes(&handle), Kind::Names)? {
            Err(refusal) if refusal.code == Refusal::END => return session.close(&handle).map(|()| entries),
            answered => answered?,
        };
        for _ in 0..names.u32()? {
            let name = names.bytes()?.into();
            let _as_ls_shows_it = names.bytes()?;
            entries.push((name, names.attributes()?));
        }
    }
}

impl Store for Server {
    fn stat(&self, name: &str) -> Result<Option<Stat>> {
        let name = if name.is_empty() { "/" } else { name };
        Ok(self.in_session(|session| session.attributes(name))?.map(Attributes::stat))
    }

    fn list(&self, folder: &str, prefix: &str) -> Result<Vec<Listed>> {
        self.in_session(|session| {
            let mut listed = Vec::new();
            for (name, own) in read_folder(session, folder)? {
                // One that isn't UTF-8 is still listed, so that reading it fails and it isn't passed over unseen.
                let name = String::from_utf8_lossy(&name).into_owned();
                // A name with a slash in it would lead out of the folder.
                if !name.starts_with(prefix) || name.contains('/') {
                    continue;
                }
                let is_told = !own.is_link() && own.mode.is_some();
                let found = if is_told { Some(own) } else { session.attributes(&format!("{folder}{name}"))? };
                listed.push(Listed { name, stat: found.unwrap_or(own).stat(), is_link: own.is_link() });
            }
            Ok(listed)
        })
    }

    fn fetch(&self, name: &str, offset: u64) -> Result<Fetched> {
        reading::fetch(self.pool.take(&self.account, &self.access.stop)?, &self.pool, name, offset)
    }

    fn put(&self, name: &str, upload: &Upload) -> Result<bool> {
        self.in_session(|session| writing::put(session, name, upload))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.in_session(|session| Ok(writing::remove(session, name)??))
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        self.in_session(|session| {
            // Not every server keeps to the rule that a rename replaces nothing.
            if session.attributes(to)?.is_some() {
                // The answer to an earlier try may have been lost.
                return Ok(session.attributes(from)?.is_none());
            }
            writing::create_folders_for(session, to)?;
            Ok(writing::rename(session, from, to)?.is_ok())
        })
    }
}
