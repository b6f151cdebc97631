//! Where the labels on an axis go.

use lakeward_model::{
    text,
    text::{DAY_MS, HOUR_MS},
};

const MINUTE_MS: i64 = HOUR_MS / 60;

/// The top of an axis that holds `largest`: round in units of `base`, and even, so that its middle is whole.
pub(super) fn axis_top(largest: u64, base: u64) -> u64 {
    let unit = base.pow(largest.max(1).ilog(base));
    let scale = 10_u64.pow((largest / unit).max(1).ilog10()) * unit;
    let tops = [10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100].map(|tenths| u128::from(scale) * tenths / 10);
    let top = tops.into_iter().find(|top| *top >= u128::from(largest.max(2)) && top % 2 == 0);
    top.and_then(|top| u64::try_from(top).ok()).unwrap_or(largest)
}

/// At most `most` round times between the two, each with its label.
pub(super) fn time_ticks(from_ms: i64, to_ms: i64, most: i64) -> Vec<(i64, String)> {
    let span = to_ms.saturating_sub(from_ms);
    let steps = [
        [1, 5, 15, 30].map(|seconds| seconds * 1000),
        [1, 5, 15, 30].map(|minutes| minutes * MINUTE_MS),
        [1, 3, 6, 12].map(|hours| hours * HOUR_MS),
        [1, 2, 7, 14].map(|days| days * DAY_MS),
    ];
    let step =
        steps.into_iter().flatten().find(|step| span / step < most).unwrap_or((span / most / DAY_MS + 1) * DAY_MS);
    let pattern = match step {
        _ if step < MINUTE_MS => "%H:%M:%S",
        _ if step < DAY_MS => "%-d %b %H:%M",
        _ if span < 300 * DAY_MS => "%-d %b",
        _ => "%b %Y",
    };
    let first = from_ms.saturating_add(step - 1).div_euclid(step).saturating_mul(step);
    let times = std::iter::successors(Some(first), |at| at.checked_add(step)).take_while(|at| *at <= to_ms);
    times.take(most as usize).map(|at| (at, text::format_time(at, pattern))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_end_on_a_round_number_just_above_the_data() {
        assert_eq!([0, 1, 3, 7, 922, 4_208_521].map(|largest| axis_top(largest, 1000)), [2, 2, 4, 8, 1000, 5_000_000]);
        assert_eq!(axis_top(3_435_973_837, 1024), 4 << 30);
        assert_eq!(axis_top(u64::MAX, 1000), u64::MAX);
    }

    #[test]
    fn time_labels_suit_the_span() {
        let christmas = 1_798_156_800_000;
        let labels = |span: i64| -> Vec<String> {
            time_ticks(christmas - span, christmas, 5).into_iter().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(30 * DAY_MS), ["26 Nov", "3 Dec", "10 Dec", "17 Dec", "24 Dec"]);
        assert_eq!(labels(2 * HOUR_MS)[..2], ["24 Dec 22:00", "24 Dec 22:30"]);
        assert_eq!(labels(2000), ["23:59:58", "23:59:59", "00:00:00"]);
        assert!(time_ticks(i64::MIN, i64::MAX, 5).len() <= 5);
    }
}
