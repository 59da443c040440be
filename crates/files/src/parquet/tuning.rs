//! The options of a Parquet write: Spark's `compression`, and parquet-java's `parquet.*`.

use keyfold_types::Result;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

use crate::options::Options;

#[derive(Clone)]
pub(super) struct Tuning {
    pub(super) compression: Compression,
    /// What Spark puts before `.parquet` for the codec.
    pub(super) suffix: &'static str,
    pub(super) has_dictionaries: bool,
    row_group_bytes: Option<usize>,
    row_group_rows: Option<usize>,
    page_bytes: Option<usize>,
    page_rows: Option<usize>,
    dictionary_bytes: Option<usize>,
    filters: Vec<BloomFilter>,
}

#[derive(Clone)]
struct BloomFilter {
    column: ColumnPath,
    distinct: Option<usize>,
    false_positives: Option<f64>,
}

impl Tuning {
    pub(super) fn new(options: &Options, descriptor: &SchemaDescriptor) -> Result<Self> {
        options.refuse(&[
            "parquet.crypto.factory.class",
            "parquet.encryption.column.keys",
            "parquet.encryption.footer.key",
            "parquet.encryption.uniform.key",
        ])?;
        options.refuse_unless(&[
            ("parquet.summary.metadata.level", "NONE"),
            ("parquet.enable.summary-metadata", "false"),
            ("parquet.column.statistics.enabled", "true"),
        ])?;
        let version = options.text("parquet.writer.version", "v1").to_lowercase();
        if !matches!(version.as_str(), "v1" | "parquet_1_0") {
            return Err(options.unsupported("parquet.writer.version"));
        }
        let (compression, suffix) = codec(options)?;
        let mut filters = Vec::new();
        let all_have_filters = options.flag("parquet.bloom.filter.enabled", false)?;
        for column in descriptor.columns() {
            let option = |name| format!("parquet.bloom.filter.{name}#{}", column.path().string());
            if options.flag(&option("enabled"), all_have_filters)? {
                let false_positives = options.number::<f64>(&option("fpp"))?;
                if false_positives.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
                    return Err(options.invalid(&option("fpp"), "a number between 0 and 1"));
                }
                filters.push(BloomFilter {
                    column: column.path().clone(),
                    distinct: positive(options, &option("expected.ndv"))?,
                    false_positives,
                });
            }
        }
        Ok(Self {
            compression,
            suffix,
            has_dictionaries: options.flag("parquet.enable.dictionary", true)?,
            row_group_bytes: positive(options, "parquet.block.size")?,
            row_group_rows: positive(options, "parquet.block.row.count.limit")?,
            page_bytes: positive(options, "parquet.page.size")?,
            page_rows: positive(options, "parquet.page.row.count.limit")?,
            dictionary_bytes: positive(options, "parquet.dictionary.page.size")?,
            filters,
        })
    }

    /// Whether the job has asked for no sizes and no filters.
    pub(super) fn leaves_layout_open(&self) -> bool {
        let row_groups = self.row_group_bytes.or(self.row_group_rows);
        let pages = self.page_bytes.or(self.page_rows).or(self.dictionary_bytes);
        row_groups.or(pages).is_none() && self.filters.is_empty()
    }

    pub(super) fn apply(&self, mut properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
        type Setter = fn(WriterPropertiesBuilder, usize) -> WriterPropertiesBuilder;
        let sizes: [(_, Setter); 5] = [
            (self.row_group_bytes, |p, n| {
                p.set_max_row_group_bytes(Some(n))
            }),
            (self.row_group_rows, |p, n| {
                p.set_max_row_group_row_count(Some(n))
            }),
            (self.page_bytes, |p, n| p.set_data_page_size_limit(n)),
            (self.page_rows, |p, n| p.set_data_page_row_count_limit(n)),
            (self.dictionary_bytes, |p, n| {
                p.set_dictionary_page_size_limit(n)
            }),
        ];
        for (size, set) in sizes {
            properties = size.into_iter().fold(properties, set);
        }
        for filter in &self.filters {
            /// No row group has more values, so a larger filter would only take memory.
            const MOST_DISTINCT: usize = 1 << 20;
            let column = || filter.column.clone();
            properties = properties.set_column_bloom_filter_enabled(column(), true);
            if let Some(distinct) = filter.distinct.map(|n| n.min(MOST_DISTINCT) as u64) {
                properties = properties.set_column_bloom_filter_max_ndv(column(), distinct);
            }
            if let Some(share) = filter.false_positives {
                properties = properties.set_column_bloom_filter_fpp(column(), share);
            }
        }
        properties
    }
}

fn positive(options: &Options, name: &str) -> Result<Option<usize>> {
    match options.number(name)? {
        Some(0) => Err(options.invalid(name, "a number above zero")),
        number => Ok(number),
    }
}

fn codec(options: &Options) -> Result<(Compression, &'static str)> {
    let names = ["compression", "parquet.compression"];
    let name = names.into_iter().find(|name| options.get(name).is_some());
    let name = name.unwrap_or("spark.sql.parquet.compression.codec");
    Ok(match options.text(name, "snappy").to_lowercase().as_str() {
        "none" | "uncompressed" => (Compression::UNCOMPRESSED, ""),
        "snappy" => (Compression::SNAPPY, ".snappy"),
        "gzip" => (Compression::GZIP(Default::default()), ".gz"),
        "zstd" => {
            let name = "parquet.compression.codec.zstd.level";
            let level = options.number(name)?.map(ZstdLevel::try_new).transpose();
            let level = level.map_err(|_| options.invalid(name, "a level from 1 to 22"))?;
            (Compression::ZSTD(level.unwrap_or_default()), ".zstd")
        }
        "lz4" => (Compression::LZ4, ".lz4hadoop"),
        "lz4_raw" => (Compression::LZ4_RAW, ".lz4raw"),
        "brotli" => (Compression::BROTLI(Default::default()), ".br"),
        _ => return Err(options.invalid(name, "snappy, zstd, gzip, lz4_raw or none")),
    })
}
