//! Server functions for the receivers of alerts.

use lakeward_model::{DeliveryAttempt, Receiver};

use super::server_functions;

server_functions! {
    |lakeward, actor|

    "receivers" load_receivers() -> Vec<Receiver> = lakeward.alerts.list(actor);

    "send_test_alert" send_test_alert(name: String) -> DeliveryAttempt = lakeward.alerts.send_test(actor, &name);
}
