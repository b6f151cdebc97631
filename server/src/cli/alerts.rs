//! Commands about the receivers of alerts.

use std::process::ExitCode;

use lakeward_core::{Lakeward, Settings};
use lakeward_model::{DeliveryAttempt, DeliveryOutcome, Receiver, Result, text};

use super::{
    Invocation, USUAL_ADDRESS,
    args::Alerts,
    output::{Text, exit_status},
};
use crate::api::{ListReceivers, SendTestAlert};

impl Invocation {
    pub(super) fn alerts(&self, command: Alerts) -> Result<ExitCode> {
        let backend = if self.server.is_some() {
            self.open()?
        } else {
            let lakeward = Lakeward::open(Settings { webhooks: self.webhooks(), ..self.settings(Vec::new())? })?;
            let own = || format!("http://{}", self.config.serve.listen.unwrap_or(USUAL_ADDRESS));
            lakeward.alerts.link_to(&self.config.serve.public_url.clone().unwrap_or_else(own));
            self.here(lakeward)
        };
        match command {
            Alerts::List => {
                let receivers = backend.call(ListReceivers {})?;
                self.output.answer(&serde_json::json!({"receivers": receivers}), |text| describe(text, &receivers))?;
                Ok(ExitCode::SUCCESS)
            }
            Alerts::Test { name } => {
                let attempt = backend.call(SendTestAlert { name: name.clone() })?;
                self.output.answer(&attempt, |text| text.line(attempt.test_verdict(&name)))?;
                Ok(exit_status(attempt.outcome == DeliveryOutcome::Delivered))
            }
        }
    }
}

fn describe(text: &mut Text, receivers: &[Receiver]) {
    if receivers.is_empty() {
        text.line(
            "No receiver is configured. Add a [webhooks.NAME] to lakeward.toml, and name that file with --config.",
        );
    }
    let told = |attempt: &DeliveryAttempt| {
        format!("{} at {}: {}", attempt.notice.kind.name(), text::time(attempt.at_ms), attempt.answer)
    };
    for receiver in receivers {
        let mut lines = vec![
            format!("Gets      {}", receiver.routing.describe()),
            format!("Last took {}", receiver.last_delivery.as_ref().map_or("nothing yet".to_owned(), told)),
            format!("Pending   {}", text::count(receiver.pending)),
        ];
        lines.extend(receiver.retrying.iter().map(|attempt| format!("Retrying  {}", told(attempt))));
        lines.extend(receiver.rejected.iter().map(|attempt| format!("Rejected  {}", told(attempt))));
        text.paragraph(&format!("{} ({})", receiver.name, receiver.format.title()), lines);
    }
}
