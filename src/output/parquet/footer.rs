//! The schema and the list of row groups, with which the file ends.

use std::sync::Arc;

use parquet::basic::{CompressionCodec, Encoding};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

#[derive(Default)]
pub struct Footer {
    pub groups: Vec<GroupMetadata>,
    /// Readers refuse a string that is not UTF-8, so one such key makes its whole column binary.
    pub has_binary_key: bool,
    pub has_binary_label: bool,
}

pub struct GroupMetadata {
    pub rows: usize,
    /// Whether the values are `t`ext, `b`lobs or `m`ixed. A mixed group is followed by a bit for each row.
    pub kinds: char,
    pub chunks: [ChunkMetadata; 3],
}

#[derive(Clone, Copy, Default)]
pub struct ChunkMetadata {
    pub offset: u64,
    pub size: u64,
    /// `None` if it is not compressed.
    pub plain_size: Option<u64>,
}

impl Footer {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let [key, label] =
            [self.has_binary_key, self.has_binary_label].map(|is| if is { "" } else { "(STRING)" });
        let schema = format!(
            "message records {{ required binary key {key}; optional binary label {label}; required binary value; }}"
        );
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(parse_message_type(&schema)?)));
        let groups = self.groups.iter().map(|group| group.metadata(&schema)).collect::<Result<_>>()?;
        let rows = self.groups.iter().map(|group| group.rows as i64).sum();
        let kinds = KeyValue::new(
            "blobpack.kinds".into(),
            self.groups.iter().map(|group| group.kinds).collect::<String>(),
        );
        let writer = concat!("blobpack version ", env!("CARGO_PKG_VERSION"));
        let file = FileMetaData::new(1, rows, Some(writer.into()), Some(vec![kinds]), schema, None);
        let mut bytes = Vec::new();
        ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish()?;
        Ok(bytes)
    }
}

impl GroupMetadata {
    fn metadata(&self, schema: &Arc<SchemaDescriptor>) -> Result<RowGroupMetaData> {
        let columns = self.chunks.iter().zip(schema.columns()).map(|(chunk, column)| {
            let codec = chunk.plain_size.map_or(CompressionCodec::UNCOMPRESSED, |_| CompressionCodec::ZSTD);
            ColumnChunkMetaData::builder(Arc::clone(column))
                .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
                .set_compression_codec(codec)
                .set_num_values(self.rows as i64)
                .set_data_page_offset(chunk.offset as i64)
                .set_total_compressed_size(chunk.size as i64)
                .set_total_uncompressed_size(chunk.plain_size.unwrap_or(chunk.size) as i64)
                .build()
        });
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        RowGroupMetaData::builder(Arc::clone(schema))
            .set_num_rows(self.rows as i64)
            .set_file_offset(self.chunks[0].offset as i64)
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(columns)
            .build()
    }
}
