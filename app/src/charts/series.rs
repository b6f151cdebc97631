//! One measure over time, with its usual band and the commits that were flagged for it.

use lakeward_model::{Measure, Series, SeriesPoint, SnapshotId, TableId, text};
use leptos::prelude::*;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    ALERT, AREA, Canvas, Drawn, LABEL, LINE, RULE, chart, hover_strip, label_style, reach,
    scale::{Tick, TimeScale, ValueScale, drawable},
};
use crate::{url::Url, widgets::empty};

const SMALL: (u32, u32) = (240, 56);
const WIDE: (u32, u32) = (760, 230);
const NARROW: (u32, u32) = (340, 200);
const LETTER_WIDTH: i32 = 7;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PlotSize {
    /// For a row of a list. It labels only its ends, and links only the commits that it marks.
    Small,
    /// With both axes and a legend.
    Large,
}

/// Points lead to their commits in the history. The `chosen` one is ringed.
pub(crate) fn series_chart(table: &TableId, series: &Series, chosen: Option<SnapshotId>, size: PlotSize) -> AnyView {
    let points = drawable(series);
    if points.is_empty() {
        return match size {
            PlotSize::Small => view! { <span class="muted">"not recorded"</span> }.into_any(),
            PlotSize::Large => empty("No commit has recorded this yet."),
        };
    }
    let plot = Plot { table, series, values: ValueScale::of(series.unit, &points), points, chosen };
    if size == PlotSize::Small {
        return view! { <div class="series-small">{plot.draw(SMALL)}</div> }.into_any();
    }
    // Text would be too small to read if the wide picture shrank to a phone.
    view! {
        <div class="series-large">
            <div class="when-wide">{plot.draw(WIDE)}</div>
            <div class="when-narrow">{plot.draw(NARROW)}</div>
            {plot.legend()}
        </div>
    }
    .into_any()
}

struct Plot<'a> {
    table: &'a TableId,
    series: &'a Series,
    points: Vec<&'a SeriesPoint>,
    values: ValueScale,
    chosen: Option<SnapshotId>,
}

/// The part of the picture that lies within the axes.
struct Frame {
    left: i32,
    right: i32,
    top: i32,
    bottom: i32,
}

impl Frame {
    /// With room for the first and the last mark.
    fn x(&self, place: f64) -> i32 {
        self.left + 8 + (f64::from(self.right - self.left - 16) * place).round() as i32
    }

    fn y(&self, place: f64) -> i32 {
        self.bottom - (f64::from(self.bottom - self.top) * place).round() as i32
    }
}

/// Where a point is drawn.
#[derive(Clone, Copy)]
struct Mark {
    x: i32,
    top: i32,
    bottom: i32,
}

impl Plot<'_> {
    fn is_chosen(&self, point: &SeriesPoint) -> bool {
        self.chosen.is_some() && point.commit == self.chosen
    }

    fn stands_out(&self, point: &SeriesPoint) -> bool {
        point.flagged || self.is_chosen(point)
    }

    fn draw(&self, size: (u32, u32)) -> AnyView {
        let is_small = size == SMALL;
        let mut ticks = self.values.ticks(!is_small);
        if is_small && ticks.len() > 2 {
            ticks.drain(1..ticks.len() - 1);
        }
        let longest = ticks.iter().map(|tick| tick.label.chars().count()).max().unwrap_or(0) as i32;
        let frame = Frame {
            left: (longest * LETTER_WIDTH + 6).max(if is_small { 72 } else { 44 }),
            right: size.0 as i32,
            top: 9,
            bottom: size.1 as i32 - if is_small { 9 } else { 28 },
        };
        let times = TimeScale::of(&self.points, size.0 as usize / 170 + 2);
        let mark = |(point, place): (&&SeriesPoint, &f64)| Mark {
            x: frame.x(*place),
            top: frame.y(self.values.place(point.value[1])),
            bottom: frame.y(self.values.place(point.value[0])),
        };
        let marks: Vec<Mark> = self.points.iter().zip(&times.places).map(mark).collect();
        chart(self.description(times.is_by_order), size, |canvas| {
            self.draw_band(canvas, &frame, &marks)?;
            self.draw_value_axis(canvas, &frame, &ticks)?;
            if !is_small {
                draw_time_axis(canvas, &frame, &times.ticks)?;
            }
            self.draw_values(canvas, &marks, is_small)?;
            Ok(self.overlay(&frame, &marks, size))
        })
    }

    /// One shape for each run of points that have a band.
    fn draw_band(&self, canvas: &Canvas<'_>, frame: &Frame, marks: &[Mark]) -> Drawn<()> {
        let bands: Vec<_> = self.points.iter().zip(marks).map(|(point, mark)| (mark.x, point.usual)).collect();
        for run in bands.chunk_by(|one, next| one.1.is_some() == next.1.is_some()) {
            let (mut upper, mut lower) = (Vec::new(), Vec::new());
            for (index, (x, usual)) in run.iter().enumerate() {
                let Some([low, high]) = *usual else { continue };
                let (top, bottom) = (frame.y(self.values.place(high)) - 2, frame.y(self.values.place(low)) + 2);
                let before = if index == 0 { x - 6 } else { *x };
                let after = if index + 1 == run.len() { x + 6 } else { *x };
                upper.extend([(before, top), (after, top)]);
                lower.extend([(before, bottom), (after, bottom)]);
            }
            upper.extend(lower.into_iter().rev());
            upper.dedup();
            canvas.draw(&Polygon::new(upper, AREA.filled()))?;
        }
        Ok(())
    }

    fn draw_value_axis(&self, canvas: &Canvas<'_>, frame: &Frame, ticks: &[Tick]) -> Drawn<()> {
        let style = label_style().pos(Pos::new(HPos::Right, VPos::Center));
        for tick in ticks {
            let y = frame.y(tick.place);
            canvas.draw(&PathElement::new([(frame.left, y), (frame.right, y)], RULE))?;
            canvas.draw_text(&tick.label, &style, (frame.left - 5, y))?;
        }
        for place in self.values.breaks() {
            let y = frame.y(place);
            let teeth = (frame.left..frame.right).step_by(6).zip([y - 2, y + 2].into_iter().cycle());
            canvas.draw(&PathElement::new(Vec::from_iter(teeth.clone()), RULE))?;
            canvas.draw(&PathElement::new(Vec::from_iter(teeth.take(5)), LABEL))?;
        }
        Ok(())
    }

    fn draw_values(&self, canvas: &Canvas<'_>, marks: &[Mark], is_small: bool) -> Drawn<()> {
        let room = (marks[marks.len() - 1].x - marks[0].x) / marks.len() as i32;
        let half_width = if marks.len() == 1 { 3 } else { (room / 4).clamp(1, 4) };
        let bar = |mark: &Mark, half_width: i32, colour: RGBColor| {
            Rectangle::new(
                [(mark.x - half_width, mark.top - 1), (mark.x + half_width, mark.bottom + 1)],
                colour.filled(),
            )
        };
        let is_range = matches!(self.series.measure, Measure::Range(_));
        if is_range {
            let plain = self.points.iter().zip(marks).filter(|(point, _)| !point.flagged);
            for mark in merged(plain.map(|(_, mark)| *mark)) {
                canvas.draw(&bar(&mark, half_width, LINE))?;
            }
        } else {
            let mut line: Vec<_> = marks.iter().map(|mark| (mark.x, mark.top)).collect();
            line.dedup();
            canvas.draw(&PathElement::new(line, LINE.stroke_width(if is_small { 1 } else { 2 })))?;
            if marks.len() == 1 || (!is_small && room >= 8) {
                for mark in marks {
                    canvas.draw(&Circle::new((mark.x, mark.top), 3, LINE.filled()))?;
                }
            }
        }
        for (_, mark) in self.points.iter().zip(marks).filter(|(point, _)| point.flagged) {
            if is_range {
                canvas.draw(&bar(mark, half_width, ALERT))?;
            }
            for y in [mark.top, mark.bottom] {
                canvas.draw(&Circle::new((mark.x, y), if is_small { 3 } else { 4 }, ALERT.filled()))?;
            }
        }
        Ok(())
    }

    /// The ring, and the links. Those that stand out go on top, where they can be clicked in a crowd.
    fn overlay(&self, frame: &Frame, marks: &[Mark], size: (u32, u32)) -> Vec<AnyView> {
        let spots: Vec<(i32, i32)> = marks.iter().map(|mark| (mark.x, mark.top)).collect();
        let (mut below, mut above) = (Vec::new(), Vec::new());
        for (index, (point, mark)) in self.points.iter().zip(marks).enumerate() {
            if self.is_chosen(point) {
                let height = mark.bottom - mark.top + 16;
                let ring = view! {
                    <g class="chosen" aria-hidden="true">
                        <path d=format!("M{} {}V{}", mark.x, mark.bottom + 8, frame.bottom.max(mark.bottom + 8))></path>
                        <rect x=mark.x - 8 y=mark.top - 8 width="16" height=height rx="8"></rect>
                    </g>
                };
                below.push(ring.into_any());
            }
            let is_hidden = size == SMALL || marks.get(index + 1).is_some_and(|next| next.x == mark.x);
            if is_hidden && !self.stands_out(point) {
                continue;
            }
            let url = Url::table(self.table, "history").with_all("select", point.commit).to_string();
            let strip = hover_strip(reach(&spots, index), size.1, self.words(point), url, Some(spots[index]));
            if self.stands_out(point) { above.push(strip) } else { below.push(strip) }
        }
        below.extend(above);
        below
    }

    /// Like `41% at 25 Dec 2026, 02:41:07 UTC; usually 0% to 2%; flagged`.
    fn words(&self, point: &SeriesPoint) -> String {
        let value = self.series.unit.show_range(point.value);
        let mut words = match point.commit {
            Some(_) => format!("{value} at {}", text::time(point.at_ms)),
            None => format!("{value} so far"),
        };
        if let Some(usual) = point.usual {
            words += &format!("; usually {}", self.series.unit.show_range(usual));
        }
        if point.flagged {
            words += "; flagged";
        }
        words
    }

    fn description(&self, is_by_order: bool) -> String {
        let flagged = self.points.iter().filter(|point| point.flagged).count();
        let mut description = format!(
            "{}, {}: {}, {flagged} flagged.",
            self.series.measure.title(),
            if is_by_order { "commit by commit" } else { "over time" },
            text::counted(self.points.len() as u64, "point"),
        );
        if let Some(point) = self.points.iter().find(|point| self.is_chosen(point)) {
            description += &format!(" This commit: {}.", self.words(point));
        }
        description + &format!(" Latest: {}.", self.words(self.points[self.points.len() - 1]))
    }

    fn legend(&self) -> AnyView {
        let any = |holds: &dyn Fn(&SeriesPoint) -> bool| self.points.iter().any(|point| holds(point));
        let keys = [
            ("usual", "Usual", any(&|point| point.usual.is_some())),
            ("flagged", "Flagged", any(&|point| point.flagged)),
            ("chosen", "This commit", any(&|point| self.is_chosen(point))),
            ("", "The axis is broken at the zigzag", !self.values.breaks().is_empty()),
            ("", "Times in UTC", true),
        ];
        let shown = keys.into_iter().filter(|(_, _, is_shown)| *is_shown);
        let keys: Vec<_> = shown.map(|(key, words, _)| view! { <span data-key=key>{words}</span> }).collect();
        view! { <p class="series-legend" aria-hidden="true">{keys}</p> }.into_any()
    }
}

/// A label near an edge is moved inwards, and one that would run into the last is left out.
fn draw_time_axis(canvas: &Canvas<'_>, frame: &Frame, ticks: &[Tick]) -> Drawn<()> {
    let style = label_style().pos(Pos::new(HPos::Center, VPos::Top));
    let mut taken = 0;
    for tick in ticks {
        let (x, half_width) = (frame.x(tick.place), tick.label.len() as i32 * LETTER_WIDTH / 2);
        let middle = x.min(frame.right - half_width).max(half_width);
        if middle - half_width >= taken {
            canvas.draw(&PathElement::new([(x, frame.bottom + 4), (x, frame.bottom + 9)], LABEL))?;
            canvas.draw_text(&tick.label, &style, (middle, frame.bottom + 13))?;
            taken = middle + half_width;
        }
    }
    Ok(())
}

/// Bars that would overlap become one, so that a long history does not make a heavy page.
fn merged(marks: impl Iterator<Item = Mark>) -> Vec<Mark> {
    let mut bars: Vec<Mark> = Vec::new();
    for mark in marks {
        match bars.last_mut() {
            Some(last) if mark.x - last.x < 3 => {
                (last.top, last.bottom) = (last.top.min(mark.top), last.bottom.max(mark.bottom));
            }
            _ => bars.push(mark),
        }
    }
    bars
}

#[cfg(test)]
mod tests {
    use lakeward_model::{Unit, text::DAY_MS};

    use super::*;

    fn nulls(shares: &[f64]) -> Series {
        let point = |(day, share): (usize, &f64)| SeriesPoint {
            commit: Some(SnapshotId(day as i64)),
            at_ms: 1_798_156_800_000 + day as i64 * DAY_MS,
            value: [*share; 2],
            usual: Some([0.0, 0.02]),
            flagged: *share > 0.02,
        };
        let points = shares.iter().enumerate().map(point).collect();
        Series { measure: Measure::Nulls("<b>email".into()), unit: Unit::Share, points }
    }

    fn draw(series: &Series, chosen: Option<i64>, size: PlotSize) -> String {
        series_chart(&TableId("t".into()), series, chosen.map(SnapshotId), size).to_html()
    }

    #[test]
    fn the_chosen_commit_is_ringed_described_and_linked() {
        let series = nulls(&[0.01, 0.41, 0.0]);
        let html = draw(&series, Some(1), PlotSize::Large);
        assert!(html.contains("This commit: 41% at 26 Dec 2026, 00:00:00 UTC; usually 0% to 2%; flagged."), "{html}");
        assert!(html.contains(r#"class="chosen""#) && html.contains("/tables/t/history?select=0"), "{html}");
        assert!(!html.contains("<b>"), "{html}");
        let small = draw(&series, None, PlotSize::Small);
        assert!(small.contains("select=1") && !small.contains("select=0") && !small.contains("chosen"), "{small}");
    }

    #[test]
    fn figures_that_cannot_be_drawn_are_left_out() {
        assert!(draw(&nulls(&[f64::NAN]), None, PlotSize::Large).contains("No commit has recorded this yet."));
        assert!(draw(&nulls(&[0.0, f64::INFINITY]), None, PlotSize::Large).contains("1 point, 0 flagged"));
    }
}
