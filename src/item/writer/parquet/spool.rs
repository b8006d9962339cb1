//! The spool: a header, and then each item's packed values, each of them after its length.

use std::{
    collections::VecDeque,
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    thread::ScopedJoinHandle,
};

use bytes::Bytes;

use crate::{
    domain::{Error, Result, Type, Value},
    item::{
        Fields, Item,
        sets::packing::{Unpacker, pack_value},
        writer::entries::{LENGTH_BYTES, append_entry, damaged},
    },
};

/// A row group ends with the row that reaches either.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 8 << 20;
/// Each holds a row group, so this bounds the memory.
const MAX_THREADS: usize = 4;
/// Parquet counts a page's bytes in 31 bits.
const MAX_ITEM_BYTES: usize = 1 << 30;

/// Each field's name, and its type where that is known beforehand.
pub(super) type Header = Vec<(String, Option<Type>)>;

fn append_row(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
    append_entry(out, |out| {
        let start = out.len();
        fill(out);
        if out.len() - start > MAX_ITEM_BYTES {
            return Err(Error::invalid("the item holds over 1 GiB, which is too much for Parquet"));
        }
        Ok(())
    })
}

pub(super) fn append_header(fields: &Fields, out: &mut Vec<u8>) -> Result<()> {
    let header: Header = fields.iter().map(|field| (field.name.clone(), field.kind)).collect();
    let json = serde_json::to_vec(&header)?;
    append_row(out, |out| out.extend(json))
}

#[inline]
pub(super) fn append_item(item: &Item, out: &mut Vec<u8>) -> Result<()> {
    append_row(out, |out| item.iter().for_each(|(_, value)| pack_value(&value, out)))
}

/// The rows of one row group.
pub(super) struct Group {
    pub bytes: Bytes,
    /// Where each row's next value starts.
    pub places: Vec<u32>,
}

/// Gives the value at a place of a group's bytes, and moves the place on to the next.
#[inline(always)]
pub(super) fn take_value<'a>(bytes: &'a [u8], place: &mut u32) -> Result<Value<'a>> {
    let mut unpacker = Unpacker(&bytes[*place as usize..]);
    let value = unpacker.value("").ok_or_else(damaged)?;
    *place = (bytes.len() - unpacker.0.len()) as u32;
    Ok(value)
}

pub(super) struct Spool<'f> {
    reader: BufReader<&'f File>,
    length: u64,
    /// Empty if no item ever told the fields.
    pub header: Header,
}

impl<'f> Spool<'f> {
    pub fn from_start(mut file: &'f File) -> Result<Self> {
        file.rewind()?;
        let (reader, length) = (BufReader::with_capacity(128 << 10, file), file.metadata()?.len());
        let (mut spool, mut json) = (Self { reader, length, header: Header::new() }, Vec::new());
        if spool.read_row(&mut json)? {
            spool.header = serde_json::from_slice(&json).map_err(|_| damaged())?;
        }
        Ok(spool)
    }

    /// False at the end.
    #[inline]
    fn read_row(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut length = [0; LENGTH_BYTES];
        self.reader.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if let Some(row) = self.reader.buffer().get(..length) {
            out.extend_from_slice(row);
            self.reader.consume(length);
        } else if self.reader.by_ref().take(length as u64).read_to_end(out)? < length {
            return Err(damaged());
        }
        Ok(true)
    }

    fn next_group(&mut self) -> Result<Option<Group>> {
        let (mut bytes, mut places) =
            (Vec::with_capacity(self.length.min(GROUP_BYTES as u64 * 9 / 8) as usize), vec![]);
        while places.len() < GROUP_ROWS && bytes.len() < GROUP_BYTES {
            let place = bytes.len() as u32;
            if !self.read_row(&mut bytes)? {
                break;
            }
            places.push(place);
        }
        Ok((!places.is_empty()).then(|| Group { bytes: bytes.into(), places }))
    }

    /// Works on several row groups at once, and takes the results in order.
    pub fn for_each_group<T: Send>(
        mut self,
        work: impl Fn(Group) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (work, threads) = (&work, std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
        std::thread::scope(|scope| {
            let mut running = VecDeque::new();
            let mut finish = |thread: ScopedJoinHandle<Result<T>>| {
                take(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
            };
            while let Some(group) = self.next_group()? {
                if running.len() == threads {
                    running.pop_front().map_or(Ok(()), &mut finish)?;
                }
                let builder = std::thread::Builder::new().name("parquet".into());
                running.push_back(builder.spawn_scoped(scope, move || work(group))?);
            }
            running.into_iter().try_for_each(finish)
        })
    }
}
