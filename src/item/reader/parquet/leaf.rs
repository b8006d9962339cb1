//! A leaf is a column as it is stored: the values of one primitive, and two levels for each place where one could be,
//! which say how much of its path is there and which list it goes on.

use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{ByteArray, DataType},
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::meaning::{Meaning, Stored};
use crate::{
    domain::{Error, Result},
    item::cell::Span,
};

const MAX_TEXT_BYTES: usize = 1 << 30;

enum Values {
    Bools(Vec<bool>),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    /// In the frame's text.
    Texts(Vec<Span>),
    Bytes(Vec<ByteArray>),
}

#[derive(Default)]
struct Levels {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

/// A leaf's part of some rows.
pub(super) struct Leaf {
    pub meaning: Meaning,
    /// The definition level of a place that has a value.
    full: i16,
    levels: Levels,
    values: Values,
}

impl Levels {
    fn read<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>, rows: usize) -> Result<Vec<T::T>> {
        let mut values = Vec::with_capacity(rows);
        let (found, _, places) =
            reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut values)?;
        // Levels that can only be 0 aren't stored.
        self.definitions.resize(places, 0);
        self.repetitions.resize(places, 0);
        if found == rows { Ok(values) } else { Err(Error::fatal("a column has fewer rows than its row group")) }
    }
}

/// Appends the values to the frame's text, unless one of them isn't UTF-8.
fn as_texts(values: &[ByteArray], text: &mut String) -> Result<Option<Vec<Span>>> {
    let length: usize = values.iter().map(ByteArray::len).sum();
    if text.len() + length > MAX_TEXT_BYTES {
        return Err(Error::fatal("a few neighbouring rows hold over 1 GiB of text"));
    }
    let (mut joined, mut spans) = (Vec::with_capacity(length), Vec::with_capacity(values.len()));
    for value in values.iter().map(ByteArray::data) {
        if value.first().is_some_and(|first| (0x80..0xc0).contains(first)) {
            return Ok(None);
        }
        let start = text.len() + joined.len();
        joined.extend_from_slice(value);
        spans.push(Span::of(start..start + value.len()));
    }
    let Ok(joined) = str::from_utf8(&joined) else { return Ok(None) };
    text.push_str(joined);
    Ok(Some(spans))
}

fn converted<S, T>(values: Vec<S>, convert: impl Fn(S) -> T) -> Vec<T> {
    values.into_iter().map(convert).collect()
}

impl Leaf {
    pub fn read(
        reader: &mut ColumnReader,
        meaning: Meaning,
        full: i16,
        rows: usize,
        text: &mut String,
    ) -> Result<Self> {
        use ColumnReader::*;
        let mut levels = Levels::default();
        let values = match reader {
            BoolColumnReader(reader) => Values::Bools(levels.read(reader, rows)?),
            Int32ColumnReader(reader) => Values::Ints(converted(levels.read(reader, rows)?, i64::from)),
            Int64ColumnReader(reader) => Values::Ints(levels.read(reader, rows)?),
            Int96ColumnReader(reader) => Values::Ints(converted(levels.read(reader, rows)?, |time| time.to_micros())),
            FloatColumnReader(reader) => Values::Floats(converted(levels.read(reader, rows)?, f64::from)),
            DoubleColumnReader(reader) => Values::Floats(levels.read(reader, rows)?),
            FixedLenByteArrayColumnReader(reader) => Values::Bytes(converted(levels.read(reader, rows)?, Into::into)),
            ByteArrayColumnReader(reader) => {
                let values = levels.read(reader, rows)?;
                let texts = if meaning == Meaning::Text { as_texts(&values, text)? } else { None };
                texts.map_or(Values::Bytes(values), Values::Texts)
            }
        };
        Ok(Self { meaning, full, levels, values })
    }

    /// About how much memory its cells will take, beyond the frame's text.
    pub fn bytes(&self) -> usize {
        const PLACE_BYTES: usize = 8;
        let own = if let Values::Bytes(values) = &self.values { values.iter().map(ByteArray::len).sum() } else { 0 };
        own + self.levels.definitions.len() * PLACE_BYTES
    }

    #[inline(always)]
    pub fn stored<'a>(&'a self, value: usize, text: &'a str) -> Stored<'a> {
        match &self.values {
            Values::Bools(values) => Stored::Bool(values[value]),
            Values::Ints(values) => Stored::Int(values[value]),
            Values::Floats(values) => Stored::Float(values[value]),
            Values::Texts(spans) => Stored::Text(&text[spans[value].range()]),
            Values::Bytes(values) => Stored::Bytes(values[value].data()),
        }
    }

    /// Where the value lies in the frame's text, if it does.
    #[inline(always)]
    pub fn span(&self, value: usize) -> Option<Span> {
        if let Values::Texts(spans) = &self.values { Some(spans[value]) } else { None }
    }

    /// A sum over the places of the first `rows`, each hashed with its row's number. So the sum over a whole input
    /// depends neither on how that was cut into frames, nor on how its files are packed.
    pub fn hash(&self, text: &str, rows_before: u64, rows: usize) -> u64 {
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (mut sum, mut begun, mut seed, mut values) = (0_u64, 0, 0_u64, 0);
        for (&definition, &repetition) in self.levels.definitions.iter().zip(&self.levels.repetitions) {
            if repetition == 0 {
                if begun == rows {
                    break;
                }
                begun += 1;
                seed = rows_before + begun as u64;
            }
            seed = seed.wrapping_mul(SPREAD) ^ ((definition as u64) << 16 | repetition as u64);
            let has_value = definition == self.full;
            sum = sum.wrapping_add(match has_value.then(|| self.stored(values, text)) {
                None => xxh3_64_with_seed(&[], !seed),
                Some(Stored::Bool(truth)) => xxh3_64_with_seed(&[truth.into()], seed),
                Some(Stored::Int(number)) => xxh3_64_with_seed(&number.to_le_bytes(), seed),
                Some(Stored::Float(number)) => xxh3_64_with_seed(&number.to_le_bytes(), seed),
                Some(Stored::Text(text)) => xxh3_64_with_seed(text.as_bytes(), seed),
                Some(Stored::Bytes(bytes)) => xxh3_64_with_seed(bytes, seed),
            });
            values += usize::from(has_value);
        }
        sum
    }
}

/// Goes through a leaf's places.
pub(super) struct LeafCursor<'a> {
    pub leaf: &'a Leaf,
    place: usize,
    values: usize,
}

impl<'a> LeafCursor<'a> {
    pub fn new(leaf: &'a Leaf) -> Self {
        Self { leaf, place: 0, values: 0 }
    }

    /// Of the next place; 0 after the last.
    #[inline(always)]
    pub fn definition(&self) -> i16 {
        self.leaf.levels.definitions.get(self.place).copied().unwrap_or(0)
    }

    pub fn repetition(&self) -> i16 {
        self.leaf.levels.repetitions.get(self.place).copied().unwrap_or(0)
    }

    /// Passes a place, and gives the number of its value if it has one.
    #[inline(always)]
    pub fn take(&mut self) -> Option<usize> {
        let has_value = self.definition() == self.leaf.full;
        self.place += 1;
        self.values += usize::from(has_value);
        has_value.then(|| self.values - 1)
    }
}
