//! A Parquet file can't be cut back, and its types depend on all its values. So items are spooled, and at the end the
//! spool is read twice: to settle the types, and to encode the row groups.

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use parquet::{
    basic::Compression,
    column::writer::{ColumnCloseResult, get_column_writer},
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite},
    },
    schema::types::{ColumnDescPtr, Type as Schema},
};

use super::{
    columns::{Column, Seen},
    spool::{Group, Spool, append_header, append_item, take_value},
};
use crate::{
    domain::Result,
    item::{
        Encoder, Fields, Item,
        writer::{FileFormat, FileScope},
    },
};

/// A column with more distinct values than fit is written plainly from there on, which is faster and no larger.
const DICTIONARY_BYTES: usize = 128 << 10;

pub(super) struct Parquet {
    properties: Arc<WriterProperties>,
}

/// One column of one row group.
struct Encoded(Bytes, ColumnCloseResult);

fn settle_types(spool: Spool) -> Result<Vec<Column>> {
    let declared: Vec<_> = spool.header.iter().map(|(_, kind)| *kind).collect();
    let nothing = vec![Seen::default(); declared.len()];
    let survey = |Group { bytes, places }| {
        let mut seen = nothing.clone();
        for mut place in places {
            for field in &mut seen {
                field.add(&take_value(&bytes, &mut place)?);
            }
        }
        Ok(seen)
    };
    let mut all = nothing.clone();
    spool.for_each_group(survey, |seen| {
        all.iter_mut().zip(&seen).for_each(|(all, seen)| all.merge(seen));
        Ok(())
    })?;
    Ok(all.into_iter().zip(declared).map(|(seen, declared)| seen.column(declared)).collect())
}

impl Parquet {
    pub fn new(compression: Compression) -> Self {
        // Indexes of pages would be held in memory until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        Self { properties: Arc::new(properties.build()) }
    }

    fn build(&self, spooled: &File, built: &Path) -> Result<()> {
        let columns = settle_types(Spool::from_start(spooled)?)?;
        let spool = Spool::from_start(spooled)?;
        let fields = columns.iter().zip(&spool.header).map(|(column, (name, _))| column.schema(name).map(Arc::new));
        let schema = Schema::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()?;
        let mut file = SerializedFileWriter::new(File::create(built)?, Arc::new(schema), self.properties.clone())?;
        let descriptions = file.schema_descr().columns().to_vec();
        let encode = |mut group: Group| -> Result<Vec<Encoded>> {
            columns
                .iter()
                .zip(&descriptions)
                .map(|(column, stored)| self.encode_column(column, stored, &mut group))
                .collect()
        };
        spool.for_each_group(encode, |encoded| {
            let mut group = file.next_row_group()?;
            encoded.into_iter().try_for_each(|Encoded(bytes, summary)| group.append_column(&bytes, summary))?;
            Ok(group.close().map(drop)?)
        })?;
        Ok(file.close().map(drop)?)
    }

    fn encode_column(&self, column: &Column, description: &ColumnDescPtr, group: &mut Group) -> Result<Encoded> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut bytes));
        let mut writer = get_column_writer(description.clone(), self.properties.clone(), pages);
        column.write(group, &mut writer)?;
        let summary = writer.close()?;
        Ok(Encoded(bytes.into_inner()?.into(), summary))
    }
}

impl Encoder for Parquet {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        append_item(item, out)
    }
}

impl FileFormat for Parquet {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        append_header(fields, out).map(|()| fields.names().map(String::from).collect())
    }

    fn is_spooled(&self) -> bool {
        true
    }

    fn package(&self, spool: &File, built: &Path, _: &FileScope) -> Result<()> {
        // Half a file is of no use, and may be what fills the disk.
        self.build(spool, built).inspect_err(|_| drop(fs::remove_file(built)))
    }
}
