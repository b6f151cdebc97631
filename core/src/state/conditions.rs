//! Keeps the condition of an erasure for as long as it is needed, and no longer.
//!
//! A database keeps traces of deleted rows, and so do its backups. So it only ever gets the condition encrypted. The key
//! lies in a file beside it, and is taken out of that once the erasure has ended.

use std::{collections::BTreeMap, io, path::PathBuf};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use lakeward_model::{Error, Request, Result, text::DAY_MS};
use serde::{Deserialize, Serialize};

use super::{State, replace_file};

/// In hexadecimal, by the id of a job or an approval.
type Keys = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sealed {
    pub(crate) condition: String,
    /// What the table's format has noted for the second step. It may have paths with the values.
    pub(crate) notes: Option<String>,
}

impl State {
    pub(crate) fn seal(&self, owner: &str, at_ms: i64, condition: &str, notes: Option<&str>) -> Result<()> {
        let content = Sealed { condition: condition.to_owned(), notes: notes.map(str::to_owned) };
        let _turn = self.turn("conditions")?;
        let mut keys = self.keys()?;
        if !keys.contains_key(owner) {
            keys.insert(owner.to_owned(), hex::encode(rand::random::<[u8; 32]>()));
            self.save_keys(&keys)?;
        }
        let mut sealed = serde_json::json!(content).to_string().into_bytes();
        let nonce = cipher(&keys[owner]).and_then(|key| key.seal_in_place_append_tag(Aad::empty(), &mut sealed).ok());
        let nonce = nonce.ok_or_else(|| Error::damaged(self.key_file().display(), "one of its keys is none"))?;
        let insert = sqlx::query("INSERT OR REPLACE INTO conditions VALUES (?, ?, ?)").bind(owner).bind(at_ms);
        self.execute(insert.bind([nonce.as_ref().as_slice(), &sealed].concat()))
    }

    /// `None` once it is forgotten, or if the database was restored without its keys.
    pub(crate) fn unseal(&self, owner: &str) -> Result<Option<Sealed>> {
        let select = sqlx::query_scalar("SELECT sealed FROM conditions WHERE owner = ?").bind(owner);
        let Some(mut sealed): Option<Vec<u8>> = self.read(async |db| select.fetch_optional(db).await)? else {
            return Ok(None);
        };
        let keys = self.keys()?;
        let mut open = || {
            let (nonce, content) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            serde_json::from_slice(cipher(keys.get(owner)?)?.open_in_place(nonce, Aad::empty(), content).ok()?).ok()
        };
        Ok(open())
    }

    /// Seals the condition of a request that is about to be stored without its values, if it is an erasure.
    pub(super) fn seal_request(&self, owner: &str, at_ms: i64, request: &Request) -> Result<()> {
        let Request::Erase(erase) = request else { return Ok(()) };
        self.seal(owner, at_ms, &erase.filter, None)
    }

    /// Without its values, a condition is one that no table accepts.
    pub(crate) fn unseal_request(&self, owner: &str, request: &mut Request) -> Result<()> {
        if let Request::Erase(erase) = request
            && let Some(sealed) = self.unseal(owner)?
        {
            erase.filter = sealed.condition;
        }
        Ok(())
    }

    /// Those of the erasures, jobs and approvals that have ended.
    pub(crate) fn forget_conditions(&self, now_ms: i64) -> Result<()> {
        let select = sqlx::query_scalar(
            "SELECT owner FROM conditions WHERE coalesce(
                 (SELECT erasure ->> '$.state' NOT IN ('running', 'waiting') FROM erasures WHERE id = owner),
                 (SELECT NOT running AND queued IS NULL FROM jobs WHERE id = owner),
                 (SELECT approval ->> '$.state' NOT IN ('waiting', 'approved') OR approval ->> '$.expires_ms' <= ?1
                      OR coalesce(approval ->> '$.job', '') IN (SELECT id FROM erasures) FROM approvals WHERE id = owner),
                 at_ms < ?1 - ?2)",
        );
        let spent: Vec<String> = self.read(async |db| select.bind(now_ms).bind(DAY_MS).fetch_all(db).await)?;
        if spent.is_empty() {
            return Ok(());
        }
        let _turn = self.turn("conditions")?;
        let mut keys = self.keys()?;
        keys.retain(|owner, _| !spent.contains(owner));
        self.save_keys(&keys)?;
        let delete = sqlx::query("DELETE FROM conditions WHERE owner IN (SELECT value FROM json_each(?))");
        self.execute(delete.bind(serde_json::json!(spent).to_string()))
    }

    fn key_file(&self) -> PathBuf {
        self.dir.join("erasure-keys-1.json")
    }

    fn keys(&self) -> Result<Keys> {
        match std::fs::read(self.key_file()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Keys::new()),
            Err(cause) => Err(self.unusable(&cause)),
            Ok(content) => {
                serde_json::from_slice(&content).map_err(|cause| Error::damaged(self.key_file().display(), cause))
            }
        }
    }

    fn save_keys(&self, keys: &Keys) -> Result<()> {
        let written = replace_file(&self.key_file(), |file| {
            serde_json::to_writer(file, keys).map_err(io::Error::from).and_then(|()| file.sync_all())
        });
        written.and_then(|()| std::fs::File::open(&self.dir)?.sync_all()).map_err(|cause| self.unusable(&cause))
    }
}

fn cipher(key: &str) -> Option<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM, &hex::decode(key).ok()?).ok()
}
