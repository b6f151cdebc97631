//! Decides which files of one partition a compaction rewrites, and into how many.

use std::ops::Range;

use lakeward_model::{CompactRequest, Error, Result, defaults, text};

/// The size rules of Spark's bin-pack strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub target_bytes: u64,
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub min_input_files: u64,
    pub max_group_bytes: u64,
    pub rewrite_all: bool,
}

impl Packing {
    /// Spark's defaults around a target file size.
    pub fn around(target_bytes: u64) -> Self {
        let target_bytes = target_bytes.max(2);
        Self {
            target_bytes,
            min_bytes: (target_bytes as f64 * defaults::packing::MIN_FILE_SHARE) as u64,
            max_bytes: (target_bytes as f64 * defaults::packing::MAX_FILE_SHARE) as u64,
            min_input_files: defaults::packing::MIN_INPUT_FILES,
            max_group_bytes: defaults::packing::MAX_GROUP_BYTES,
            rewrite_all: false,
        }
    }

    pub fn requested(request: &CompactRequest, table_target_bytes: u64) -> Result<Self> {
        let target_bytes = request.target_file_size_bytes.unwrap_or(table_target_bytes);
        // Far more likely a forgotten unit than a wish for one file per row.
        if target_bytes < 1024 {
            return Err(Error::invalid(format!(
                "A target file size of {} is smaller than any useful file. Give a unit, like 128MiB.",
                text::counted(target_bytes, "byte")
            )));
        }
        let defaults = Self::around(target_bytes);
        let packing = Self {
            min_bytes: request.min_file_size_bytes.unwrap_or(defaults.min_bytes),
            max_bytes: request.max_file_size_bytes.unwrap_or(defaults.max_bytes),
            min_input_files: request.min_input_files.unwrap_or(defaults.min_input_files),
            max_group_bytes: request.max_file_group_size_bytes.unwrap_or(defaults.max_group_bytes),
            rewrite_all: request.rewrite_all,
            ..defaults
        };
        if packing.min_bytes >= target_bytes || packing.max_bytes <= target_bytes {
            return Err(Error::invalid(format!(
                "The target file size ({}) must lie between the minimum ({}) and the maximum ({}), \
                 or every new file would be rewritten again.",
                text::bytes(target_bytes),
                text::bytes(packing.min_bytes),
                text::bytes(packing.max_bytes)
            )));
        }
        if packing.min_input_files == 0 || packing.max_group_bytes == 0 {
            return Err(Error::invalid("The minimum number of input files and the group size must be at least 1."));
        }
        Ok(packing)
    }

    pub fn is_candidate(&self, bytes: u64) -> bool {
        self.rewrite_all || bytes < self.min_bytes || bytes > self.max_bytes
    }

    /// The groups worth rewriting, each file in at most one, in the order given. A file that
    /// `is_due` for another reason than its size is always in one.
    pub fn groups<F>(
        &self,
        files: impl IntoIterator<Item = F>,
        size: impl Fn(&F) -> u64,
        is_due: impl Fn(&F) -> bool,
    ) -> Vec<Vec<F>> {
        let mut groups: Vec<(u64, Vec<F>)> = Vec::new();
        for file in files.into_iter().filter(|file| self.is_candidate(size(file)) || is_due(file)) {
            match groups.last_mut() {
                Some((bytes, group)) if bytes.saturating_add(size(&file)) <= self.max_group_bytes => {
                    *bytes += size(&file);
                    group.push(file);
                }
                _ => groups.push((size(&file), vec![file])),
            }
        }
        let worthwhile = |(bytes, group): &(u64, Vec<F>)| {
            let files = group.len() as u64;
            let enough = files >= self.min_input_files || *bytes > self.target_bytes;
            let is_needed = group.iter().any(|file| size(file) > self.max_bytes || is_due(file));
            // Unlike Spark, leave a group that would come out as just as many small files.
            self.rewrite_all || is_needed || (enough && self.output_files(*bytes) < files)
        };
        groups.into_iter().filter(worthwhile).map(|(_, group)| group).collect()
    }

    /// A remainder too small to stand alone is spread over the other files, if they grow by under 10%.
    pub fn output_files(&self, input_bytes: u64) -> u64 {
        let whole = input_bytes / self.target_bytes;
        if whole == 0 {
            return 1;
        }
        let tolerable = (self.target_bytes as f64 * 1.1).min(self.target_bytes.midpoint(self.max_bytes) as f64);
        let spread = input_bytes % self.target_bytes <= self.min_bytes && ((input_bytes / whole) as f64) < tolerable;
        if spread { whole } else { input_bytes.div_ceil(self.target_bytes) }
    }
}

/// Some consecutive rows of one input file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The file's position in its group.
    pub file: usize,
    pub rows: Range<u64>,
}

/// Deals every row of `files`, given as rows and bytes, to one of at most `outputs` even shares.
/// A file without rows gets an empty slice, so that somebody checks that it really has none.
pub fn slices(files: &[(u64, u64)], outputs: u64) -> Vec<Vec<Slice>> {
    let weight = |bytes: u64| u128::from(bytes.max(1));
    let total: u128 = files.iter().map(|(_, bytes)| weight(*bytes)).sum();
    let share = total.div_ceil(u128::from(outputs.max(1)));
    let mut shares: Vec<(u128, Vec<Slice>)> = Vec::new();
    let mut start = 0;
    for (file, &(rows, bytes)) in files.iter().enumerate() {
        let (all_rows, bytes) = (u128::from(rows.max(1)), weight(bytes));
        let mut row = 0;
        while row < all_rows {
            let index = (start + row * bytes / all_rows) / share;
            let end = (((index + 1) * share - start) * all_rows).div_ceil(bytes).min(all_rows);
            let slice = Slice { file, rows: row as u64..(end as u64).min(rows) };
            match shares.last_mut() {
                Some((last, slices)) if *last == index => slices.push(slice),
                _ => shares.push((index, vec![slice])),
            }
            row = end;
        }
        start += bytes;
    }
    shares.into_iter().map(|(_, slices)| slices).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(sizes: &[u64]) -> Vec<Vec<u64>> {
        Packing::around(100).groups(sizes.iter().copied(), |size| *size, |size| *size == 99)
    }

    #[test]
    fn only_groups_that_gain_something_are_rewritten() {
        assert!(groups(&[1]).is_empty(), "a single small file");
        assert!(groups(&[1, 1, 1, 1, 100]).is_empty(), "too few small files");
        assert!(groups(&[70, 70]).is_empty(), "two files would become two");
        assert_eq!(groups(&[1, 2, 100, 3, 4, 5]), [[1, 2, 3, 4, 5]]);
        assert_eq!(groups(&[60, 45]), [[60, 45]], "more than one target's worth");
        assert_eq!(groups(&[1, 100, 99]), [[1, 99]], "a file that is due takes small ones along");
        assert_eq!(groups(&[500]), [[500]], "an oversized file is split");
    }

    #[test]
    fn a_small_remainder_is_spread() {
        let outputs = [5, 100, 109, 111, 190, 1050].map(|bytes| Packing::around(100).output_files(bytes));
        assert_eq!(outputs, [1, 1, 1, 2, 2, 10]);
    }

    #[test]
    fn every_row_is_dealt_exactly_once_and_in_order() {
        let shapes = [(0, 10), (1, 1000), (7, 0), (1000, 3), (13, 977), (64, 64)];
        for outputs in 1..12 {
            for (a, b, c) in (0..216).map(|n| (shapes[n % 6], shapes[n / 6 % 6], shapes[n / 36])) {
                let files = [a, b, c];
                let shares = slices(&files, outputs);
                let dealt: Vec<_> =
                    shares.iter().flatten().flat_map(|s| s.rows.clone().map(|row| (s.file, row))).collect();
                let all: Vec<_> = (0..3).flat_map(|file| (0..files[file].0).map(move |row| (file, row))).collect();
                assert_eq!(dealt, all);
                assert!(shares.len() as u64 <= outputs);
                assert!((0..3).all(|file| shares.iter().flatten().any(|slice| slice.file == file)));
            }
        }
    }
}
