//! Finds where in a text the secrets of addresses and connection strings lie.

use std::ops::Range;

use super::is_secret;

/// No name of a setting is longer. The limit keeps the search linear.
const LONGEST_NAME: usize = 200;
const QUOTES: [char; 3] = ['\'', '"', '`'];

/// In order of their start. They may overlap.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    let mut searched_to = 0;
    for (at, sign) in text.match_indices(['=', ':']) {
        if at >= searched_to
            && let Some(place) = assigned(text, at, sign)
        {
            searched_to = place.end;
            places.push(place);
        }
    }
    let mut start = 0;
    for word in text.split(|character: char| character.is_ascii_whitespace()) {
        places.extend(login(word).map(|place| start + place.start..start + place.end));
        start += word.len() + 1;
    }
    // Messages and manuals show the form of an address with these.
    places.retain(|place| !matches!(&text[place.clone()], "" | "password") && !text[place.clone()].starts_with("${"));
    places.sort_by_key(|place| place.start);
    places
}

/// The value in `name=value` or `"name": "value"`, if the name is a secret's.
fn assigned(text: &str, at: usize, sign: &str) -> Option<Range<usize>> {
    let before = text[..at].trim_end_matches([' ', '\\']);
    let value = text[at + 1..].trim_start_matches([' ', '\\']);
    // A sentence has colons too.
    if sign == ":" && !(before.ends_with(QUOTES) && value.starts_with(QUOTES)) {
        return None;
    }
    let (lead, name) = split_name(before.trim_end_matches(['\'', '"', '`', '\\']));
    let is_in_query = lead.ends_with(['?', '&']) && ["key", "code"].contains(&name);
    let is_two_words =
        name.eq_ignore_ascii_case("key") && is_secret(&format!("{}key", split_name(lead.trim_end_matches(' ')).1));
    if !is_secret(name) && !is_in_query && !is_two_words {
        return None;
    }
    let start = text.len() - value.len();
    let closing = match value.chars().next()? {
        '{' => '}',
        quote if QUOTES.contains(&quote) => quote,
        _ => {
            let plain = value.split([';', '&', ' ', '\t', '\r', '\n']).next().unwrap_or_default();
            let is_partition_folder = lead.ends_with('/') && plain.contains('/');
            return (!is_partition_folder).then_some(start..start + plain.len());
        }
    };
    Some(start + 1..start + 1 + quoted_length(&value[1..], closing))
}

/// What comes before the name that ends a text, and that name.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    text.split_at(text.len() - text.bytes().rev().take(LONGEST_NAME).take_while(is_of_name).count())
}

/// SQL and ODBC double a closing mark that belongs to the value.
fn quoted_length(value: &str, closing: char) -> usize {
    let mut characters = value.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == closing && characters.next_if(|(_, next)| *next == closing).is_none() {
            return at;
        }
    }
    value.len()
}

/// The password before the `@` of an address. People do not always escape its `/`, `#` or `@`.
fn login(word: &str) -> Option<Range<usize>> {
    let end = word.rfind('@')?;
    let (front, host) = (&word[..end], &word[end + 1..]);
    if let Some(oracle) = front.to_ascii_lowercase().find("jdbc:oracle:") {
        return front[oracle..].find('/').map(|slash| oracle + slash + 1..end);
    }
    if !front.contains("://") {
        return login_without_scheme(front, host).map(|start| start..end);
    }
    for (at, _) in front.match_indices("://") {
        let rest = &front[at + 3..];
        let authority = rest.split(['/', '?']).next().unwrap_or_default();
        let ends_in_host = authority.len() < rest.len() && !authority.contains('@');
        let user = authority.rsplit_once('@').map_or(authority, |(user, _)| user);
        match user.split_once(':') {
            Some(_) if ends_in_host && is_host_and_port(authority) => {}
            Some((name, _)) => return Some(at + 3 + name.len() + 1..end),
            // Over HTTP, a user without a password is a token.
            None if !ends_in_host && (front[..at].ends_with("http") || front[..at].ends_with("https")) => {
                return Some(at + 3..at + 3 + user.len());
            }
            None => {}
        }
    }
    None
}

fn is_host_and_port(authority: &str) -> bool {
    let first = authority.split([';', ',']).next().unwrap_or_default();
    first.starts_with('[') || first.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Where the password starts in `user:password@host`, as Go's drivers have it, or in SQL*Plus's `user/password@host`.
fn login_without_scheme(front: &str, host: &str) -> Option<usize> {
    let at = front.find([':', '/'])?;
    let (user, password) = (split_name(&front[..at]).1, &front[at + 1..]);
    let is_domain = host.contains('.') && !host.contains([':', '/']);
    let is_path_or_mailbox = front[at..].starts_with('/') && (password.contains('/') || is_domain);
    let is_other = user.is_empty() || user == "mailto" || host.is_empty() || host.starts_with("sha256:");
    (!is_path_or_mailbox && !is_other && !password.starts_with('/')).then_some(at + 1)
}
