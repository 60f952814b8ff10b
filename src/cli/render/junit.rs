//! A report as JUnit XML, for CI systems.

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};
use sluice_contract::report::text::{printable, sample_line};
use sluice_contract::report::{CheckResult, ReadErrors, Report, Sample, Status, Verdict};

/// Writes one test case for each check and read error, and one for a bad verdict if no other case shows a failure.
pub fn xml(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let (summary, findings) = (&report.summary, &report.findings);
    let mut cases: Vec<_> =
        findings.checks.iter().map(check_case).chain(findings.read_errors.iter().map(read_error_case)).collect();
    cases.extend(
        findings
            .filtered_out
            .iter()
            .map(|check| TestCase::new(printable(&check.id), skipped("left out by the tag filter"))),
    );

    let has_failure = cases.iter().any(|case| matches!(case.status, TestCaseStatus::NonSuccess { .. }));
    if !has_failure && !matches!(summary.verdict, Some(Verdict::Passed | Verdict::Degraded)) {
        let kind =
            if summary.verdict == Some(Verdict::Failed) { NonSuccessKind::Failure } else { NonSuccessKind::Error };
        cases.push(TestCase::new("batch", failure_status(kind, &summary.reasons.join("; "), &[])));
    }
    for case in &mut cases {
        case.set_classname(printable(&summary.contract.name));
    }

    let mut suite = TestSuite::new(printable(&summary.label));
    suite.add_test_cases(cases).set_timestamp(summary.submitted_at.fixed_offset());
    if let Some(took) = summary.finished_at.zip(summary.started_at).and_then(|(end, start)| (end - start).to_std().ok())
    {
        suite.set_time(took);
    }
    let facts = [
        ("verdict", summary.verdict.map(|verdict| verdict.to_string())),
        ("contract.digest", Some(summary.contract.digest.clone())),
        ("batch.digest", summary.batch.digest.clone()),
    ];
    suite.add_properties(facts.into_iter().filter_map(|(name, value)| Some(Property::new(name, value?))));
    let mut document = quick_junit::Report::new("sluice");
    document.add_test_suite(suite);
    document.to_string()
}

fn check_case(check: &CheckResult) -> TestCase {
    let reason = check.reason.as_deref();
    let status = match check.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Skipped => skipped(reason.unwrap_or_default()),
        Status::NotEvaluated => failure_status(NonSuccessKind::Error, reason.unwrap_or_default(), &[]),
        Status::Failed => {
            let counts = format!("{} of {} failed", check.failed, check.units);
            let mut status = failure_status(
                NonSuccessKind::Failure,
                &format!("{}: {}", check.description, reason.unwrap_or(&counts)),
                &check.samples,
            );
            if let Some(level) = check.level {
                status.set_type(level.to_string());
            }
            status
        }
    };
    TestCase::new(printable(&check.id), status)
}

fn read_error_case(errors: &ReadErrors) -> TestCase {
    let message = format!("{}: {} of {} failed", errors.description, errors.failed, errors.units);
    TestCase::new(printable(&errors.id), failure_status(NonSuccessKind::Failure, &message, &errors.samples))
}

fn skipped(reason: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(reason));
    status
}

fn failure_status(kind: NonSuccessKind, message: &str, samples: &[Sample]) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_message(printable(message))
        .set_description(samples.iter().map(sample_line).collect::<Vec<_>>().join("\n"));
    status
}
