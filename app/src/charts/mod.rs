//! Charts. Plotters draws them; the style sheet colours them; links and hover values lie on top.

pub(crate) mod graph;
pub(crate) mod histogram;
mod scale;
pub(crate) mod series;
mod ticks;
pub(crate) mod trend;

use leptos::prelude::*;
use plotters::{coord::Shift, prelude::*};

use crate::widgets::empty;

// Stand-ins, which style/charts.css replaces with the theme's colours.
const LINE: RGBColor = RGBColor(0, 0, 1);
const AREA: RGBColor = RGBColor(0, 0, 2);
const LABEL: RGBColor = RGBColor(0, 0, 3);
const RULE: RGBColor = RGBColor(0, 0, 4);
const ALERT: RGBColor = RGBColor(0, 0, 5);
const HEAT: RGBColor = RGBColor(0, 0, 6);

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

fn label_style() -> TextStyle<'static> {
    ("sans-serif", 14).into_font().color(&LABEL)
}

/// Runs `draw`, which returns the views to lay over its picture, in the same coordinates.
fn chart(description: String, size: (u32, u32), draw: impl FnOnce(&Canvas<'_>) -> Drawn<Vec<AnyView>>) -> AnyView {
    let mut picture = String::new();
    let overlay = {
        let canvas = SVGBackend::with_string(&mut picture, size).into_drawing_area();
        draw(&canvas).and_then(|overlay| canvas.present().map(|()| overlay))
    };
    match overlay {
        // Plotters escapes the text that it draws.
        Ok(overlay) => view! {
            <svg class="chart" role="group" aria-label=description viewBox=format!("0 0 {} {}", size.0, size.1)>
                <g aria-hidden="true" inner_html=picture></g>
                {overlay}
            </svg>
        }
        .into_any(),
        Err(cause) => empty(format!("This chart cannot be drawn: {cause}.")),
    }
}

/// A strip of a chart that shows `value` on hover, with `marker`, and leads to `href`.
fn hover_strip(xs: (i32, i32), height: u32, value: String, href: String, marker: Option<(i32, i32)>) -> AnyView {
    let marker = marker.map(|(x, y)| view! { <circle cx=x cy=y r="3.5"></circle> });
    view! {
        <a class="strip" href=href tabindex="-1">
            <title>{value}</title>
            <rect x=xs.0 y="0" width=(xs.1 - xs.0).max(1) height=height></rect>
            {marker}
        </a>
    }
    .into_any()
}

/// The horizontal stretch that is nearest to this spot, and a little more.
fn reach(spots: &[(i32, i32)], index: usize) -> (i32, i32) {
    let x = spots[index].0;
    let halfway = |other: Option<&(i32, i32)>| other.map_or(x, |other| i32::midpoint(other.0, x));
    (halfway(spots[..index].last()).min(x - 2), halfway(spots.get(index + 1)).max(x + 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_a_chart_stays_text() {
        let hostile = "</title></svg><script>\"日本\"";
        let html = chart(hostile.to_owned(), (100, 100), |canvas| {
            canvas.draw_text(hostile, &label_style(), (0, 0))?;
            Ok(vec![hover_strip((0, 10), 100, hostile.to_owned(), "/".to_owned(), None)])
        })
        .to_html();
        assert_eq!(html.matches("&lt;script&gt;").count(), 3, "{html}");
        assert!(!html.contains("<script"), "{html}");
    }
}
