//! Reads request bodies: small ones into memory, and batches onto disk.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use axum::http::{HeaderMap, HeaderName};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use sluice_contract::dialect;
use sluice_engine::input::Label;

use super::encoded;
use super::problem::Answer;
use crate::blob::Blobs;
use crate::blob::upload::Upload;
use crate::error::ServiceError;

/// The value of a header, or an empty string if it is missing or is not visible ASCII.
pub fn text_of(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn body_error(cause: impl std::fmt::Display) -> ServiceError {
    ServiceError::Invalid(format!("the request's body is malformed or broke off: {cause}"))
}

/// Decodes any `Content-Encoding`. `limit` applies to the encoded body.
async fn decoded(blobs: &Blobs, request: Request, limit: u64) -> Answer<Request> {
    let Some(compression) = encoded::compression(request.headers())? else { return Ok(request) };
    let (head, body) = request.into_parts();
    let mut left = limit;
    let counted = body.into_data_stream().map_err(body_error).and_then(move |chunk| {
        let rest = left.checked_sub(chunk.len() as u64).inspect(|rest| left = *rest);
        std::future::ready(rest.map(|_| chunk).ok_or_else(|| document_too_large(limit)))
    });
    Ok(Request::from_parts(head, encoded::decoded(blobs.to_disk(counted).await?, compression)))
}

fn document_too_large(limit: u64) -> ServiceError {
    ServiceError::TooLarge { what: "the document", limit, setting: "SLUICE_MAX_CONTRACT_BYTES" }
}

/// Reads a body into memory, up to the size limit of a contract.
pub async fn document(blobs: &Blobs, request: Request) -> Answer<Bytes> {
    document_with_limit(blobs, request, blobs.limits.contract_bytes).await
}

pub async fn document_with_limit(blobs: &Blobs, request: Request, limit: usize) -> Answer<Bytes> {
    let request = decoded(blobs, request, limit as u64).await?;
    Ok(collect_limited(limit, request.into_body().into_data_stream().map_err(body_error)).await?)
}

/// Parses the body as JSON, whatever its media type is. An empty body counts as `{}`.
pub async fn json<T: DeserializeOwned>(blobs: &Blobs, request: Request) -> Answer<T> {
    let body = document(blobs, request).await?;
    let parsed = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
    Ok(parsed
        .map_err(|error| ServiceError::Invalid(format!("the body is not the JSON that this route takes: {error}")))?)
}

/// Parses a JSON body that holds URLs. The error leaves out Serde's message, which might quote a secret, and names the
/// expected `members` instead.
pub async fn sensitive_json<T: DeserializeOwned>(blobs: &Blobs, request: Request, members: &str) -> Answer<T> {
    let invalid = |error: serde_json::Error| {
        ServiceError::Invalid(format!(
            "the body must be JSON with {members}; it is not, at line {}, column {}",
            error.line(),
            error.column()
        ))
    };
    Ok(serde_json::from_slice(&document(blobs, request).await?).map_err(invalid)?)
}

/// Returns the text of a document that is embedded in a JSON body. A string is unquoted, and any other value is
/// returned as written, so that numbers stay exact.
pub fn embedded_text(value: &serde_json::value::RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

pub fn is_form(headers: &HeaderMap) -> bool {
    text_of(headers, CONTENT_TYPE).to_ascii_lowercase().starts_with("multipart/form-data")
}

/// Reads a multipart form that has exactly these parts, each within the size limit of a contract.
pub async fn documents<const N: usize>(blobs: &Blobs, request: Request, parts: [&str; N]) -> Answer<[Bytes; N]> {
    let invalid = || ServiceError::Invalid(format!("the form must have the parts {}, each once", parts.join(" and ")));
    let found = named_documents(blobs, request, N + 1).await?;
    let text_of = |part: &&str| found.iter().find(|(name, _)| name == part).map(|(_, text)| text.clone());
    let texts = parts.iter().map(text_of).collect::<Option<Vec<_>>>().filter(|_| found.len() == N);
    Ok(texts.and_then(|texts| texts.try_into().ok()).ok_or_else(invalid)?)
}

/// Reads a multipart form that repeats one `part`. Together, the texts may be twice as large as a contract.
pub async fn repeated_documents(blobs: &Blobs, request: Request, part: &str) -> Answer<Vec<Bytes>> {
    const MAX_PARTS: usize = 1000;
    let found = named_documents(blobs, request, 2).await?;
    if !(1..=MAX_PARTS).contains(&found.len()) || found.iter().any(|(name, _)| name != part) {
        let problem = format!("the form must have from 1 to {MAX_PARTS} parts, all named {part}");
        return Err(ServiceError::Invalid(problem).into());
    }
    Ok(found.into_iter().map(|(_, text)| text).collect())
}

/// Reads a multipart form into memory. The whole form may be as large as `max_contracts` contracts.
async fn named_documents(blobs: &Blobs, request: Request, max_contracts: usize) -> Answer<Vec<(String, Bytes)>> {
    let (limit, headers) = (blobs.limits.contract_bytes, request.headers().clone());
    let mut whole = Request::new(Body::from(document_with_limit(blobs, request, max_contracts * limit).await?));
    *whole.headers_mut() = headers;
    DefaultBodyLimit::disable().apply(&mut whole);
    let mut multipart =
        Multipart::from_request(whole, &()).await.map_err(|rejection| body_error(rejection.body_text()))?;
    let mut found = Vec::new();
    while let Some(part) = multipart.next_field().await.map_err(|error| body_error(error.body_text()))? {
        let name = part.name().unwrap_or_default().to_owned();
        found.push((name, collect_limited(limit, part.map_err(|error| body_error(error.body_text()))).await?));
    }
    Ok(found)
}

async fn collect_limited(
    limit: usize,
    chunks: impl Stream<Item = Result<Bytes, ServiceError>>,
) -> Result<Bytes, ServiceError> {
    let mut chunks = std::pin::pin!(chunks);
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if whole.len() + chunk.len() > limit {
            return Err(document_too_large(limit as u64));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// An uploaded batch, and the other parts of its form.
pub struct Form {
    pub upload: Upload,
    pub steps: Option<String>,
    pub contract: Option<Bytes>,
    /// Any further parts, by name.
    pub fields: HashMap<String, Bytes>,
}

impl Form {
    /// Returns a field's text without surrounding spaces, or None if that is empty.
    pub fn field(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.fields.get(name)?).trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// Reads a raw batch, or a multipart form with some of the `parts` named.
pub async fn batch(blobs: &Blobs, request: Request, parts: &[&str]) -> Answer<Form> {
    let headers = request.headers();
    // The encoding is only checked here. A raw batch is stored as received, and its compression is detected from its
    // first bytes.
    encoded::compression(headers)?;
    let media_type = text_of(headers, CONTENT_TYPE);
    let is_form = is_form(headers);
    let limits = &blobs.limits;
    let other_parts = if is_form { 3 * limits.contract_bytes as u64 } else { 0 };
    if text_of(headers, CONTENT_LENGTH)
        .parse::<u64>()
        .is_ok_and(|length| length > limits.upload_bytes.saturating_add(other_parts))
    {
        return Err(blobs.upload_too_large().into());
    }
    if is_form {
        let texts: Vec<_> = parts.iter().copied().filter(|part| *part != "file").collect();
        let (mut uploads, mut texts) =
            form(blobs, decoded(blobs, request, u64::MAX).await?, (&["file"], 1), &texts).await?;
        let (_, upload) = uploads.pop().ok_or_else(missing_file)?;
        let unusable = |error| ServiceError::Unusable { what: "steps", errors: vec![error], warnings: Vec::new() };
        let steps =
            texts.get("steps").map(|steps| dialect::decode(steps).map(Into::into)).transpose().map_err(unusable)?;
        return Ok(Form {
            upload,
            steps: steps.filter(|steps: &String| !steps.is_empty()),
            contract: texts.remove("contract"),
            fields: texts,
        });
    }
    let label = Label::of_media_type(media_type);
    let content = blobs.receive(request.into_body().into_data_stream().map_err(body_error)).await?;
    Ok(Form { upload: Upload { content, label, file_name: None }, steps: None, contract: None, fields: HashMap::new() })
}

/// Reads a raw batch, which has no name, or a multipart form with batches under some of the `names`.
pub async fn batches(blobs: &Blobs, request: Request, names: &[&str]) -> Answer<Vec<(Option<String>, Upload)>> {
    if !is_form(request.headers()) {
        return Ok(vec![(None, batch(blobs, request, &[]).await?.upload)]);
    }
    let (uploads, _) = form(blobs, decoded(blobs, request, u64::MAX).await?, (names, 1), &[]).await?;
    Ok(uploads.into_iter().map(|(name, upload)| (Some(name), upload)).collect())
}

/// Reads a raw batch, or a multipart form with one or more parts named `file`.
pub async fn samples(blobs: &Blobs, request: Request) -> Answer<Vec<Upload>> {
    const MAX_SAMPLES: usize = 100;
    if !is_form(request.headers()) {
        return Ok(vec![batch(blobs, request, &[]).await?.upload]);
    }
    let (uploads, _) = form(blobs, decoded(blobs, request, u64::MAX).await?, (&["file"], MAX_SAMPLES), &[]).await?;
    if uploads.is_empty() {
        return Err(missing_file().into());
    }
    Ok(uploads.into_iter().map(|(_, upload)| upload).collect())
}

fn missing_file() -> ServiceError {
    ServiceError::Invalid("the form needs a part `file` with the batch".to_owned())
}

/// Reads a multipart form, with the parts named in `files` as uploads and those named in `documents` into memory.
/// Each name in `files` may occur `max_repeats` times.
async fn form(
    blobs: &Blobs,
    request: Request,
    (files, max_repeats): (&[&str], usize),
    documents: &[&str],
) -> Result<(Vec<(String, Upload)>, HashMap<String, Bytes>), ServiceError> {
    // The parser buffers all input that it has not yet parsed, so a body with no boundary would fill memory.
    const MAX_UNPARSED: usize = 32 << 20;
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let metered = move |chunk: Result<Bytes, axum::Error>| match chunk {
        Ok(chunk) if counter.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_UNPARSED => {
            Err(axum::Error::new("no boundary was found"))
        }
        other => other,
    };
    let request = request.map(|body| Body::from_stream(body.into_data_stream().map(metered)));
    let mut multipart =
        Multipart::from_request(request, &()).await.map_err(|rejection| body_error(rejection.body_text()))?;

    let (mut uploads, mut texts) = (Vec::new(), HashMap::new());
    while let Some(part) = multipart.next_field().await.map_err(|error| body_error(error.body_text()))? {
        let name = part.name().unwrap_or_default().to_owned();
        let file_name = part.file_name().map(str::to_owned);
        let label = Label::of_file_name(file_name.as_deref().unwrap_or_default())
            .or(Label::of_media_type(part.content_type().unwrap_or_default()));
        let chunks =
            part.map_err(|error| body_error(error.body_text())).inspect(|_| unparsed.store(0, Ordering::Relaxed));
        if texts.contains_key(&name) || uploads.iter().filter(|(known, _)| *known == name).count() == max_repeats {
            let times = if max_repeats == 1 { "twice".to_owned() } else { format!("more than {max_repeats} times") };
            return Err(ServiceError::Invalid(format!("the form has the part {name:?} {times}")));
        } else if files.contains(&name.as_str()) {
            uploads.push((name, Upload { content: blobs.receive(chunks).await?, label, file_name }));
        } else if documents.contains(&name.as_str()) {
            texts.insert(name, collect_limited(blobs.limits.contract_bytes, chunks).await?);
        } else {
            // An ignored part might have held rules, and dropping those could pass a bad batch.
            return Err(ServiceError::Invalid(format!(
                "the form has a part {name:?}; the parts are {}",
                [files, documents].concat().join(", ")
            )));
        }
    }
    Ok((uploads, texts))
}

/// Drains the body in the background if the handler leaves it unread. Many clients read the response only after sending
/// the whole body, so closing the connection early would show them a broken pipe instead of the problem.
pub async fn drain_if_unread(request: Request) -> Request {
    if request.body().is_end_stream() || request.headers().contains_key(EXPECT) {
        return request;
    }
    request.map(|body| Body::from_stream(Draining(Some(body.into_data_stream()))))
}

struct Draining(Option<BodyDataStream>);

impl Stream for Draining {
    type Item = Result<Bytes, axum::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = self.0.as_mut().map_or(Poll::Ready(None), |body| body.poll_next_unpin(context));
        if matches!(next, Poll::Ready(None | Some(Err(_)))) {
            self.0 = None;
        }
        next
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
        if let Some((body, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async { tokio::time::timeout(DRAIN_TIMEOUT, body.try_for_each(async |_| Ok(()))).await });
        }
    }
}
