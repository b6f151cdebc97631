//! Forms and their fields. Fields take their values from the address, which holds all state.

use leptos::prelude::*;

use super::{muted, parts, span};
use crate::url::Url;

/// A form that leads to `url` with new values for the keys in `replaced`; other keys are carried along.
pub(crate) fn get_form(class: &'static str, url: &Url, replaced: &[&str], fields: AnyView) -> AnyView {
    let mut target = url.without(replaced);
    let carried: Vec<_> = target.query.0.drain(..).map(|(name, value)| hidden(&name, &value)).collect();
    view! { <form class=class action=target.to_string()>{carried} {fields}</form> }.into_any()
}

pub(crate) fn post_form(url: &Url, fields: AnyView) -> AnyView {
    view! { <form class="fields" method="post" action=url.to_string()>{fields}</form> }.into_any()
}

pub(crate) fn hidden(name: &str, value: &str) -> AnyView {
    view! { <input type="hidden" name=name.to_owned() value=value.to_owned() /> }.into_any()
}

pub(crate) fn submit(class: &'static str, label: impl Into<String>) -> AnyView {
    view! { <button class=class>{label.into()}</button> }.into_any()
}

/// One of a form's several buttons, which sends its name as a flag.
pub(crate) fn named_submit(class: &'static str, name: &'static str, label: impl Into<String>) -> AnyView {
    view! { <button class=class name=name value="1">{label.into()}</button> }.into_any()
}

fn labelled(class: &'static str, content: AnyView) -> AnyView {
    view! { <label class=class>{content}</label> }.into_any()
}

pub(crate) fn text_field(url: &Url, name: &'static str, label: &str, placeholder: impl Into<String>) -> AnyView {
    input_field(url, name, label, placeholder.into(), false)
}

pub(crate) fn required_field(url: &Url, name: &'static str, label: &str, placeholder: &str) -> AnyView {
    input_field(url, name, label, placeholder.to_owned(), true)
}

/// A required field of a form that is posted.
pub(crate) fn filled_field(name: &'static str, label: &str, value: &str) -> AnyView {
    input(name, label, value.to_owned(), String::new(), true)
}

/// One of several fields of the same name.
pub(crate) fn value_field(name: &'static str, label: &str, value: &str, placeholder: &str) -> AnyView {
    input(name, label, value.to_owned(), placeholder.to_owned(), false)
}

fn input_field(url: &Url, name: &'static str, label: &str, placeholder: String, required: bool) -> AnyView {
    input(name, label, url.query.all(name).collect::<Vec<_>>().join(", "), placeholder, required)
}

fn input(name: &'static str, label: &str, value: String, placeholder: String, required: bool) -> AnyView {
    let input = view! { <input type="text" name=name value=value placeholder=placeholder required=required /> };
    labelled("field", parts![span("", label), input])
}

/// One field for each of the key's values, of which there must be one, and a blank field for one more.
pub(crate) fn repeated_field(url: &Url, name: &'static str, [label, more]: [&str; 2], placeholder: &str) -> AnyView {
    let given = url.query.all(name).filter(|value| !value.trim().is_empty());
    let given: Vec<_> = given.map(|value| input(name, label, value.to_owned(), String::new(), false)).collect();
    let is_first = given.is_empty();
    parts![given, input(name, if is_first { label } else { more }, String::new(), placeholder.to_owned(), is_first)]
}

pub(crate) fn text_area(name: &'static str, label: &str, value: &str, placeholder: &str, required: bool) -> AnyView {
    let (placeholder, content) = (placeholder.to_owned(), escaped(value));
    let area = view! {
        <textarea class="mono" name=name rows="3" placeholder=placeholder required=required inner_html=content />
    };
    labelled("field", parts![span("", label), area])
}

/// Leptos does not escape the content of a textarea.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// A choice among values and their labels, with `any` as the label of no choice.
pub(crate) fn select_field(
    url: &Url,
    name: &'static str,
    label: &str,
    any: &str,
    choices: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> AnyView {
    let choices = choices.into_iter().map(|(value, label)| (value.into(), label.into()));
    choice_field(url, name, label, [(String::new(), any.to_owned())].into_iter().chain(choices))
}

/// A choice that has to be made.
pub(crate) fn choice_field(
    url: &Url,
    name: &'static str,
    label: &str,
    choices: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> AnyView {
    let chosen = url.query.get(name).unwrap_or_default();
    let option = |value: String, label: String| {
        let selected = value == chosen;
        view! { <option value=value selected=selected>{label}</option> }
    };
    let options: Vec<_> = choices.into_iter().map(|(value, label)| option(value.into(), label.into())).collect();
    labelled("field", parts![span("", label), view! { <select name=name>{options}</select> }])
}

pub(crate) fn checkbox(name: &'static str, value: &str, checked: bool, label: impl Into<String>) -> AnyView {
    let input = view! { <input type="checkbox" name=name value=value.to_owned() checked=checked /> };
    labelled("check", parts![input, span("", label)])
}

pub(crate) fn flag_field(url: &Url, name: &'static str, label: &str) -> AnyView {
    checkbox(name, "1", url.query.flag(name), label)
}

pub(crate) fn reason_field(typed: &str) -> AnyView {
    let escaped = escaped(typed);
    let label = view! { <span>"Reason " {muted("(kept in the audit log)")}</span> };
    labelled("field reason", parts![label, view! { <textarea name="reason" rows="2" required inner_html=escaped /> }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_reason_cannot_close_its_textarea() {
        let html = reason_field("</textarea><script>a &lt; b").to_html();
        assert!(html.contains("&lt;/textarea>&lt;script>a &amp;lt; b</textarea>"), "{html}");
    }

    #[test]
    fn a_filter_form_carries_the_rest_of_the_address() {
        let url = Url::new("/files").with("at", "\"v1\"").with("page", 7);
        let html = get_form("", &url, &["page"], ().into_any()).to_html();
        assert!(html.contains(r#"action="/files""#) && html.contains(r#"value="&quot;v1&quot;""#), "{html}");
        assert!(!html.contains("page"), "{html}");
    }
}
