//! Puts a file in a bucket: a small one at once, a large one in parts. Either way S3 shows it only when it is whole.

use std::{
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
};

use ring::digest;

use super::{
    answer::{Answered, NOT_IMPLEMENTED, accepted, document},
    endpoint::{Call, Endpoint},
    signing::sha256,
};
use crate::{
    domain::{Error, Result, crash_point, text::hex},
    http::{Payload, Response},
    store::{access::Access, interface::Upload},
};

/// What is sent again after a lost connection.
const PART_BYTES: u64 = 16 << 20;
const MAX_PARTS: u64 = 10_000;
/// Tells whether an upload went through, when the answer to its completion was lost.
const UPLOAD_HEADER: &str = "x-amz-meta-batch-tui-upload";
const NAME_TAKEN: u16 = 412;

pub(super) struct Uploader<'a> {
    pub endpoint: &'a Endpoint,
    pub access: &'a Access,
    pub name: &'a str,
    pub upload: &'a Upload<'a>,
}

fn parts(length: u64) -> impl Iterator<Item = Range<u64>> {
    let size = PART_BYTES.max(length.div_ceil(MAX_PARTS));
    (0..length.div_ceil(size)).map(move |part| part * size..length.min((part + 1) * size))
}

impl Uploader<'_> {
    /// False if the name is taken, and it may not replace.
    pub fn run(&self) -> Result<bool> {
        if self.upload.length <= PART_BYTES {
            let put = |headers| self.send_part(Call { headers, ..self.call("PUT", &[]) }, 0..self.upload.length);
            return self.unless_taken(&|headers| Ok(accepted(put(headers)?).map(drop)));
        }
        // The server keeps the parts of a killed upload, and charges for them. Not every role may list them.
        let _ = self.abort_earlier_uploads();
        let own = uuid::Uuid::new_v4().simple().to_string();
        let id: String = self.access.persist(|| {
            let call =
                Call { headers: vec![(UPLOAD_HEADER.into(), own.clone())], ..self.call("POST", &[("uploads", "")]) };
            Ok(document(self.endpoint.send(call)?, "InitiateMultipartUploadResult")??.require("UploadId")?.into())
        })?;
        let completed = self.send_parts(&id).and_then(|list| self.complete(&id, &list, &own));
        if completed != Ok(true) {
            let _ = self.abort(&id);
        }
        completed
    }

    fn call<'c>(&'c self, method: &'c str, query: &'c [(&'c str, &'c str)]) -> Call<'c> {
        Call { method, name: self.name, query, headers: Vec::new() }
    }

    /// Makes the request that shows the object, with the headers that keep it from replacing another.
    fn unless_taken(&self, request: &dyn Fn(Vec<(String, String)>) -> Answered<()>) -> Result<bool> {
        if self.upload.replaces {
            return self.access.persist(|| Ok(request(Vec::new())??)).map(|()| true);
        }
        self.access.persist(|| match request(vec![("if-none-match".into(), "*".into())])? {
            Err(refusal) if refusal.status == NAME_TAKEN => Ok(false),
            // With such a server it has to do that the name was free a moment ago.
            Err(refusal) if refusal.status == NOT_IMPLEMENTED => Ok(request(Vec::new())?.map(|()| true)?),
            answered => Ok(answered.map(|()| true)?),
        })
    }

    /// The bytes are read twice, so that none have to be held.
    fn send_part(&self, call: Call, part: Range<u64>) -> Result<Response> {
        let bytes = || Part { file: self.upload.file, left: part.clone() };
        let (mut hashed, mut hasher, mut buffer) = (bytes(), digest::Context::new(&digest::SHA256), vec![0; 64 << 10]);
        while let count @ 1.. = hashed.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        let hash = hex(hasher.finish().as_ref());
        self.endpoint.send_with(call, Payload::Stream(&mut bytes(), part.end - part.start), &hash)
    }

    /// Gives the list that completes the upload.
    fn send_parts(&self, id: &str) -> Result<String> {
        let mut list = String::new();
        for (number, part) in (1..).zip(parts(self.upload.length)) {
            let number = u32::to_string(&number);
            let query = [("partNumber", number.as_str()), ("uploadId", id)];
            let send = || Ok(accepted(self.send_part(self.call("PUT", &query), part.clone())?)?);
            let response = self.access.persist(send)?;
            let tag = response.header("etag").ok_or_else(|| Error::fatal("the server gives a part no ETag"))?;
            let tag = quick_xml::escape::escape(tag);
            list += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
            crash_point("part-uploaded");
        }
        Ok(format!("<CompleteMultipartUpload>{list}</CompleteMultipartUpload>"))
    }

    fn complete(&self, id: &str, list: &str, own: &str) -> Result<bool> {
        let query = [("uploadId", id)];
        self.unless_taken(&|headers| {
            let (call, list) = (Call { headers, ..self.call("POST", &query) }, list.as_bytes());
            let response = self.endpoint.send_with(call, Payload::Bytes(list), &sha256(list))?;
            let is_there =
                || Result::<_>::Ok(self.endpoint.send(self.call("HEAD", &[]))?.header(UPLOAD_HEADER) == Some(own));
            match document(response, "CompleteMultipartUploadResult")? {
                Err(refusal) if refusal.code == "NoSuchUpload" && is_there()? => Ok(Ok(())),
                answered => Ok(answered.map(drop)),
            }
        })
    }

    fn abort_earlier_uploads(&self) -> Result<()> {
        let key = &self.name[1..];
        let call = Call { method: "GET", query: &[("uploads", ""), ("prefix", key)], ..Call::default() };
        let listing = document(self.endpoint.send(call)?, "ListMultipartUploadsResult")??;
        let mut earlier = listing.all("Upload").filter(|upload| upload.get("Key") == Some(key));
        earlier.try_for_each(|upload| self.abort(upload.require("UploadId")?))
    }

    fn abort(&self, id: &str) -> Result<()> {
        self.endpoint.send(self.call("DELETE", &[("uploadId", id)])).map(drop)
    }
}

struct Part<'f> {
    file: &'f std::fs::File,
    left: Range<u64>,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.left.end - self.left.start).min(buffer.len() as u64) as usize;
        self.file.read_exact_at(&mut buffer[..count], self.left.start)?;
        self.left.start += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_a_file_of_any_size_within_the_limits_of_s3() {
        for length in [PART_BYTES + 1, 6 << 30, PART_BYTES * MAX_PARTS + 1, 5 << 40] {
            let parts: Vec<_> = parts(length).collect();
            assert!(parts.len() as u64 <= MAX_PARTS && (5 << 20..=5 << 30).contains(&parts[0].end));
            assert!(parts.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert_eq!((parts[0].start, parts.last().unwrap().end), (0, length));
        }
    }
}
