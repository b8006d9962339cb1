//! Uploads a file under a hidden name, and renames it when it is whole.

use std::{collections::VecDeque, os::unix::fs::FileExt};

use super::{
    packet::{Answered, Kind, Packet, Refusal},
    session::{BLOCK_BYTES, BLOCKS_IN_FLIGHT, Session},
};
use crate::{
    domain::{At, Error, ErrorKind, Result, crash_point},
    store::interface::Upload,
};

/// For writing, created, and not there before.
const AS_NEW_FILE: u32 = 0x02 | 0x08 | 0x20;

fn folder_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// False if the name is taken, and it may not replace.
pub(super) fn put(session: &mut Session, name: &str, upload: &Upload) -> Result<bool> {
    let old = session.attributes(name)?;
    match old {
        Some(_) if !upload.replaces => return Ok(false),
        Some(old) if old.stat().is_folder => return Err(Error::fatal("it is a folder")),
        Some(_) => {}
        None => create_folders_for(session, name)?,
    }
    let hidden = format!("{}/.{:016x}.part", folder_of(name), upload.mark);
    // The ssh of a killed run may still be writing to the earlier one.
    remove(session, &hidden)??;
    let written = write(session, &hidden, upload, old.and_then(|old| old.mode));
    let placed = written.and_then(|()| match upload.replaces {
        true => replace(session, &hidden, name).map(|()| true),
        false => match rename(session, &hidden, name)? {
            Err(_) if session.attributes(name)?.is_some() => Ok(false),
            renamed => Ok(renamed.map(|()| true)?),
        },
    });
    if placed.as_ref().map_or_else(|error| error.kind() == ErrorKind::Fatal, |is_placed| !is_placed) {
        let _ = remove(session, &hidden);
    }
    placed
}

/// `mode` is that of the file which it is to replace.
fn write(session: &mut Session, name: &str, upload: &Upload, mode: Option<u32>) -> Result<()> {
    let opening = Packet::new(Kind::Open).bytes(name).u32(AS_NEW_FILE).mode(mode);
    let handle = session.handle(opening)?.at("can't create a file in its folder")?;
    let (mut unanswered, mut block) = (VecDeque::new(), vec![0; BLOCK_BYTES]);
    for offset in (0..upload.length).step_by(BLOCK_BYTES) {
        let block = &mut block[..(upload.length - offset).min(BLOCK_BYTES as u64) as usize];
        upload.file.read_exact_at(block, offset)?;
        unanswered.push_back(session.send(Packet::new(Kind::Write).bytes(&handle).u64(offset).bytes(block)));
        if unanswered.len() == BLOCKS_IN_FLIGHT
            && let Some(oldest) = unanswered.pop_front()
        {
            session.reply(oldest, Kind::Status)??;
        }
    }
    for id in unanswered {
        session.reply(id, Kind::Status)??;
    }
    if mode.is_some() {
        // The server's umask has taken from the mode. Some servers allow no change to it.
        let _refused = session.order(Packet::new(Kind::SetStatHandle).bytes(&handle).mode(mode))?;
    }
    if let Some(sync) = session.extended("fsync@openssh.com") {
        match session.order(sync.bytes(&handle))? {
            Err(refusal) if !refusal.is_about_the_request() => return Err(refusal.into()),
            _ => {}
        }
    }
    session.close(&handle).inspect(|()| crash_point("part-uploaded"))
}

fn replace(session: &mut Session, from: &str, to: &str) -> Result<()> {
    if let Some(renaming) = session.extended("posix-rename@openssh.com") {
        match session.order(renaming.bytes(from).bytes(to))? {
            Err(refusal) if refusal.is_about_the_request() => {}
            renamed => return Ok(renamed?),
        }
    }
    // The protocol's own rename replaces nothing, so for a moment there is no file. The old one is kept until then.
    let old = format!("{from}.old");
    if session.attributes(to)?.is_some() {
        remove(session, &old)??;
        rename(session, to, &old)??;
    }
    if let Err(refusal) = rename(session, from, to)? {
        let _restored = rename(session, &old, to)?;
        return Err(refusal.into());
    }
    Ok(remove(session, &old)??)
}

pub(super) fn rename(session: &mut Session, from: &str, to: &str) -> Answered<()> {
    session.order(Packet::new(Kind::Rename).bytes(from).bytes(to))
}

/// A file that isn't there is no error. Nothing is asked of a server then, since some allow no removing at all.
pub(super) fn remove(session: &mut Session, name: &str) -> Answered<()> {
    if session.attributes(name)?.is_none() {
        return Ok(Ok(()));
    }
    Ok(match session.order(Packet::new(Kind::Remove).bytes(name))? {
        Err(refusal) if refusal.code == Refusal::NO_SUCH_FILE => Ok(()),
        answered => answered,
    })
}

pub(super) fn create_folders_for(session: &mut Session, name: &str) -> Result<()> {
    let folder = folder_of(name);
    if folder.is_empty() || session.attributes(folder)?.is_some() {
        return Ok(());
    }
    create_folders_for(session, folder)?;
    match session.order(Packet::new(Kind::MakeFolder).bytes(folder).mode(None))? {
        // Another partition may have been quicker.
        Err(refusal) if session.attributes(folder)?.is_none() => Err(refusal).at(format_args!("can't create {folder}")),
        _ => Ok(()),
    }
}
