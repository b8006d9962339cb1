//! One Parquet file, read a row group at a time and within that a page of each column at a time.

use std::{fs::File, path::Path, sync::Arc};

use parquet::{
    basic::Compression,
    column::reader::ColumnReader,
    file::{
        metadata::ParquetStatisticsPolicy,
        reader::{FileReader, SerializedFileReader},
        serialized_reader::ReadOptionsBuilder,
    },
};

use super::{leaf::Leaf, meaning::Meaning, nesting::Node};
use crate::{
    domain::{At, Error, Result, Type, guard},
    store::{Input, Stores},
};

/// A leaf that is read.
struct Chosen {
    /// Among all the file's leaves.
    number: usize,
    meaning: Meaning,
    full: i16,
}

pub(super) struct ParquetFile {
    input: Input,
    reader: SerializedFileReader<File>,
    /// For each field.
    pub nodes: Arc<[Node]>,
    leaves: Vec<Chosen>,
    groups_begun: usize,
    group: Vec<ColumnReader>,
    rows_left_in_group: u64,
    pub rows_read: u64,
}

fn require_known(compression: Compression) -> Result<()> {
    let name = match compression {
        Compression::BROTLI(_) => "brotli",
        Compression::LZO => "LZO",
        _ => return Ok(()),
    };
    Err(Error::fatal(format_args!("it is compressed with {name}")).hint("write it with snappy, gzip, zstd or lz4"))
}

impl ParquetFile {
    pub fn open(path: &Path, stores: &Stores) -> Result<Self> {
        let handle = stores.whole_file(path)?;
        let input = Input::watching(&handle)?;
        let options = ReadOptionsBuilder::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = guard(|| Ok(SerializedFileReader::new_with_options(handle, options.build())?));
        let reader = reader.at("it is no Parquet file, or is cut short")?;
        let (nodes, leaves, group) = Default::default();
        Ok(Self { input, reader, nodes, leaves, groups_begun: 0, group, rows_left_in_group: 0, rows_read: 0 })
    }

    pub fn names(&self) -> Vec<String> {
        self.reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name().into()).collect()
    }

    /// Makes the columns at these positions the fields.
    pub fn choose(&mut self, positions: &[usize]) -> Result<()> {
        let schema = self.reader.metadata().file_metadata().schema_descr();
        let roots: Vec<usize> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let mut nodes = Vec::new();
        for &position in positions {
            let column = &schema.root_schema().get_fields()[position];
            let locate = |error: Error| error.at(format_args!("column `{}`", column.name()));
            nodes.push(Node::of_column(column, self.leaves.len()).map_err(locate)?);
            for number in
                roots.partition_point(|root| *root < position)..roots.partition_point(|root| *root <= position)
            {
                let leaf = schema.column(number);
                let meaning = Meaning::of(&leaf).map_err(locate)?;
                self.leaves.push(Chosen { number, meaning, full: leaf.max_def_level() });
            }
        }
        self.nodes = nodes.into();
        Ok(())
    }

    pub fn kind_of(&self, field: usize) -> Option<Type> {
        let node = &self.nodes[field];
        if node.is_primitive() { self.leaves[node.leaves.start].meaning.kind() } else { Some(Type::Json) }
    }

    /// Begins the next row group if it has to. 0 at the end of the file.
    pub fn rows_at_hand(&mut self) -> Result<u64> {
        while self.rows_left_in_group == 0 && self.groups_begun < self.reader.num_row_groups() {
            self.group.clear();
            let group = self.reader.get_row_group(self.groups_begun)?;
            let columns = self.leaves.iter().filter_map(|leaf| group.metadata().columns().get(leaf.number));
            columns.map(|column| column.compression()).try_for_each(require_known)?;
            let readers = || self.leaves.iter().map(|leaf| Ok(group.get_column_reader(leaf.number)?)).collect();
            self.group = guard(readers)?;
            self.rows_left_in_group = group.metadata().num_rows().try_into()?;
            self.groups_begun += 1;
        }
        Ok(self.rows_left_in_group)
    }

    /// No more rows than are at hand. Texts are appended to `text`.
    pub fn read(&mut self, rows: usize, text: &mut String) -> Result<Vec<Leaf>> {
        let leaves = self.group.iter_mut().zip(&self.leaves);
        let read =
            guard(|| leaves.map(|(reader, leaf)| Leaf::read(reader, leaf.meaning, leaf.full, rows, text)).collect());
        if self.input.was_modified()? {
            return Err(Input::changed().into());
        }
        let read = read.at(format_args!("can't read on from row {}", self.rows_read + 1))?;
        self.rows_left_in_group -= rows as u64;
        self.rows_read += rows as u64;
        Ok(read)
    }

    pub fn row_count(&self) -> u64 {
        self.reader.metadata().file_metadata().num_rows().max(0) as u64
    }
}
