//! Posts notices to a webhook, in order and at least once, signed as Standard Webhooks describes.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use lakeward_core::{Delivery, Lakeward};
use lakeward_model::{Actor, Error, NoticeKind, Result, text::DAY_MS};
use lakeward_storage::http::{Method, Request, Url, parse_url};
use sha2::Sha256;

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// So that one notice which a receiver cannot take does not hold up the others for ever.
const GIVE_UP_MS: i64 = DAY_MS;
const LEAST_SECRET_BYTES: usize = 24;

#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) name: String,
    /// It may hold a secret, so no message has it.
    url: Url,
    signer: Hmac<Sha256>,
    /// All, if empty.
    events: Vec<NoticeKind>,
}

impl Webhook {
    pub(crate) fn new(name: &str, url: &str, secret: &str, events: Vec<NoticeKind>) -> Result<Self> {
        let key = secret.trim().strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
        let signer = key.filter(|key| key.len() >= LEAST_SECRET_BYTES).and_then(|key| Hmac::new_from_slice(&key).ok());
        let signer = signer.ok_or_else(|| {
            Error::invalid(format!(
                "webhooks.{name}.secret must be whsec_ and at least {LEAST_SECRET_BYTES} bytes in Base64. Make one with: echo whsec_$(openssl rand -base64 32)"
            ))
        })?;
        Ok(Self { name: name.to_owned(), url: parse_url(url.trim(), &format!("webhooks.{name}.url"))?, signer, events })
    }

    /// Sends all that is pending. After a failure, the next call waits first, and longer each time.
    pub(super) fn deliver(&self, lakeward: &Lakeward, actor: &Actor, base_url: &str, failures: &mut u32) -> Result<()> {
        std::thread::sleep(Duration::from_secs((1 << (*failures).min(9)) - 1).min(LONGEST_PAUSE));
        while let Some(mut delivery) = lakeward.notices.next_delivery(actor, &self.name)? {
            delivery.notice.data.url.insert_str(0, base_url);
            let is_wanted = self.events.is_empty() || self.events.contains(&delivery.notice.kind);
            match is_wanted.then(|| self.post(&delivery, lakeward.now_ms())) {
                Some(Err(error)) if lakeward.now_ms() - delivery.noticed_ms < GIVE_UP_MS => {
                    *failures += 1;
                    return Err(error);
                }
                Some(Err(error)) => {
                    tracing::error!(notice = delivery.id, "{error} The notice is over a day old, and is dropped.")
                }
                _ => *failures = 0,
            }
            lakeward.notices.delivered(actor, &self.name, &delivery)?;
        }
        Ok(())
    }

    fn post(&self, delivery: &Delivery, now_ms: i64) -> Result<()> {
        let (body, seconds) = (serde_json::json!(delivery.notice).to_string(), now_ms / 1000);
        let signature = self.signer.clone().chain_update(format!("{}.{seconds}.{body}", delivery.id)).finalize();
        let request = Request::new(Method::POST, self.url.clone())
            .with_header("webhook-id", &delivery.id)
            .with_header("webhook-timestamp", seconds.to_string())
            .with_header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes())))
            .with_body("application/json", body);
        let cause = match request.send_once(PATIENCE) {
            Ok(response) if response.is_success() => return Ok(()),
            Ok(response) => format!("it answered {}", response.status),
            Err(failure) => failure.cause,
        };
        Err(Error::failed(format!("The webhook {} did not take a notice: {cause}.", self.name)))
    }
}
