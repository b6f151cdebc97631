//! The parts of a compaction's preview that are the same in every format.

use std::cmp::Reverse;

use lakeward_model::{CompactDetail, CompactGroup, Figure, difference, text};
use lakeward_rows::Packing;

pub const VERIFY_CHECK: &str =
    "The new files are read back, and the digest of their values must equal that of the rows read";

/// With the sizes and the groups. The format fills in the rest.
pub fn detail(packing: &Packing, mut groups: Vec<CompactGroup>) -> CompactDetail {
    groups.sort_by_key(|group| Reverse(difference(group.output_files, group.input_files)));
    CompactDetail {
        target_file_size_bytes: packing.target_bytes,
        min_file_size_bytes: packing.min_bytes,
        max_file_size_bytes: packing.max_bytes,
        min_input_files: packing.min_input_files,
        groups,
        ..CompactDetail::default()
    }
}

/// `data_files` are the table's. The notes tell of the partitions, of the rows to read and of the new files' format.
pub fn figures(detail: &CompactDetail, data_files: u64, deletes: Option<Figure>, notes: [String; 3]) -> Vec<Figure> {
    let [partitions, rows, encoding] = notes;
    let inputs = detail.groups.iter().map(|group| group.input_files).sum();
    let outputs = detail.groups.iter().map(|group| group.output_files).sum();
    let mut figures = vec![
        Figure::new("Files rewritten", text::transition(inputs, outputs), format!("in {partitions}")),
        Figure::change("Data files in the table", data_files, data_files - inputs + outputs),
    ];
    figures.extend(deletes);
    figures.push(Figure::new("To read", text::bytes(detail.input_bytes()), rows));
    figures.push(Figure::new("Target size", text::bytes(detail.target_file_size_bytes), encoding));
    figures
}
