//! Keeps a confirmation to what was previewed. The options and the confirmation are one form, so the server gets the
//! fields as they stand, and previews again instead of applying if they differ from the address.

use leptos::prelude::*;

use crate::{
    url::{Fields, Url},
    visit::Visit,
    widgets::{Tone, notice},
};

/// The fields of a confirmation. All others are options.
const NOT_OPTIONS: [&str; 8] = ["update", "plan", "ask", "greatest_loss", "override", "emergency", "drop_newer", "tag"];

/// Enter presses a form's first button, and must never confirm.
pub(crate) fn form(class: &'static str, url: &Url, content: AnyView) -> AnyView {
    let on_enter = view! { <button hidden name="update" value="1" formnovalidate></button> };
    let action = url.without(&["changed", "reason"]).to_string();
    view! { <form class=class method="post" action=action>{on_enter} {content}</form> }.into_any()
}

/// Previews the options as they stand. It needs no reason.
pub(crate) fn update_button(label: &str) -> AnyView {
    view! { <button class="button" name="update" value="1" formnovalidate>{label.to_owned()}</button> }.into_any()
}

/// The address of a new preview, unless the form confirms the one that was shown.
pub(crate) fn again(visit: &Visit, form: &Fields, is_as_previewed: bool) -> Option<Url> {
    let is_update = form.flag("update");
    if is_as_previewed && !is_update {
        return None;
    }
    let mut url = Url::new(&visit.url.path);
    url.query.0.extend(form.0.iter().filter(|(_, value)| !value.trim().is_empty()).cloned());
    Some(url.without(&NOT_OPTIONS).with_flag("changed", !is_update))
}

/// What was typed as the reason, before a refusal or a new preview.
pub(crate) fn reason(visit: &Visit) -> &str {
    visit.form.as_ref().unwrap_or(visit.query()).get("reason").unwrap_or_default()
}

pub(crate) fn changed_notice(visit: &Visit) -> Option<AnyView> {
    let detail = "The fields were changed after the last preview. Check what they would do now, and confirm again.";
    visit.query().flag("changed").then(|| notice(Tone::Warn, "Nothing was applied.", detail, ()))
}
