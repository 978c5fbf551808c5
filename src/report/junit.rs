//! The report as JUnit XML: a suite for each step, with a case for the step, for each file that failed or waits,
//! and for each condition of a check that is not met.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::step::FileError;
use super::text::printable;
use super::{Outcome, Report};
use crate::error::{Error, Result};

fn problem(kind: NonSuccessKind, name: &str, message: &str, hint: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(&*printable(message)).set_description(&*printable(hint));
    status
}

/// A CI system fails the build on any `<failure>`, which the exit code does not.
fn allowed_failure(failure: &FileError) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_type(failure.kind.to_string()).set_message(&*printable(&failure.message));
    status.set_description(&*printable(&failure.hint));
    status
}

/// Writes the whole document.
pub fn write(report: &Report, out: &mut impl std::io::Write) -> Result<()> {
    let mut junit = quick_junit::Report::new(&*printable(&report.recipe));
    junit.set_timestamp(report.started).set_time(std::time::Duration::from_secs_f64(report.seconds));
    if !report.fixes.is_empty() {
        let mut suite = TestSuite::new("fixes");
        for fix in &report.fixes {
            let mut case = TestCase::new(&*printable(&fix.name), TestCaseStatus::success());
            case.set_classname("fixes").set_system_out(format!("{} dataset(s)", fix.datasets));
            suite.add_test_case(case);
        }
        junit.add_test_suite(suite);
    }
    for step in &report.steps {
        let name = printable(&step.name);
        let mut suite = TestSuite::new(&*name);
        let mut whole = TestCase::new(&*name, TestCaseStatus::success());
        whole.set_classname(&*name).set_system_out(&*printable(&step.summary()));
        whole.set_time(std::time::Duration::from_secs_f64(step.seconds));
        suite.add_test_case(whole);
        for check in step.failed_checks() {
            let mut status = problem(NonSuccessKind::Failure, "check", &check.message, "");
            status.set_description([check.lines(), vec![check.hint.clone()]].concat().join("\n"));
            let mut case = TestCase::new(format!("{name}: {}", check.condition), status);
            case.set_classname(&*name);
            suite.add_test_case(case);
        }
        for file in &step.files {
            let status = match &file.error {
                Some(error) if !step.has_too_many_failures() => allowed_failure(error),
                Some(error) => problem(NonSuccessKind::Failure, &error.kind.to_string(), &error.message, &error.hint),
                None if matches!(file.outcome, Outcome::Waiting | Outcome::Held) => TestCaseStatus::skipped(),
                None => continue,
            };
            let mut case = TestCase::new(&*printable(&file.path), status);
            case.set_classname(&*name);
            suite.add_test_case(case);
        }
        junit.add_test_suite(suite);
    }
    if let Some(error) = &report.error {
        let mut suite = TestSuite::new("run");
        suite.add_test_case(TestCase::new(
            "run",
            problem(NonSuccessKind::Error, "stopped", &error.message, error.hint.as_deref().unwrap_or("")),
        ));
        junit.add_test_suite(suite);
    }
    junit.serialize(out).map_err(Error::stopped)
}
