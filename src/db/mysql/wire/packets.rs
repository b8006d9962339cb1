//! Messages as numbered packets, in the clear or in TLS.

use std::io::{self, BufReader, Read, Write};

use rustls::{ClientConnection, StreamOwned};

use super::{
    bytes::malformed,
    socket::{Socket, classify},
};
use crate::domain::{Error, Result};

/// A packet of this length is continued by another, if only an empty one.
const FULL_PACKET: usize = 0xff_ffff;
/// The most that a server's `max_allowed_packet` can be.
pub(super) const LONGEST_MESSAGE: usize = 1 << 30;
const READ_BUFFER: usize = 64 << 10;

enum Stream {
    Plain(Socket),
    Tls(Box<StreamOwned<ClientConnection, Socket>>),
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

pub(super) struct Channel {
    stream: BufReader<Stream>,
    /// The number of the next packet in this exchange.
    sequence: u8,
    unsent: Vec<u8>,
    /// The last message that was received.
    pub message: Vec<u8>,
    is_lost: bool,
}

impl Channel {
    pub fn new(socket: Socket) -> Self {
        let stream = BufReader::with_capacity(READ_BUFFER, Stream::Plain(socket));
        Self { stream, sequence: 0, unsent: Vec::new(), message: Vec::new(), is_lost: false }
    }

    /// Whatever came in the clear and wasn't read is dropped.
    pub fn encrypt(self, mut connection: ClientConnection) -> Result<Self> {
        let Stream::Plain(mut socket) = self.stream.into_inner() else { return Err(malformed()) };
        connection.complete_io(&mut socket).map_err(classify)?;
        let stream = Stream::Tls(Box::new(StreamOwned::new(connection, socket)));
        Ok(Self { stream: BufReader::with_capacity(READ_BUFFER, stream), ..self })
    }

    pub fn socket(&mut self) -> &mut Socket {
        match self.stream.get_mut() {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => &mut stream.sock,
        }
    }

    /// Queues the first message of an exchange, which is made of these parts.
    pub fn request(&mut self, parts: &[&[u8]]) {
        self.sequence = 0;
        self.reply(parts);
    }

    /// Queues the next message of this exchange.
    pub fn reply(&mut self, parts: &[&[u8]]) {
        frame(parts, &mut self.sequence, &mut self.unsent);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.unless_lost(|channel| {
            let writer: &mut dyn Write = match channel.stream.get_mut() {
                Stream::Plain(socket) => socket,
                Stream::Tls(stream) => stream,
            };
            if !channel.unsent.is_empty() {
                writer.write_all(&channel.unsent).and_then(|()| writer.flush()).map_err(classify)?;
                channel.unsent.clear();
            }
            Ok(())
        })
    }

    /// Sends what is queued, and waits for the next `message`.
    pub fn receive(&mut self) -> Result<()> {
        self.flush()?;
        self.unless_lost(|channel| {
            channel.sequence = gather(&mut channel.stream, &mut channel.message)?.wrapping_add(1);
            Ok(())
        })
    }

    /// After a failure nobody knows where in an exchange the connection stands, so it is never used again.
    fn unless_lost(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.is_lost {
            self.unsent.clear();
            return Err(Error::transient("the connection was lost"));
        }
        work(self).inspect_err(|_| self.give_up())
    }

    pub fn give_up(&mut self) {
        self.is_lost = true;
        self.socket().close();
    }
}

fn frame(parts: &[&[u8]], sequence: &mut u8, out: &mut Vec<u8>) {
    let mut header = |left: usize, out: &mut Vec<u8>| {
        out.extend_from_slice(&left.min(FULL_PACKET).to_le_bytes()[..3]);
        out.push(std::mem::replace(sequence, sequence.wrapping_add(1)));
    };
    let (mut left, mut room) = (parts.iter().map(|part| part.len()).sum(), FULL_PACKET);
    header(left, out);
    for mut part in parts.iter().copied() {
        while let Some(filling) = part.split_off(..room) {
            out.extend_from_slice(filling);
            (left, room) = (left - room, FULL_PACKET);
            header(left, out);
        }
        out.extend_from_slice(part);
        (left, room) = (left - part.len(), room - part.len());
    }
}

/// Reads the packets of one message, and gives the number of the last.
fn gather(stream: &mut dyn Read, message: &mut Vec<u8>) -> Result<u8> {
    message.clear();
    loop {
        let mut header = [0; 4];
        stream.read_exact(&mut header).map_err(classify)?;
        let (start, length) = (message.len(), u32::from_le_bytes(header) as usize & FULL_PACKET);
        if start + length > LONGEST_MESSAGE {
            return Err(malformed());
        }
        message.resize(start + length, 0);
        stream.read_exact(&mut message[start..]).map_err(classify)?;
        if length < FULL_PACKET {
            return Ok(header[3]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_length_is_gathered_as_it_was_framed() {
        for (length, packets) in [(0, 1), (FULL_PACKET - 1, 1), (FULL_PACKET, 2), (2 * FULL_PACKET + 1, 3)] {
            let sent: Vec<u8> = b"0123456".repeat(length / 7 + 1)[..length].into();
            let (mut framed, mut received) = (Vec::new(), vec![9]);
            frame(&[&sent[..length / 3], &[], &sent[length / 3..]], &mut 0, &mut framed);
            assert_eq!(framed.len(), length + 4 * packets);
            assert_eq!(usize::from(gather(&mut framed.as_slice(), &mut received).unwrap()), packets - 1);
            assert!(received == sent);
        }
    }
}
