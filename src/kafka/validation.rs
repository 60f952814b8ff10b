//! Has the server validate a window, and sets the outcome of each message.

use std::time::{Duration, Instant};

use bytes::Bytes;
use indexmap::IndexMap;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_contract::model::Level;
use sluice_contract::model::stream::{ContractRef, Stream};
use sluice_contract::report::{CheckResult, Report, State, Status, Verdict, segment};
use uuid::Uuid;

use super::consumer::offsets;
use super::message::{Message, MessageOutcome, Reason};
use super::registry::RegistryClient;
use crate::client::Client;
use crate::exit::{Exit, Failure};
use crate::http::problem::Problem;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// The most times that a window's groups are halved to isolate the messages that prevent validation.
const MAX_HALVINGS: usize = 64;

pub struct WindowValidator<'s> {
    pub client: &'s Client,
    pub stream: &'s Stream,
    pub fixed: Option<ContractRef>,
    pub registry: Option<RegistryClient<'s>>,
}

/// Messages that share a contract.
struct Group<'w> {
    contract: ContractRef,
    members: Vec<&'w mut Message>,
}

impl WindowValidator<'_> {
    pub async fn validate(&self, window: &mut [Message]) -> Result<(), Failure> {
        if let Some(registry) = &self.registry {
            registry.decode(window).await?;
        }
        let mut groups = IndexMap::<ContractRef, Vec<&mut Message>>::new();
        for message in window {
            if message.is_tombstone() {
                message.outcome = MessageOutcome::Valid(None);
                continue;
            }
            let named = self.stream.contract.follows_headers.then(|| message.named_contract()).flatten();
            match named.as_ref().or(self.fixed.as_ref()) {
                Some(contract) if let Some(members) = groups.get_mut(contract) => members.push(message),
                Some(contract) => _ = groups.insert(contract.clone(), vec![message]),
                None => {
                    message.outcome =
                        MessageOutcome::refused(Reason::NoContractHeader, "no header names a contract", None)
                }
            }
        }
        let mut waiting: Vec<_> = groups.into_iter().map(|(contract, members)| Group { contract, members }).collect();
        let mut halvings = 0;
        while let Some(mut group) = waiting.pop() {
            let Some(outcome) = self.validate_group(&mut group).await? else { continue };
            // A body that is too large says nothing about its messages, so it is halved as often as it takes.
            let is_too_large =
                matches!(&outcome, MessageOutcome::Refused(refusal) if refusal.reason == Reason::Oversized);
            if group.members.len() > 1 && (is_too_large || halvings < MAX_HALVINGS) {
                halvings += usize::from(!is_too_large);
                let members = group.members.split_off(group.members.len() / 2);
                waiting.extend([Group { contract: group.contract.clone(), members }, group]);
            } else {
                group.set_outcome(&outcome);
            }
        }
        Ok(())
    }

    /// Validates a group, and sets the outcomes of its messages. If a failure cannot be traced to single messages, this
    /// instead returns the outcome that they would all share.
    async fn validate_group(&self, group: &mut Group<'_>) -> Result<Option<MessageOutcome>, Failure> {
        let (body, undecodable) = group.lines();
        let (route, key) = (format!("/v1/contracts/{}/validations", segment(&group.contract.name)), Uuid::now_v7());
        let (choice, context) = (&self.stream.contract, self.context(group).to_string());
        let submission = self
            .client
            .request(Method::POST, &route)
            .query(&[("version", &group.contract.version), ("dataset", &choice.dataset)])
            .query(&[("stream", &self.stream.name), ("context", &context)])
            .query(&choice.switches)
            .header("idempotency-key", key.to_string())
            .header("content-type", "application/x-ndjson");
        let mut report: Report = match self.call(submission.body(body)).await? {
            Ok(answer) => parse_response(&answer)?,
            Err(problem) if let Some(report) = problem.report.clone() => *report,
            Err(problem) if problem.status == 413 => {
                return Ok(Some(MessageOutcome::refused(Reason::Oversized, problem.detail, None)));
            }
            // A bad contract header must not stop the stream. A problem with the stream's configured contract does stop
            // it, because the operator has to fix that.
            Err(problem) if problem.status != 401 && self.fixed.as_ref() != Some(&group.contract) => {
                group.set_outcome(&MessageOutcome::refused(Reason::UnknownContract, problem.detail, None));
                return Ok(None);
            }
            Err(problem) => return Err(problem.into()),
        };
        let (id, route) = (report.summary.id, format!("/v1/validations/{}", report.summary.id));
        while !report.summary.state.is_final() {
            report =
                parse_response(&self.call(self.client.request(Method::GET, &route).query(&[("wait", 30)])).await??)?;
        }
        if report.summary.state != State::Finished {
            let reasons = report.summary.reasons.join("; ");
            return Err(Failure::new(Exit::Fault, format!("the window {route} got no verdict: {reasons}")));
        }
        if let Some((reason, detail)) = group_error(&report, group.members.len()) {
            return Ok(Some(MessageOutcome::refused(reason, detail, Some(id))));
        }

        let mut outcomes = vec![MessageOutcome::Valid(None); group.members.len()];
        let rows = async |kind| {
            let request = self.client.request(Method::GET, &format!("{route}/rows"));
            Ok::<_, Failure>(self.call(request.query(&[("kind", kind), ("format", "ndjson")])).await??)
        };
        if report.summary.rows.invalid > 0 {
            for line in lines(&rows("invalid").await?) {
                let (row, detail) =
                    parse_invalid_row(line).filter(|(row, _)| *row < outcomes.len()).ok_or_else(|| row_mismatch(id))?;
                outcomes[row] = MessageOutcome::refused(Reason::Invalid, detail, Some(id));
            }
        }
        // A rewritten record would no longer fit the schema that its message names.
        if self.registry.is_none() && report.summary.stream.as_ref().is_some_and(|window| window.rewrites) {
            let rewritten = rows("valid").await?;
            let mut rewritten = lines(&rewritten);
            for outcome in outcomes.iter_mut().filter(|outcome| matches!(outcome, MessageOutcome::Valid(_))) {
                *outcome = MessageOutcome::Valid(Some(rewritten.next().ok_or_else(|| row_mismatch(id))?.to_vec()));
            }
        }
        for (row, problem) in undecodable {
            outcomes[row] = MessageOutcome::refused(Reason::Undecodable, problem, Some(id));
        }
        group.members.iter_mut().zip(outcomes).for_each(|(message, outcome)| message.outcome = outcome);
        Ok(None)
    }

    fn context(&self, group: &Group) -> Value {
        let spans = offsets(group.members.iter().map(|message| &**message));
        let spans =
            spans.iter().map(|((topic, partition), [first, last])| format!("{topic}/{partition}:{first}-{last}"));
        json!({"offsets": spans.collect::<Vec<_>>().join(" ")})
    }

    /// Sends a request, and retries until the server answers or refuses it. Meanwhile nothing is read or committed.
    pub async fn call(&self, request: RequestBuilder) -> Result<Result<Bytes, Box<Problem>>, Failure> {
        let (retry_policy, began) = (&self.stream.retry_policy, Instant::now());
        let mut pause = retry_policy.initial_delay;
        loop {
            let again = request.try_clone().ok_or_else(|| Failure::usage_error("the request cannot be made"))?;
            let cause = match self.client.send(again.timeout(REQUEST_TIMEOUT)).await {
                Ok(Ok(response)) => match response.bytes().await {
                    Ok(body) => return Ok(Ok(body)),
                    Err(error) => error.without_url().to_string(),
                },
                Ok(Err(problem)) if problem.report.is_none() && matches!(problem.status, 408 | 429 | 500..) => {
                    problem.detail
                }
                Ok(Err(problem)) => return Ok(Err(problem)),
                Err(failure) => failure.message,
            };
            if retry_policy.max_wait.is_some_and(|limit| began.elapsed() > limit) {
                return Err(Failure::new(
                    Exit::Fault,
                    format!("the server has been unavailable for too long: {cause}"),
                ));
            }
            tracing::warn!(stream = self.stream.name, cause, "paused until the server answers");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(retry_policy.max_delay);
        }
    }
}

impl Group<'_> {
    /// Returns an NDJSON body with one line for each message, and the index and error of each undecodable message.
    /// Those are sent as malformed lines, so that the report counts them.
    fn lines(&self) -> (Vec<u8>, Vec<(usize, String)>) {
        let mut undecodable = Vec::new();
        let mut body = Vec::with_capacity(self.members.iter().map(|message| message.payload().len() + 1).sum());
        for (row, message) in self.members.iter().enumerate() {
            match message.record() {
                Ok(record) if memchr::memchr2(b'\n', b'\r', record).is_none() => body.extend(record),
                // In JSON a line end can only be white space.
                Ok(record) => body.extend(record.iter().map(|byte| if b"\r\n".contains(byte) { b' ' } else { *byte })),
                Err(problem) => {
                    body.extend(br#"{"an undecodable message"}"#);
                    undecodable.push((row, problem));
                }
            }
            body.push(b'\n');
        }
        (body, undecodable)
    }

    fn set_outcome(&mut self, outcome: &MessageOutcome) {
        let validation = if let MessageOutcome::Refused(refusal) = outcome { refusal.validation } else { None };
        for message in &mut self.members {
            message.outcome = match message.record() {
                Ok(_) => outcome.clone(),
                Err(problem) => MessageOutcome::refused(Reason::Undecodable, problem, validation),
            };
        }
    }
}

pub fn parse_response<T: DeserializeOwned>(answer: &[u8]) -> Result<T, Failure> {
    Ok(serde_json::from_slice(answer)
        .map_err(|error| anyhow::anyhow!("the server's answer is not Sluice's: {error}"))?)
}

fn row_mismatch(validation: Uuid) -> Failure {
    Failure::new(Exit::Fault, format!("the rows of validation {validation} do not match the messages of its window"))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// Returns an error that affects the group as a whole, in which case even the rows counted as valid may be invalid.
fn group_error(report: &Report, messages: usize) -> Option<(Reason, String)> {
    if report.summary.verdict == Some(Verdict::Unreadable) || report.summary.rows.total != messages as u64 {
        return Some((Reason::Undecodable, report.summary.reasons.join("; ")));
    }
    let fault = |check: &CheckResult| {
        let is_schema_check =
            report.summary.stream.as_ref().is_some_and(|window| window.schema_checks.contains(&check.id));
        let reason = match check.status {
            Status::NotEvaluated => Reason::NotValidated,
            Status::Failed if is_schema_check => Reason::Invalid,
            _ => return None,
        };
        Some((reason, format!("{}: {}", check.id, check.reason.as_deref().unwrap_or_default())))
    };
    report.findings.checks.iter().filter(|check| check.severity != Some(Level::Warning)).find_map(fault)
}

/// Returns an invalid row's zero-based index and its reasons. The server adds these as the last keys of the row, with
/// more leading underscores than any of the row's own keys.
fn parse_invalid_row(line: &[u8]) -> Option<(usize, String)> {
    let row: IndexMap<String, &serde_json::value::RawValue> = serde_json::from_slice(line).ok()?;
    let note = |name: &str| Some(row.iter().rfind(|(key, _)| key.trim_start_matches('_') == name)?.1.get());
    let reasons: Vec<String> = serde_json::from_str(note("reasons")?).ok()?;
    Some((note("row")?.parse::<usize>().ok()?.checked_sub(1)?, reasons.join(" | ")))
}
