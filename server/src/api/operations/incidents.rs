//! The operations on incidents.

use lakeward_model::*;

use super::operations;

operations! {
    |lakeward, actor|

    /// List the open incidents, the gravest first. `problems` names the sources and tables that could not be read.
    Get "/incidents" ListIncidents { #[serde(flatten)] query: IncidentsQuery } -> IncidentList =
        lakeward.incidents.list(actor, &query);

    /// Show an incident, open or closed, after reading its tables again.
    Get "/incidents/{id}" ShowIncident { id: String } -> IncidentView =
        lakeward.incidents.get(actor, &id);

    /// Accept all its open flags, in the tables that the caller operates.
    Post "/incidents/{id}/acknowledgement" AcknowledgeIncident { id: String, reason: String } -> IncidentView =
        lakeward.incidents.acknowledge(actor, &id, &reason);

    /// Plan the revert of its commits in all its tables. Nothing changes.
    Post "/incidents/{id}/revert-plans" PlanIncidentRevert {
        id: String, #[serde(default)] request: IncidentRevertRequest } -> IncidentPlan =
        lakeward.incident_reverts.plan(actor, &id, &request);

    /// Ask for the approvals that this revert lacks, one for each table.
    Post "/incidents/{id}/approvals" AskIncidentApprovals {
        id: String, #[serde(default)] request: IncidentRevertRequest, confirmation: IncidentConfirmation } -> Vec<Approval> =
        lakeward.incident_reverts.ask(actor, &id, &request, &confirmation);

    /// Check every table, and then run a job for each. It answers when they have ended. An error status means that
    /// no job was started; after a job's failure, the receipt has `error`, and the same call finishes the rest.
    Post "/incidents/{id}/reverts" RevertIncident {
        id: String, #[serde(default)] request: IncidentRevertRequest, confirmation: IncidentConfirmation } -> IncidentReceipt =
        lakeward.incident_reverts.apply(actor, &id, &request, &confirmation);
}
