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
}
