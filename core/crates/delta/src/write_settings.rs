//! The table properties that shape new Parquet files and their statistics.

use lakeward_model::{Error, Result};
use lakeward_table::linear::Field;
use parquet::{
    basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel},
    file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion},
};
use serde::Deserialize;

use crate::{replay::Snapshot, schema::mapping_mode};

const INDEXED_COLUMNS: usize = 32;
const STRING_PREFIX_CHARACTERS: usize = 32;
const RANDOM_PREFIX_CHARACTERS: usize = 2;

impl Snapshot {
    /// The codec's name, and the writer's settings for it and for the table's version of Parquet.
    pub(crate) fn parquet_settings(&self, default_codec: &str) -> Result<(String, WriterPropertiesBuilder)> {
        const CODEC: &str = "delta.parquet.compression.codec";
        let codec = self.property(CODEC).unwrap_or(default_codec).to_lowercase();
        let compression = match codec.as_str() {
            "zstd" => Compression::ZSTD(ZstdLevel::default()),
            "snappy" => Compression::SNAPPY,
            "gzip" => Compression::GZIP(GzipLevel::default()),
            "brotli" => Compression::BROTLI(BrotliLevel::default()),
            "lz4" => Compression::LZ4,
            "lz4_raw" => Compression::LZ4_RAW,
            "none" | "uncompressed" => Compression::UNCOMPRESSED,
            _ => {
                return Err(Error::refused(format!(
                    "The table asks for the codec {codec} ({CODEC}), which Lakeward does not write. Choose another first."
                )));
            }
        };
        let version = |text: &str| match text.split('.').next()?.to_lowercase().as_str() {
            "1" | "v1" | "parquet_1_0" => Some(WriterVersion::PARQUET_1_0),
            "2" | "v2" | "parquet_2_0" => Some(WriterVersion::PARQUET_2_0),
            _ => None,
        };
        // In Spark, Parquet's own key wins over Delta's.
        let of_delta = self.parsed("delta.parquet.format.version", WriterVersion::PARQUET_1_0, version)?;
        let version = self.parsed("parquet.writer.version", of_delta, version)?;
        Ok((codec, WriterProperties::builder().set_compression(compression).set_writer_version(version)))
    }

    pub(crate) fn stores_partition_columns(&self) -> Result<bool> {
        let for_iceberg =
            |version| self.uses(&format!("icebergCompat{version}"), &format!("delta.enableIcebergCompat{version}"));
        Ok(["V1", "V2", "V3"].into_iter().any(for_iceberg)
            || self.protocol.supports("materializePartitionColumns")
            || self.switch("delta.writePartitionColumnsToParquet", false)?)
    }

    /// The length of the random folder names that replace those of partitions, if they do. Column mapping implies them.
    pub(crate) fn random_prefix_length(&self) -> Result<Option<usize>> {
        if !self.switch("delta.randomizeFilePrefixes", false)? && mapping_mode(&self.metadata, &self.protocol) == "none"
        {
            return Ok(None);
        }
        let length = |text: &str| text.parse().ok().filter(|length| (1..=255).contains(length));
        self.parsed("delta.randomPrefixLength", RANDOM_PREFIX_CHARACTERS, length).map(Some)
    }

    /// Of a string's bounds, in characters.
    pub(crate) fn string_prefix_length(&self) -> Result<usize> {
        self.parsed("delta.dataSkippingStringPrefixLength", STRING_PREFIX_CHARACTERS, |text| text.parse().ok())
    }

    /// The positions among the definition's leaves of the columns that get statistics.
    pub(crate) fn indexed_leaves(&self) -> Result<Vec<usize>> {
        let (leaves, clustering) = (self.definition.leaves(), self.clustering_columns()?);
        let listed = self.parsed("delta.dataSkippingStatsColumns", None, |text| column_list(text).map(Some))?;
        let count = |text: &str| if text == "-1" { Some(usize::MAX) } else { text.parse().ok() };
        let most = self.parsed("delta.dataSkippingNumIndexedCols", INDEXED_COLUMNS, count)?;
        let of_data = leaves.iter().enumerate().filter(|(_, path)| self.definition.constant(path[0]).is_none());
        let mut indexed = Vec::new();
        for (rank, (at, path)) in of_data.enumerate() {
            let names: Vec<_> = path.iter().map(|field| field.name.to_lowercase()).collect();
            let is_chosen = match &listed {
                Some(listed) => listed.iter().any(|column| names.starts_with(column)),
                None => rank < most,
            };
            if is_chosen || clustering.contains(path) {
                indexed.push(at);
            }
        }
        Ok(indexed)
    }

    /// Each with the structs around it. None unless the table is clustered.
    pub(crate) fn clustering_columns(&self) -> Result<Vec<Vec<&Field>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Clustering {
            clustering_columns: Vec<Vec<String>>,
        }
        let Some(domain) = self.domains.get("delta.clustering").filter(|_| self.protocol.supports("clustering")) else {
            return Ok(Vec::new());
        };
        let leaves = self.definition.leaves();
        let leaf = |names: &Vec<String>| {
            leaves.iter().find(|path| path.iter().map(|field| &field.stored_name).eq(names)).cloned()
        };
        let clustering = serde_json::from_str::<Clustering>(&domain.configuration).ok();
        clustering.and_then(|clustering| clustering.clustering_columns.iter().map(leaf).collect()).ok_or_else(|| {
            Error::refused(
                "The table's clustering (delta.clustering) does not name columns of its schema. Use the engine that wrote the table.",
            )
        })
    }
}

/// Like ``a, b.c, `d,e` ``, in lower case.
fn column_list(text: &str) -> Option<Vec<Vec<String>>> {
    let (mut columns, mut names, mut name, mut is_quoted) = (Vec::new(), Vec::new(), String::new(), false);
    let lower = format!("{},", text.to_lowercase());
    let mut characters = lower.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if is_quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(character),
            '.' => names.push(std::mem::take(&mut name)),
            ',' => {
                names.push(std::mem::take(&mut name));
                columns.push(std::mem::take(&mut names));
            }
            _ if character.is_whitespace() => {}
            _ => name.push(character),
        }
    }
    (!is_quoted).then_some(columns)
}
