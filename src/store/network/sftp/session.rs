//! One SFTP session: requests and their replies, of which many may be on their way.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    packet::{Answered, Attributes, Kind, Packet, Refusal, Reply, garbled},
    ssh::{Account, Ssh},
};
use crate::domain::{Error, Result, Stop};

/// Every server takes reads and writes of this size.
pub(super) const BLOCK_BYTES: usize = 32 << 10;
/// How many may await their replies.
pub(super) const BLOCKS_IN_FLIGHT: usize = 64;
const MAX_PACKET_BYTES: usize = 1 << 20;
/// A firewall may have forgotten a line that was idle for longer.
const KEEP_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Session {
    ssh: Ssh,
    account: Account,
    pub stop: Stop,
    extensions: HashSet<Vec<u8>>,
    last_id: u32,
    /// The requests whose replies haven't been taken, with those that have come.
    awaited: HashMap<u32, Option<Reply>>,
    incoming: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Session {
    fn start(account: &Account, stop: &Stop) -> Result<Self> {
        let mut session = Self {
            ssh: Ssh::start(account)?,
            account: account.clone(),
            stop: stop.clone(),
            extensions: HashSet::new(),
            last_id: 0,
            awaited: HashMap::new(),
            incoming: vec![0; MAX_PACKET_BYTES],
            unread: 0..0,
        };
        // The first packets have the version where others have their id.
        session.ssh.send(&Packet::new(Kind::Init).finish(3));
        let mut reply = session.next_packet()?.of_kind(Kind::Version)??;
        if reply.id != 3 {
            return Err(Error::fatal(format_args!("the server speaks version {} of SFTP, and not 3", reply.id)));
        }
        while reply.left() > 0 {
            session.extensions.insert(reply.bytes()?.into());
            reply.bytes()?;
        }
        Ok(session)
    }

    fn take(&mut self, count: usize) -> Result<&[u8]> {
        if self.unread.is_empty() || self.unread.start + count > self.incoming.len() {
            self.incoming.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        while self.unread.len() < count {
            self.unread.end += self.ssh.receive(&mut self.incoming[self.unread.end..], &self.stop)?;
        }
        self.unread.start += count;
        Ok(&self.incoming[self.unread.start - count..self.unread.start])
    }

    fn next_packet(&mut self) -> Result<Reply> {
        match u32::from_be_bytes(self.take(4)?.try_into()?) as usize {
            length @ ..=MAX_PACKET_BYTES => Reply::new(self.take(length)?.into()),
            _ => Err(garbled()),
        }
    }

    /// Gives the id under which its reply comes.
    pub fn send(&mut self, packet: Packet) -> u32 {
        self.last_id = self.last_id.wrapping_add(1);
        self.ssh.send(&packet.finish(self.last_id));
        self.awaited.insert(self.last_id, None);
        self.last_id
    }

    /// Replies may come in any order.
    pub fn reply(&mut self, id: u32, kind: Kind) -> Answered<Reply> {
        loop {
            if let Some(reply) = self.awaited.get_mut(&id).and_then(Option::take) {
                self.awaited.remove(&id);
                return reply.of_kind(kind);
            }
            let reply = self.next_packet()?;
            let place = self.awaited.get_mut(&reply.id).ok_or_else(garbled)?;
            *place = Some(reply);
        }
    }

    pub fn ask(&mut self, packet: Packet, kind: Kind) -> Answered<Reply> {
        let id = self.send(packet);
        self.reply(id, kind)
    }

    /// For a request that has only a status for an answer.
    pub fn order(&mut self, packet: Packet) -> Answered<()> {
        Ok(self.ask(packet, Kind::Status)?.map(drop))
    }

    pub fn handle(&mut self, opening: Packet) -> Answered<Vec<u8>> {
        match self.ask(opening, Kind::Handle)? {
            Ok(mut reply) => Ok(Ok(reply.bytes()?.into())),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    pub fn close(&mut self, handle: &[u8]) -> Result<()> {
        Ok(self.order(Packet::new(Kind::Close).bytes(handle))??)
    }

    /// Follows a link. None if there is no such file.
    pub fn attributes(&mut self, name: &str) -> Result<Option<Attributes>> {
        match self.ask(Packet::new(Kind::Stat).bytes(name), Kind::Attributes)? {
            Err(refusal) if refusal.code == Refusal::NO_SUCH_FILE => Ok(None),
            answered => answered?.attributes().map(Some),
        }
    }

    /// The start of a request, if the server has that extension.
    pub fn extended(&self, name: &str) -> Option<Packet> {
        self.extensions.contains(name.as_bytes()).then(|| Packet::new(Kind::Extended).bytes(name))
    }
}

/// The sessions that nobody is using, each with the time since when.
#[derive(Default)]
pub(in crate::store) struct Pool(Mutex<Vec<(Session, Instant)>>);

impl Pool {
    pub(super) fn take(&self, account: &Account, stop: &Stop) -> Result<Session> {
        let mut idle = self.0.lock();
        idle.retain_mut(|(session, since)| since.elapsed() < KEEP_IDLE && session.ssh.is_open());
        let found = idle.iter().position(|(session, _)| session.account == *account).map(|at| idle.remove(at).0);
        drop(idle);
        found.map_or_else(|| Session::start(account, stop), |session| Ok(Session { stop: stop.clone(), ..session }))
    }

    /// One that still awaits a reply is ended.
    pub(super) fn give_back(&self, session: Session) {
        if session.awaited.is_empty() {
            self.0.lock().push((session, Instant::now()));
        }
    }
}
