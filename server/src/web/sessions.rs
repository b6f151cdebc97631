//! Browser sessions, and the cookies that name them. They last no longer than the process.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use axum::http::HeaderMap;
use lakeward_app::cookie;
use lakeward_model::{Actor, text};
use sha2::{Digest, Sha256};

/// A change of groups at the identity provider takes effect after at most this long.
const LIFE_MS: i64 = 8 * text::HOUR_MS;
const MOST_PER_PERSON: usize = 20;

/// Kept by the hash of their secret, so that a look-up's time tells nothing.
type Table = HashMap<[u8; 32], (Actor, i64)>;

#[derive(Default)]
pub(super) struct Sessions(Mutex<Table>);

/// How this server's cookies are named and marked.
pub(super) struct Cookies {
    /// Browsers share cookies among a host's ports, so each server needs names of its own.
    pub(super) port: u16,
    pub(super) always_tls: bool,
}

impl Sessions {
    /// Returns the session's secret.
    pub(super) fn start(&self, actor: Actor, now_ms: i64) -> String {
        let (secret, mut sessions) = (secret(), self.lock());
        sessions.retain(|_, (_, until_ms)| now_ms < *until_ms);
        let own = || sessions.iter().filter(|(_, (other, _))| *other == actor);
        if let Some(oldest) = own()
            .min_by_key(|(_, (_, until_ms))| *until_ms)
            .filter(|_| own().count() >= MOST_PER_PERSON)
            .map(|(key, _)| *key)
        {
            sessions.remove(&oldest);
        }
        sessions.insert(key(&secret), (actor, now_ms + LIFE_MS));
        secret
    }

    pub(super) fn actor(&self, secret: &str, now_ms: i64) -> Option<Actor> {
        self.lock().get(&key(secret)).filter(|(_, until_ms)| now_ms < *until_ms).map(|(actor, _)| actor.clone())
    }

    pub(super) fn end(&self, secret: &str) -> Option<Actor> {
        self.lock().remove(&key(secret)).map(|(actor, _)| actor)
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cookies {
    pub(super) fn read<'a>(&self, request: &'a HeaderMap, name: &str) -> Option<&'a str> {
        cookie(request, &self.name(request, name))
    }

    /// Without an age, it lasts until the browser closes.
    pub(super) fn set(&self, request: &HeaderMap, name: &str, value: &str, seconds: Option<u32>) -> String {
        let age = seconds.map(|seconds| format!("; Max-Age={seconds}")).unwrap_or_default();
        let secure = if self.is_tls(request) { "; Secure" } else { "" };
        // Lax rather than Strict, so that a link in a ticket opens. The Origin check covers forms.
        format!("{}={value}; Path=/; HttpOnly; SameSite=Lax{age}{secure}", self.name(request, name))
    }

    /// With the prefix, neither a neighbouring host nor plain HTTP can plant one.
    fn name(&self, request: &HeaderMap, name: &str) -> String {
        format!("{}lakeward-{name}-{}", if self.is_tls(request) { "__Host-" } else { "" }, self.port)
    }

    fn is_tls(&self, request: &HeaderMap) -> bool {
        self.always_tls
            || request.get("x-forwarded-proto").is_some_and(|scheme| scheme.as_bytes().starts_with(b"https"))
    }
}

pub(super) fn secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

fn key(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

#[cfg(test)]
mod tests {
    use lakeward_model::Via;

    use super::*;

    #[test]
    fn a_session_ends_with_its_time_and_crowds_out_only_its_owners() {
        let (sessions, person) = (Sessions::default(), |name| Actor::nobody(name, Via::Browser));
        let (other, first) = (sessions.start(person("b"), 0), sessions.start(person("a"), 1));
        assert_eq!([LIFE_MS - 1, LIFE_MS].map(|at_ms| sessions.actor(&other, at_ms).is_some()), [true, false]);
        (0..MOST_PER_PERSON).for_each(|_| drop(sessions.start(person("a"), 2)));
        assert_eq!([&other, &first].map(|secret| sessions.actor(secret, 3).is_some()), [true, false]);
    }
}
