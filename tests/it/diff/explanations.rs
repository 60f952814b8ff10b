//! What a diff says, across dialects and on the command line.

use sluice_contract::dialect::export::{Target, export};
use sluice_contract::model::diff::{ChangeKind, Party};
use sluice_contract::model::versions::version::Bump;

use super::between;
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::parse_contract;

const OLD: &str = "\
name: trades
version: 1.9.0
consumers: [risk]
schema: {id: String, ccy: String, px: Float64}
steps:
  - col_vals_in_set: {columns: ccy, set: [EUR, USD]}
  - col_vals_gt: {columns: px, value: 0}
";

#[test]
fn each_change_says_what_moved_and_whom_it_affects() {
    let new =
        OLD.replace("{id:", "{trade_id:").replace("USD]", "USD, GBP]").replace("value: 0", "value: 1") + "owner: desk";
    let changes = between(OLD, &new).changes;
    let messages: Vec<_> = changes.iter().map(|change| format!("{}: {}", change.level, change.message)).collect();
    assert_eq!(
        messages,
        [
            "major: column id is renamed to trade_id; consumers may lose a promise, and producers' data that passed may now fail",
            r#"major: the rule on ccy is loosened from `ccy is one of ["EUR", "USD"]` to `ccy is one of ["EUR", "USD", "GBP"]`: it now allows "GBP"; consumers lose a promise"#,
            "minor: the rule on px is tightened from `px is greater than 0` to `px is greater than 1`; data that passed may now fail, so producers must check theirs",
            "patch: the owner is now `desk`; validation results do not change",
        ]
    );
    assert_eq!(
        (changes[1].kind, &changes[1].affects[..], &changes[2].affects[..]),
        (ChangeKind::Loosened, &[Party::Consumers][..], &[Party::Producers][..])
    );
}

#[test]
fn looser_thresholds_are_reported_once() {
    assert_eq!(between(OLD, &format!("{OLD}thresholds: {{error: 0.1}}")).changes.len(), 1);
}

#[test]
fn the_stricter_compatibility_of_the_two_decides() {
    let allowed = |old: &str, new: &str, from: &str, to: &str| {
        between(&format!("{OLD}{old}"), &format!("{}{new}", OLD.replace("1.9.0", "1.10.0").replace(from, to))).allowed
    };
    assert!(allowed("", "", "value: 0", "value: 1") && !allowed("", "", "value: 0", "value: -1"));
    assert!(!allowed("compatibility: both", "compatibility: both", "value: 0", "value: 1"));
    assert!(allowed("compatibility: none", "compatibility: none", "value: 0", "value: -1"));
    assert!(!allowed("", "compatibility: none", "value: 0", "value: -1"));
}

#[test]
fn a_diff_works_across_dialects() {
    let odcs = "apiVersion: v3.1.0\nkind: DataContract\nid: trades\nversion: 1.0.0\nstatus: active
slaProperties: [{property: retention, value: 7, unit: y}]
schema: [{name: trades, properties: [{name: n, logicalType: integer, required: true, unique: true, logicalTypeOptions: {minimum: 1}}]}]";
    let native = export(&parse_contract(odcs), Target::Yaml, None).unwrap().text;
    assert!(between(odcs, &native).bump <= Bump::Patch, "{:#?}", between(odcs, &native));
    assert_eq!(between(odcs, &native.replace("value: 1\n", "value: 2\n")).bump, Bump::Minor);
    assert_eq!(between(&native, &odcs.replace("unique: true", "unique: false")).bump, Bump::Major);
    assert_eq!(between(odcs, &odcs.replace("value: 7", "value: 1")).bump, Bump::Major);
    let strict = format!("{odcs}\ncustomProperties: [{{property: compatibility, value: both}}]");
    assert_eq!(between(&strict, &strict.replace("minimum: 1", "minimum: 2")).bump, Bump::Major);
}

#[test]
fn the_command_can_fail_a_build() {
    let (broken, honest) = (
        OLD.replace("1.9.0", "1.10.0").replace(", px: Float64", ""),
        OLD.replace("1.9.0", "2.0.0").replace("Float64", "Int64"),
    );
    let workdir = Workdir::with_files(&[("old.yaml", OLD), ("broken.yaml", &broken), ("honest.yaml", &honest)]);
    let output = workdir.run("diff old.yaml broken.yaml");
    assert_eq!(output.status, 0);
    assert_contains(&output.stdout, "bump: major\n  major  column px is removed; consumers lose a promise\n");
    assert_contains(
        &output.stdout,
        "consumers: risk\n1.10.0 is too small a version bump from 1.9.0 for a major change, which needs 2.0.0\n",
    );
    for (arguments, status) in [
        ("broken.yaml --check", 1),
        ("honest.yaml --check", 0),
        ("honest.yaml --fail-on major", 1),
        ("old.yaml --fail-on patch", 0),
        ("absent.yaml", 2),
    ] {
        assert_eq!(workdir.run(&format!("diff old.yaml {arguments}")).status, status, "{arguments}");
    }
    assert_eq!(workdir.run("diff old.yaml old.yaml --json").json()["bump"], "none");
}
