//! Bundles, checkpoints, segments and backups, and how tampering with each shows.

use lakeward_model::{EvidenceFormat, EvidenceQuery, Lineage, LineageQuery};
use serde_json::Value as Json;

use super::*;
use crate::verify_bundle;

impl Site {
    fn export(&self, format: EvidenceFormat) -> String {
        self.open()
            .evidence
            .export(&actor(), &EvidenceQuery { table: Some(self.id.clone()), ..EvidenceQuery::default() }, format)
            .unwrap()
            .1
    }

    pub(super) fn fault(&self) -> String {
        self.open().evidence.verify_ledger(&actor()).unwrap().broken.unwrap_or_default()
    }

    pub(super) fn seal(&self) -> Vec<lakeward_model::Segment> {
        self.open().evidence.seal(&actor(), &self.text("sealed"), i64::MAX).unwrap()
    }
}

#[test]
fn each_kind_of_tampering_with_a_bundle_is_named() {
    let site = Site::new();
    let bundle: Json = serde_json::from_str(&site.export(EvidenceFormat::Json)).unwrap();
    let check = |edit: fn(&mut Json)| {
        let mut copy = bundle.clone();
        edit(&mut copy);
        verify_bundle("bundle", copy.to_string().as_bytes(), &[]).unwrap().broken.unwrap_or_default()
    };
    fn entries(bundle: &mut Json) -> &mut Vec<Json> {
        bundle["entries"].as_array_mut().unwrap()
    }
    let last = bundle["entries"].as_array().unwrap().len();
    assert_eq!(check(|_| {}), "");
    assert_eq!(check(|bundle| bundle["entries"][1]["record"] = "{}".into()), "Entry 2 was altered.");
    assert_eq!(check(|bundle| drop(entries(bundle).remove(1))), "Entry 2 is missing.");
    assert_eq!(check(|bundle| entries(bundle).swap(1, 2)), "Entry 2 is out of order.");
    assert_eq!(check(|bundle| drop(entries(bundle).pop())), format!("Entry {last} is missing."));
    assert!(check(|bundle| entries(bundle).last_mut().unwrap()["files"][0] = "+/other".into()).contains("its files"));
    assert!(check(|bundle| bundle["covers"]["gaps"] = "none".into()).contains("not what was signed"));
    assert!(check(|bundle| bundle["statement"] = "{}".into()).contains("signature does not match"));
}

#[test]
fn nothing_unsigned_passes_in_a_bundle_a_segment_or_a_checkpoint() {
    let site = Site::new();
    let bundle = site.export(EvidenceFormat::Json);
    let checkpoint = site.open().evidence.checkpoint(&actor(), &site.text("kept"), Start::FirstEntry).unwrap();
    let segment = std::fs::read_to_string(site.seal().remove(0).file).unwrap();
    for (place, addition, fault) in [
        ("\"format\":", "\"approved_by\": \"ceo\",", "it has the field \"approved_by\", which is not signed"),
        ("\"previous_hash\":", "\"approved_by\": \"ceo\",", "the entry at position 1 has the field \"approved_by\""),
        ("\"exported_ms\":", "\"approved_by\": \"ceo\",", "not what was signed"),
        ("\"exported_by\":", "\"exported_by\": \"ceo\",", "the field \"exported_by\" twice"),
        ("\"previous_hash\":", "\"record\": \"{}\",", "`record`"),
    ] {
        for file in [&bundle, &segment] {
            let forged = file.replacen(place, &format!("{addition} {place}"), 1);
            let verdict = verify_bundle("bundle", forged.as_bytes(), &[]);
            let verdict = verdict.map_or_else(|error| error.message, |result| result.broken.unwrap_or_default());
            assert!(verdict.contains(fault), "{addition}: {verdict}");
        }
    }
    let forged = std::fs::read_to_string(&checkpoint).unwrap().replacen('{', "{\"witness\": \"ceo\",", 1);
    std::fs::write(&checkpoint, forged).unwrap();
    let verdict = site
        .open()
        .evidence
        .verify_with_checkpoints(&actor(), &site.text("kept"), &[], Start::FirstEntry)
        .unwrap()
        .broken;
    assert!(verdict.unwrap().contains("\"witness\", which is not signed"));
}

#[test]
fn a_pinned_key_accepts_what_it_signed_also_after_a_rotation() {
    let site = Site::new();
    let (before, old) = (site.export(EvidenceFormat::Json), site.open().evidence.public_key(&actor()).unwrap());
    let new = site.open().evidence.rotate_key(&actor()).unwrap();
    let after = site.export(EvidenceFormat::Json);
    let holds = |bundle: &str, key: &String| {
        verify_bundle("bundle", bundle.as_bytes(), std::slice::from_ref(key)).unwrap().broken.is_none()
    };
    assert_eq!(
        [holds(&before, &old), holds(&before, &new), holds(&after, &old), holds(&after, &new)],
        [true, false, false, true]
    );
}

#[test]
fn a_checkpoint_shows_a_ledger_that_was_cut_short_or_rebuilt() {
    let site = Site::new();
    site.done(&compact());
    let folder = site.text("checkpoints");
    site.open().evidence.checkpoint(&actor(), &folder, Start::FirstEntry).unwrap();
    let fault = || {
        site.open()
            .evidence
            .verify_with_checkpoints(&actor(), &folder, &[], Start::FirstEntry)
            .unwrap()
            .broken
            .unwrap_or_default()
    };
    assert_eq!(fault(), "");
    site.sql("DELETE FROM ledger WHERE sequence > 1");
    assert!(site.fault().is_empty() && fault().starts_with("Entry 2 is missing"), "{}", fault());
    site.done(&evolve("ADD COLUMN note string"));
    assert!(site.fault().is_empty() && fault().contains("was rebuilt from entry 1 or a later one"), "{}", fault());
    assert!(site.open().evidence.checkpoint(&actor(), &folder, Start::FirstEntry).is_err());
}

#[test]
fn sealed_entries_leave_the_database_and_stay_in_the_chain_the_lineage_and_the_export() {
    let site = Site::new();
    let first = site.snapshots()[0];
    let rollback = site.done(&Request::rollback(first));
    site.open().watcher.sync(&actor(), None, false).unwrap();
    site.open().evidence.checkpoint(&actor(), &site.text("checkpoints"), Start::FirstEntry).unwrap();
    let (count, lineage) = (site.records().len() as u64, site.lineage(LineageQuery::Commit(first)));

    let [segment] = site.seal().try_into().unwrap();
    assert_eq!((segment.first, segment.last), (1, count));
    assert_eq!(site.records().iter().map(|record| record.action.name()).collect::<Vec<_>>(), ["rollback", "seal"]);
    assert_eq!(verify_bundle("segment", &std::fs::read(&segment.file).unwrap(), &[]).unwrap().broken, None);
    assert!(matches!(&lineage, Lineage::Commit(line) if line.added_files.len() == 1));
    assert_eq!(site.lineage(LineageQuery::Commit(first)), lineage);
    site.done(&rollback.undo().unwrap());
    assert_eq!(site.seal()[0].first, count + 1);
    assert!(site.export(EvidenceFormat::Csv).contains(&format!("Snapshot {first} (append)")));
    assert_eq!(
        site.open()
            .evidence
            .verify_with_checkpoints(&actor(), &site.text("checkpoints"), &[], Start::FirstEntry)
            .unwrap()
            .broken,
        None
    );
}

#[test]
fn tampering_after_a_sealing_is_caught() {
    let sealed = || {
        let site = Site::new();
        site.done(&Request::rollback(site.snapshots()[0]));
        let file = site.seal().remove(0).file;
        (site, file)
    };
    for (statement, verdict) in [
        ("DELETE FROM ledger WHERE sequence = 2", "Entry 2 was altered"),
        ("UPDATE ledger SET record = json_set(record, '$.reason', 'x') WHERE sequence = 2", "Entry 2 was altered"),
        ("DELETE FROM ledger WHERE record ->> '$.action' = 'seal'", "Entry 1 is missing"),
    ] {
        let (site, _) = sealed();
        site.sql(statement);
        assert!(site.fault().starts_with(verdict), "{statement}: {}", site.fault());
    }
    let (site, file) = sealed();
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("upkeep", "forged")).unwrap();
    assert!(site.fault().contains("changed since it was sealed"));
    assert!(
        site.open()
            .evidence
            .seal(&actor(), &site.text("lake/db/t/data"), i64::MAX)
            .unwrap_err()
            .message
            .contains("lies in the table")
    );
}

#[test]
fn a_backup_restores_whole_and_never_over_a_database() {
    let site = Site::new();
    site.done(&compact());
    let (file, before) = (site.dir.path().join("backup.db"), site.records());
    site.open().back_up(&actor(), &file).unwrap();
    assert!(site.open().restore_backup(&actor(), &file).unwrap_err().message.contains("exists already"));
    let elsewhere = Lakeward::open(Settings { state_dir: site.dir.path().join("new"), ..site.settings() }).unwrap();
    elsewhere.restore_backup(&actor(), &file).unwrap();
    let restored = elsewhere.ledger.list(&actor(), &LedgerQuery::default()).unwrap().items;
    assert_eq!(restored.into_iter().skip(1).rev().map(|entry| entry.record).collect::<Vec<_>>(), before);
    assert_eq!(elsewhere.jobs.list(&actor(), Paging::ALL).unwrap().total, 1);
}

#[test]
fn a_reason_stays_text_in_the_report_and_the_spreadsheet() {
    let site = Site::new();
    site.run(&site.open(), &compact(), &because("=cmd()<script>"));
    let (html, csv) = (site.export(EvidenceFormat::Html), site.export(EvidenceFormat::Csv));
    assert!(html.contains("=cmd()&lt;script&gt;") && !html.contains("<script>"));
    assert!(csv.contains("'=cmd()"), "{csv}");
}
