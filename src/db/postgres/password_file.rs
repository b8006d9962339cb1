//! `.pgpass`: lines of `host:port:database:user:password`, in which `*` matches anything.

use std::{os::unix::fs::PermissionsExt, path::Path};

/// The password of the first line that matches. As in libpq, a file that others can read is passed over.
pub(super) fn password(file: &Path, wanted: [&str; 4]) -> Option<Vec<u8>> {
    let is_private =
        std::fs::metadata(file).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o077 == 0);
    let content = is_private.then(|| std::fs::read(file).ok())??;
    let mut lines = content.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    lines.find_map(|line| {
        let mut fields = fields(line.strip_suffix(b"\r").unwrap_or(line)).into_iter();
        let matches = |wanted: &&str| fields.next().is_some_and(|field| field == b"*" || field == wanted.as_bytes());
        wanted.iter().all(matches).then(|| fields.next())?
    })
}

fn fields(line: &[u8]) -> Vec<Vec<u8>> {
    let (mut fields, mut field, mut bytes) = (Vec::new(), Vec::new(), line.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => field.push(bytes.next().unwrap_or(byte)),
            _ => field.push(byte),
        }
    }
    fields.push(field);
    fields
}
