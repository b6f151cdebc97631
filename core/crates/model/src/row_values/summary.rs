//! Tells which entries of a commit's summary are known to hold no values of rows.
//!
//! Writers put predicates, watermarks and free text there, under keys of their own choosing. So the
//! harmless keys are listed, and all others count as values.

use crate::{secrets, secrets::HIDDEN};

const ICEBERG_KEYS: &str = "operation app-id app-name engine-name engine-version iceberg-version user spark.app.id \
    spark.app.name spark.user trino_query_id trino_user wap.id published-wap-id source-snapshot-id replace-partitions \
    changed-partition-count partition-summaries-included entries-processed manifests-created manifests-kept \
    manifests-replaced spark.sql.streaming.queryId spark.sql.streaming.epochId flink.job-id flink.operator-id \
    flink.max-committed-checkpoint-id kafka.connect.commit-id";

/// What Iceberg counts, after `added-`, `deleted-`, `removed-` or `total-`.
const ICEBERG_COUNTS: &str = "records data-files delete-files files-size position-deletes position-delete-files \
    equality-deletes equality-delete-files dvs duplicate-files";

const DELTA_KEYS: &str = "timestamp inCommitTimestamp engineInfo clientVersion clusterId userId userName txnId \
    readVersion isolationLevel isBlindAppend version notebook.notebookId job.jobId job.jobName job.jobRunId job.runId \
    job.jobOwnerId job.triggerType tags.noRowsCopied tags.restoresDeletedRows";

/// After `operationParameters.`
const DELTA_PARAMETERS: &str = "mode partitionBy clusterBy zOrderBy auto batchId epochId queryId outputMode isManaged \
    statsOnLoad version timestamp targetSize status retentionCheckEnabled specifiedRetentionMillis \
    defaultRetentionMillis location newProtocol oldColumnPath newColumnPath featureName";

const HUDI_KEYS: &str = "instant action completion numInserts numUpdateWrites numDeletes";

/// Partition values and table properties are metadata, wherever they stand.
const PREFIXES: [&str; 7] = [
    "lakeward.",
    "partitions.",
    "kafka.connect.offsets.",
    "operationMetrics.",
    "operationParameters.properties.",
    "operationParameters.protocol.",
    "tags.delta.",
];

/// Delta's nested keys are joined with dots.
pub fn may_hold_values(key: &str) -> bool {
    let is_among = |list: &str, key: &str| list.split_whitespace().any(|known| known == key);
    let is_harmless = match (key.strip_prefix("operationParameters."), key.split_once('-')) {
        _ if PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => true,
        (Some(parameter), _) => is_among(DELTA_PARAMETERS, parameter),
        (_, Some(("added" | "deleted" | "removed" | "total", count))) => is_among(ICEBERG_COUNTS, count),
        _ => [ICEBERG_KEYS, DELTA_KEYS, HUDI_KEYS].iter().any(|list| is_among(list, key)),
    };
    !is_harmless
}

/// As it may be recorded, or shown to somebody without `rows`.
pub fn summary_value<'a>(key: &str, value: &'a str) -> &'a str {
    let is_empty = matches!(value, "" | "[]" | "{}");
    if may_hold_values(key) && !is_empty { HIDDEN } else { secrets::shown(key, value) }
}

/// Spark's `ANALYZE TABLE` keeps a column's least and greatest value among a table's properties.
pub fn is_column_statistic(key: &str) -> bool {
    key.contains("statistics.colStats.") && [".min", ".max", ".histogram"].iter().any(|part| key.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_keys_keep_their_values() {
        for key in ["added-records", "spark.app.id", "operationParameters.mode", "operationMetrics.numFiles", "instant"]
        {
            assert_eq!(summary_value(key, "7"), "7", "{key}");
        }
        for key in
            ["operationParameters.predicate", "userMetadata", "deleted-customer", "deltastreamer.checkpoint.key", ""]
        {
            assert_eq!(summary_value(key, "7"), HIDDEN, "{key}");
        }
    }
}
