//! Reads a file with many requests on their way, so that distance costs little.

use std::{collections::VecDeque, sync::Arc};

use super::{
    packet::{Attributes, Kind, Packet, Refusal, Reply, garbled},
    session::{BLOCK_BYTES, BLOCKS_IN_FLIGHT, Pool, Session},
};
use crate::{
    domain::Result,
    store::{
        interface::{Body, Fetched},
        version::changed,
    },
};

const FOR_READING: u32 = 1;

struct Asked {
    id: u32,
    offset: u64,
    length: u32,
}

struct OpenFile {
    session: Session,
    name: String,
    handle: Vec<u8>,
    at_open: Attributes,
    /// In the order of their offsets.
    asked: VecDeque<Asked>,
    next_offset: u64,
    /// How many are asked for at a time. It starts small, for a reader that wants only the header.
    window: usize,
}

struct Reading {
    /// None after its end.
    file: Option<OpenFile>,
    block: Option<Reply>,
    pool: Arc<Pool>,
}

pub(super) fn fetch(mut session: Session, pool: &Arc<Pool>, name: &str, offset: u64) -> Result<Fetched> {
    let handle = session.handle(Packet::new(Kind::Open).bytes(name).u32(FOR_READING).mode(None))??;
    let (name, at_open, asked) = (name.into(), Attributes::default(), VecDeque::new());
    let mut file = OpenFile { session, name, handle, at_open, asked, next_offset: offset, window: 2 };
    file.at_open = file.attributes()?;
    let (size, proof) = (file.at_open.size, file.at_open.stat().proof());
    Ok(Fetched { body: Box::new(Reading { file: Some(file), block: None, pool: pool.clone() }), offset, size, proof })
}

impl OpenFile {
    /// Those of the file that is open, whatever has become of its name, where the server tells them.
    fn attributes(&mut self) -> Result<Attributes> {
        match self.session.ask(Packet::new(Kind::StatHandle).bytes(&self.handle), Kind::Attributes)? {
            Ok(mut reply) => reply.attributes(),
            Err(_) => Ok(self.session.attributes(&self.name)?.unwrap_or_default()),
        }
    }

    fn ask(&mut self, offset: u64, length: u32) -> Asked {
        let id = self.session.send(Packet::new(Kind::Read).bytes(&self.handle).u64(offset).u32(length));
        Asked { id, offset, length }
    }

    /// A reply in which only the file's next bytes are left. None at its end.
    fn next_block(&mut self) -> Result<Option<Reply>> {
        while self.asked.len() < self.window {
            let asked = self.ask(self.next_offset, BLOCK_BYTES as u32);
            self.asked.push_back(asked);
            self.next_offset += BLOCK_BYTES as u64;
        }
        let Asked { id, offset, length } = self.asked.pop_front().ok_or_else(garbled)?;
        let mut reply = match self.session.reply(id, Kind::Data)? {
            Err(refusal) if refusal.code == Refusal::END => return self.end(offset).map(|()| None),
            answered => answered?,
        };
        let given = reply.u32()?;
        if !(1..=length).contains(&given) || given as usize != reply.left() {
            return Err(garbled());
        }
        if given < length {
            let rest = self.ask(offset + u64::from(given), length - given);
            self.asked.push_front(rest);
        }
        self.window = BLOCKS_IN_FLIGHT.min(self.window + 1);
        Ok(Some(reply))
    }

    /// A file that was written to meanwhile may have given bytes of two versions, or half a record.
    fn end(&mut self, length: u64) -> Result<()> {
        while let Some(asked) = self.asked.pop_front() {
            let _past_the_end = self.session.reply(asked.id, Kind::Data)?;
        }
        let (now, then) = (self.attributes()?, self.at_open);
        if (now.size, now.modified) != (then.size, then.modified) || then.size.is_some_and(|size| length < size) {
            return Err(changed().into());
        }
        self.session.close(&self.handle)
    }
}

impl Body for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if let Some(file) = &mut self.file
            && self.block.as_ref().is_none_or(|block| block.left() == 0)
        {
            self.block = file.next_block()?;
        }
        let Some(block) = &mut self.block else {
            self.file.take().into_iter().for_each(|file| self.pool.give_back(file.session));
            return Ok(0);
        };
        let count = block.left().min(buffer.len());
        buffer[..count].copy_from_slice(block.take(count)?);
        Ok(count)
    }
}
