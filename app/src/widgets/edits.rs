//! Changes to a table's metadata, each with its value before and after.

use lakeward_model::{Edit, Result};
use leptos::prelude::*;

use super::{
    grid::{paged, wrapping},
    mono, muted, span, views,
};
use crate::url::Url;

/// `sides` heads the columns of the old and the new values.
pub(crate) fn edit_list(url: &Url, title: &str, sides: [&'static str; 2], edits: &[Edit]) -> Result<AnyView> {
    let side = |value: &Option<String>| value.as_ref().map_or_else(|| muted("none"), mono);
    let headings = [wrapping("What"), wrapping(sides[0]), wrapping(sides[1])];
    paged(url, "edits", (title.to_owned(), ()), &headings, edits, |edit| {
        views![span("strong", &edit.subject), side(&edit.before), side(&edit.after)]
    })
}
