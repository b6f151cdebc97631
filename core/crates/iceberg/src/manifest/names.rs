//! The ids that the specification gives to the fields of manifest lists and manifests, for files that only name them.

/// `parent` is the id of the field that holds the record, or `None` at the top.
pub(super) fn in_list(parent: Option<i64>, name: &str) -> Option<i64> {
    Some(match (parent, name) {
        (None, "manifest_path") => 500,
        (None, "manifest_length") => 501,
        (None, "partition_spec_id") => 502,
        (None, "added_snapshot_id") => 503,
        (None, "added_files_count" | "added_data_files_count") => 504,
        (None, "existing_files_count" | "existing_data_files_count") => 505,
        (None, "deleted_files_count" | "deleted_data_files_count") => 506,
        (None, "partitions") => 507,
        (None, "added_rows_count") => 512,
        (None, "existing_rows_count") => 513,
        (None, "deleted_rows_count") => 514,
        (None, "sequence_number") => 515,
        (None, "min_sequence_number") => 516,
        (None, "content") => 517,
        (None, "key_metadata") => 519,
        (None, "first_row_id") => 520,
        (Some(507), "contains_null") => 509,
        (Some(507), "lower_bound") => 510,
        (Some(507), "upper_bound") => 511,
        (Some(507), "contains_nan") => 518,
        _ => return None,
    })
}

pub(super) fn in_manifest(parent: Option<i64>, name: &str) -> Option<i64> {
    Some(match (parent, name) {
        (None, "status") => 0,
        (None, "snapshot_id") => 1,
        (None, "data_file") => 2,
        (None, "sequence_number") => 3,
        (None, "file_sequence_number") => 4,
        (Some(2), "file_path") => 100,
        (Some(2), "file_format") => 101,
        (Some(2), "partition") => 102,
        (Some(2), "record_count") => 103,
        (Some(2), "file_size_in_bytes") => 104,
        (Some(2), "block_size_in_bytes") => 105,
        (Some(2), "file_ordinal") => 106,
        (Some(2), "sort_columns") => 107,
        (Some(2), "column_sizes") => 108,
        (Some(2), "value_counts") => 109,
        (Some(2), "null_value_counts") => 110,
        (Some(2), "distinct_counts") => 111,
        (Some(2), "lower_bounds") => 125,
        (Some(2), "upper_bounds") => 128,
        (Some(2), "key_metadata") => 131,
        (Some(2), "split_offsets") => 132,
        (Some(2), "content") => 134,
        (Some(2), "equality_ids") => 135,
        (Some(2), "nan_value_counts") => 137,
        (Some(2), "sort_order_id") => 140,
        (Some(2), "spec_id") => 141,
        (Some(2), "first_row_id") => 142,
        (Some(2), "referenced_data_file") => 143,
        (Some(2), "content_offset") => 144,
        (Some(2), "content_size_in_bytes") => 145,
        _ => return None,
    })
}
