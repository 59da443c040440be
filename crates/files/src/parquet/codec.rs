//! Compresses a page with any of the library's codecs, which it keeps to its column writer.
//!
//! A plain page of one required value of fixed length holds that value's bytes and nothing else.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Repetition, Type as Physical};
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{ByteArray, FixedLenByteArrayType};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnDescriptor, Type};

pub(super) fn compress(page: Vec<u8>, codec: Compression) -> Result<Bytes> {
    let value = Type::primitive_type_builder("page", Physical::FIXED_LEN_BYTE_ARRAY)
        .with_repetition(Repetition::REQUIRED)
        .with_length(page.len().try_into()?);
    let column = ColumnDescriptor::new(Arc::new(value.build()?), 0, 0, "page".into());
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::PLAIN)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut stored = Bytes::new();
    let mut writer = ColumnWriterImpl::<FixedLenByteArrayType>::new(
        Arc::new(column),
        Arc::new(properties.build()),
        Box::new(Catch(&mut stored)),
    );
    writer.write_batch(&[ByteArray::from(page).into()], None, None)?;
    writer.close()?;
    Ok(stored)
}

struct Catch<'a>(&'a mut Bytes);

impl PageWriter for Catch<'_> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        self.0.clone_from(page.compressed_page().buffer());
        Ok(PageWriteSpec::new())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
