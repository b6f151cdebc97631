//! A table's rows, bytes or files over time.

use lakeward_model::{TableId, TrendPoint, text};
use leptos::prelude::*;
use plotters::prelude::*;

use super::{
    ALERT, AREA, LINE, RULE, chart, hover_strip, label_style, reach,
    ticks::{axis_top, time_ticks},
};
use crate::{url::Url, widgets::empty};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    Rows,
    /// Those of data files, whatever delete files or log files say of them.
    EstimatedRows,
    Bytes,
    Files,
}

impl Measure {
    fn of(self, point: &TrendPoint) -> Option<u64> {
        match self {
            Self::Rows | Self::EstimatedRows => point.rows,
            Self::Bytes => point.bytes,
            Self::Files => point.files,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Rows | Self::EstimatedRows => "row",
            Self::Bytes => "byte",
            Self::Files => "file",
        }
    }

    fn exact(self, value: u64) -> String {
        match self {
            Self::Bytes => text::bytes(value),
            Self::EstimatedRows => format!("{} in data files", text::counted(value, self.noun())),
            Self::Rows | Self::Files => text::counted(value, self.noun()),
        }
    }

    fn on_axis(self, value: u64) -> String {
        match self {
            Self::Bytes => text::bytes(value),
            _ if value == 0 => text::counted(0, self.noun()),
            _ => text::rounded(value),
        }
    }
}

/// One point of a line.
pub(crate) struct Spot {
    pub(crate) at_ms: i64,
    pub(crate) flagged: bool,
    pub(crate) url: Url,
}

/// Each point leads to its commit in the history.
pub(crate) fn trend_chart(table: &TableId, trend: &[TrendPoint], measure: Measure, size: (u32, u32)) -> AnyView {
    let spot = |point: &TrendPoint| {
        let url = Url::table(table, "history").with("select", point.snapshot);
        Some((Spot { at_ms: point.at_ms, flagged: point.flagged, url }, measure.of(point)?))
    };
    let is_estimate = measure == Measure::Rows && trend.iter().any(|point| point.rows_estimated);
    line_chart(
        trend.iter().filter_map(spot).collect(),
        if is_estimate { Measure::EstimatedRows } else { measure },
        size,
    )
}

pub(crate) fn line_chart(mut points: Vec<(Spot, u64)>, measure: Measure, size: (u32, u32)) -> AnyView {
    // Writers' clocks disagree, so the log need not be in order of time.
    points.sort_by_key(|(point, _)| point.at_ms);
    let (Some((first, _)), Some((last, latest))) = (points.first(), points.last()) else {
        return empty(format!("No commit has reported its {}s yet.", measure.noun()));
    };
    let from_ms = first.at_ms.min(last.at_ms.saturating_sub(1000));
    let ticks = time_ticks(from_ms, last.at_ms, i64::from(size.0) / 150 + 1);
    let largest = points.iter().map(|(_, value)| *value).max().unwrap_or(0);
    let top = signed(axis_top(largest, if measure == Measure::Bytes { 1024 } else { 1000 }));
    let line: Vec<(i64, i64)> = points.iter().map(|(point, value)| (point.at_ms, signed(*value))).collect();
    let description = format!("{}s over time, in UTC, ending at {}", measure.noun(), measure.exact(*latest));

    chart(description, size, |canvas| {
        let times = (from_ms..last.at_ms).with_key_points(ticks.iter().map(|(at_ms, _)| *at_ms).collect());
        let values = (0..top).with_key_points(vec![0, top / 2, top]);
        let mut builder = ChartBuilder::on(canvas);
        builder.margin_top(8).margin_right(34).x_label_area_size(22).y_label_area_size(58);
        let mut plot = builder.build_cartesian_2d(times, values)?;
        let time_label = |at_ms: &i64| ticks.iter().find(|tick| tick.0 == *at_ms).map(|tick| tick.1.clone());
        plot.configure_mesh()
            .disable_x_mesh()
            .bold_line_style(RULE)
            .axis_style(TRANSPARENT)
            .set_all_tick_mark_size(4)
            .label_style(label_style())
            .x_label_formatter(&|at_ms| time_label(at_ms).unwrap_or_default())
            .y_label_formatter(&|value| measure.on_axis(value.unsigned_abs()))
            .draw()?;
        let (right, bottom) = plot.backend_coord(&(last.at_ms, 0));
        canvas.draw_text("UTC", &label_style(), (right + 8, bottom - 10))?;
        plot.draw_series(AreaSeries::new(line.clone(), 0, AREA).border_style(LINE.stroke_width(2)))?;
        let marked = points.iter().zip(&line).filter(|((point, _), _)| point.flagged || line.len() == 1);
        plot.draw_series(
            marked.map(|((point, _), at)| Circle::new(*at, 4, if point.flagged { ALERT } else { LINE }.filled())),
        )?;

        let spots: Vec<(i32, i32)> = line.iter().map(|at| plot.backend_coord(at)).collect();
        let strip = |(index, (point, value)): (usize, &(Spot, u64))| {
            let words = format!("{} at {}", measure.exact(*value), text::time(point.at_ms));
            hover_strip(reach(&spots, index), size.1, words, point.url.to_string(), Some(spots[index]))
        };
        // Recent commits crowd together; a flagged one goes on top, where it can be clicked.
        let (flagged, plain): (Vec<_>, Vec<_>) = points.iter().enumerate().partition(|(_, (point, _))| point.flagged);
        Ok(plain.into_iter().chain(flagged).map(strip).collect())
    })
}

fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use lakeward_model::SnapshotId;

    use super::*;

    fn draw(points: &[(i64, Option<u64>)]) -> String {
        let point = |&(at_ms, rows): &(i64, Option<u64>)| TrendPoint {
            at_ms,
            snapshot: SnapshotId(9_007_199_254_740_993),
            rows,
            rows_estimated: false,
            bytes: None,
            files: None,
            flagged: false,
        };
        let trend: Vec<_> = points.iter().map(point).collect();
        trend_chart(&TableId("t".into()), &trend, Measure::Rows, (360, 160)).to_html()
    }

    #[test]
    fn a_single_commit_gets_a_hover_value_and_a_link() {
        let html = draw(&[(1_798_166_467_000, Some(4120))]);
        assert!(html.contains("<title>4,120 rows at 25 Dec 2026, 02:41:07 UTC</title>"), "{html}");
        assert!(html.contains("/tables/t/history?select=9007199254740993"), "{html}");
    }

    #[test]
    fn missing_and_absurd_figures_do_not_break_the_chart() {
        assert!(draw(&[(0, None)]).contains("No commit has reported its rows yet."));
        assert_eq!(draw(&[(i64::MAX, Some(u64::MAX)), (i64::MIN, Some(0))]).matches("<title>").count(), 2);
    }
}
