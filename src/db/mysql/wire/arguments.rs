//! The values for one execution of a prepared statement.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use super::{bytes::put_counted, results::type_code};

const UNSIGNED: u8 = 0x80;

#[derive(Default)]
pub(in crate::db::mysql) struct Arguments {
    /// A bit for each.
    nulls: Vec<u8>,
    /// Two bytes for each.
    types: Vec<u8>,
    values: Vec<u8>,
}

impl Arguments {
    pub fn clear(&mut self) {
        self.nulls.clear();
        self.types.clear();
        self.values.clear();
    }

    pub fn count(&self) -> usize {
        self.types.len() / 2
    }

    pub fn bytes(&self) -> usize {
        self.nulls.len() + self.types.len() + self.values.len()
    }

    /// The end of the request.
    pub(super) fn parts(&self) -> [&[u8]; 4] {
        let types_follow: &[u8] = if self.types.is_empty() { &[] } else { &[1] };
        [&self.nulls, types_follow, &self.types, &self.values]
    }

    #[inline]
    fn add(&mut self, code: u8, flags: u8) -> &mut Vec<u8> {
        if self.count().is_multiple_of(8) {
            self.nulls.push(0);
        }
        self.types.extend_from_slice(&[code, flags]);
        &mut self.values
    }

    pub fn null(&mut self) {
        let at = self.count();
        self.add(type_code::NULL, 0);
        self.nulls[at / 8] |= 1 << (at % 8);
    }

    #[inline]
    pub fn int(&mut self, number: i64) {
        self.add(type_code::BIGINT, 0).extend_from_slice(&number.to_le_bytes());
    }

    pub fn unsigned(&mut self, number: u64) {
        self.add(type_code::BIGINT, UNSIGNED).extend_from_slice(&number.to_le_bytes());
    }

    pub fn double(&mut self, number: f64) {
        self.add(type_code::DOUBLE, 0).extend_from_slice(&number.to_le_bytes());
    }

    /// `write` appends its digits, of which there are at most 250.
    #[inline]
    pub fn decimal(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let values = self.add(type_code::DECIMAL, 0);
        let start = values.len();
        values.push(0);
        write(values);
        values[start] = (values.len() - start - 1) as u8;
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        put_counted(text.as_bytes(), self.add(type_code::VARCHAR, 0));
    }

    pub fn binary(&mut self, bytes: &[u8]) {
        put_counted(bytes, self.add(type_code::BLOB, 0));
    }

    /// Its year must be from 0 to 9999.
    #[inline]
    pub fn date(&mut self, day: NaiveDate) {
        put_day(4, day, self.add(type_code::DATE, 0));
    }

    /// Its year must be from 0 to 9999.
    pub fn clock(&mut self, clock: NaiveDateTime) {
        let values = self.add(type_code::DATETIME, 0);
        put_day(11, clock.date(), values);
        values.extend([clock.hour(), clock.minute(), clock.second()].map(|part| part as u8));
        values.extend((clock.nanosecond() / 1000).to_le_bytes());
    }
}

#[inline]
fn put_day(length: u8, day: NaiveDate, out: &mut Vec<u8>) {
    let [low, high] = (day.year() as u16).to_le_bytes();
    out.extend_from_slice(&[length, low, high, day.month() as u8, day.day() as u8]);
}
