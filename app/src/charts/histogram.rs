//! How many data files there are of each size.

use lakeward_model::{SizeBucket, text};
use leptos::prelude::*;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{HEAT, LINE, chart, hover_strip, label_style};
use crate::{url::Url, widgets::empty};

const SIZE: (u32, u32) = (306, 180);
/// A bucket's width on the horizontal axis, of which its bar leaves one unit free on each side.
const SLOT: i64 = 14;

/// Each bar leads to `file_list`, sorted so that files of that end of the scale come first.
pub(crate) fn histogram(buckets: &[SizeBucket], file_list: &Url) -> AnyView {
    let Some(tallest) = buckets.iter().map(|bucket| bucket.files).max().filter(|files| *files > 0) else {
        return empty("There are no data files.");
    };
    chart("Data files by size".to_owned(), SIZE, |canvas| {
        let mut builder = ChartBuilder::on(canvas);
        builder.margin_top(18).margin_bottom(34);
        let mut plot = builder.build_cartesian_2d(0..buckets.len() as i64 * SLOT, 0..tallest as i64)?;
        let centred = |height| label_style().pos(Pos::new(HPos::Center, height));
        let mut strips = Vec::new();
        for (index, bucket) in buckets.iter().enumerate() {
            let (start, files) = (index as i64 * SLOT, bucket.files as i64);
            let colour = if bucket.right_sized { LINE } else { HEAT };
            plot.draw_series([Rectangle::new([(start + 1, 0), (start + SLOT - 1, files)], colour.filled())])?;
            let (left, base) = plot.backend_coord(&(start, 0));
            let (right, top) = plot.backend_coord(&(start + SLOT, files));
            let middle = i32::midpoint(left, right);
            canvas.draw_text(&text::count(bucket.files), &centred(VPos::Bottom), (middle, top - 2))?;
            let (range, unit) = range_label(bucket);
            canvas.draw_text(&range, &centred(VPos::Top), (middle, base + 6))?;
            canvas.draw_text(&unit, &centred(VPos::Top), (middle, base + 20))?;
            let words = format!("{} of {range} {unit}", text::counted(bucket.files, "file"));
            let order = if index * 2 < buckets.len() { "smallest" } else { "largest" };
            strips.push(hover_strip((left, right), SIZE.1, words, file_list.with("sort", order).to_string(), None));
        }
        Ok(strips)
    })
}

/// Like `8–32` and `MiB`, in the unit of the bucket's upper end.
fn range_label(bucket: &SizeBucket) -> (String, String) {
    let end = bucket.to_bytes.unwrap_or(bucket.from_bytes);
    let power = (end.max(1).ilog2() / 10).min(4);
    let number = |bytes: u64| {
        let value = bytes as f64 / 1024_f64.powi(power as i32);
        let digits = if value < 10.0 { format!("{value:.1}") } else { format!("{value:.0}") };
        digits.trim_end_matches(".0").to_owned()
    };
    let range = match (bucket.from_bytes, bucket.to_bytes) {
        (from, None) => format!("≥{}", number(from)),
        (0, Some(to)) => format!("<{}", number(to)),
        (from, Some(to)) => format!("{}–{}", number(from), number(to)),
    };
    (range, ["B", "KiB", "MiB", "GiB", "TiB"][power as usize].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_use_one_unit_for_both_ends() {
        let label = |from_bytes, to_bytes| {
            let (range, unit) = range_label(&SizeBucket { from_bytes, to_bytes, files: 0, right_sized: false });
            format!("{range} {unit}")
        };
        assert_eq!(label(0, Some(1 << 20)), "<1 MiB");
        assert_eq!(label(512 << 10, Some(8 << 20)), "0.5–8 MiB");
        assert_eq!(label(230 << 20, None), "≥230 MiB");
    }
}
