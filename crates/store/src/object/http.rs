//! The HTTP client under `object_store`, which sees what that crate hides: progress, headers and raw listings.

use std::{
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use http::{StatusCode, header::AUTHORIZATION};
use http_body_util::BodyExt;
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
    },
};

use super::{
    raw_keys::{self, RawKeys},
    silence,
};
use crate::error::Error;

const DEFAULT_SILENCE: Duration = Duration::from_secs(30);

/// Makes the HTTP clients of one bucket.
#[derive(Clone, Debug, Default)]
pub(super) struct Connector(Arc<Mutex<Option<HttpClient>>>);

/// On a request to Azure, it receives the reply's `x-ms-copy-status`.
#[derive(Clone, Default)]
pub(super) struct CopyStatus(pub Arc<OnceLock<String>>);

impl Connector {
    /// The client for the store itself, which is made after those that fetch credentials.
    pub fn client(&self) -> Option<HttpClient> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let silence = duration(options, ClientConfigKey::Timeout)?.unwrap_or(DEFAULT_SILENCE);
        let plain = ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        let client = HttpClient::new(Service { plain, uploader: OnceLock::new(), options: options.clone(), silence });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(client.clone());
        Ok(client)
    }
}

fn duration(options: &ClientOptions, key: ClientConfigKey) -> object_store::Result<Option<Duration>> {
    let parsed = options.get_config_value(&key).map(|text| humantime::parse_duration(&text)).transpose();
    parsed.map_err(|error| object_store::Error::Generic { store: "timeout", source: error.into() })
}

#[derive(Debug)]
struct Service {
    plain: HttpClient,
    /// For large bodies, since `plain` does not show how much of one it has sent.
    uploader: OnceLock<reqwest::Client>,
    options: ClientOptions,
    silence: Duration,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.extensions().get::<RawKeys>().is_some();
        let copy_status = request.extensions().get::<CopyStatus>().cloned();
        let signature = header(request.headers(), AUTHORIZATION.as_str()).unwrap_or_default().to_owned();
        let reply = self.send(request).await.map_err(repeatable)?;
        if let Some(error) = lasting_refusal(&reply, &signature) {
            return Err(HttpError::new(HttpErrorKind::Unknown, error));
        }
        if let (Some(wanted), Some(status)) = (copy_status, header(reply.headers(), "x-ms-copy-status")) {
            _ = wanted.0.set(status.to_owned());
        }
        let (head, body) = reply.into_parts();
        let mut body = silence::download(body, self.silence);
        if is_listing && head.status.is_success() {
            let broken_off = |error| HttpError::new(HttpErrorKind::Request, error);
            body = raw_keys::encode(&String::from_utf8_lossy(&body.bytes().await.map_err(broken_off)?)).into();
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}

impl Service {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.body().content_length() <= silence::STEP_BYTES {
            let reply = tokio::time::timeout(self.silence, self.plain.execute(request)).await;
            return reply.map_err(|_| silence::timed_out(self.silence))?;
        }
        let failed = |error: reqwest::Error| HttpError::new(HttpErrorKind::Interrupted, error.without_url());
        let (head, mut body) = request.into_parts();
        let mut content = Vec::new();
        while let Some(frame) = body.frame().await {
            content.extend(frame?.into_data().ok());
        }
        let len: usize = content.iter().map(|block| block.len()).sum();
        let mut headers = head.headers;
        headers.insert(http::header::CONTENT_LENGTH, len.into());
        let uploader = self.uploader().map_err(failed)?;
        let send = |body| {
            uploader.request(head.method.clone(), head.uri.to_string()).headers(headers.clone()).body(body).send()
        };
        // By the time that an upload is found silent, `object_store` may have stopped repeating it.
        let reply = match silence::upload(content.clone(), self.silence, send).await {
            Ok(reply) => reply,
            Err(_) => silence::upload(content, self.silence, send).await?,
        };
        let reply = reply.map_err(failed)?;
        let reply: http::Response<reqwest::Body> = reply.into();
        Ok(reply.map(|body| object_store::client::HttpResponseBody::new(body.map_err(failed))))
    }

    /// It has those of the user's settings that decide how the store is reached.
    fn uploader(&self) -> reqwest::Result<&reqwest::Client> {
        if let Some(client) = self.uploader.get() {
            return Ok(client);
        }
        let setting = |key| self.options.get_config_value(&key);
        let is_on =
            |key| setting(key).is_some_and(|text| ["1", "true", "on", "yes", "y"].contains(&&*text.to_lowercase()));
        let mut builder =
            reqwest::Client::builder().danger_accept_invalid_certs(is_on(ClientConfigKey::AllowInvalidCertificates));
        builder =
            if is_on(ClientConfigKey::Http2Only) { builder.http2_prior_knowledge() } else { builder.http1_only() };
        if let Some(agent) = setting(ClientConfigKey::UserAgent) {
            builder = builder.user_agent(agent);
        }
        if let Some(proxy) = setting(ClientConfigKey::ProxyUrl) {
            let excluded =
                setting(ClientConfigKey::ProxyExcludes).and_then(|hosts| reqwest::NoProxy::from_string(&hosts));
            builder = builder.proxy(reqwest::Proxy::all(proxy)?.no_proxy(excluded));
            if let Some(pem) = setting(ClientConfigKey::ProxyCaCertificate) {
                builder = builder.add_root_certificate(reqwest::Certificate::from_pem(pem.as_bytes())?);
            }
        }
        builder.build().map(|client| self.uploader.get_or_init(|| client))
    }
}

fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `object_store` repeats a conditional put only if it was never sent. Ours can all be repeated, since one that
/// collides with its own first attempt reads the object back.
fn repeatable(error: HttpError) -> HttpError {
    let first: &(dyn std::error::Error + 'static) = &error;
    let causes = std::iter::successors(Some(first), |error| error.source());
    match causes.map(ToString::to_string).find(|cause| cause.starts_with("invalid peer certificate")) {
        Some(cause) => HttpError::new(HttpErrorKind::Unknown, Error::invalid(format!("the store has an {cause}"))),
        None if matches!(error.kind(), HttpErrorKind::Timeout | HttpErrorKind::Interrupted) => {
            HttpError::new(HttpErrorKind::Request, error)
        }
        None => error,
    }
}

/// A reply that will be the same every time, though `object_store` would repeat the request or hide the cause.
fn lasting_refusal(reply: &HttpResponse, signature: &str) -> Option<Error> {
    let region = header(reply.headers(), "x-amz-bucket-region");
    let is_other = |region: &str| signature.starts_with("AWS4") && !signature.contains(&format!("/{region}/"));
    Some(Error::invalid(match (reply.status(), region) {
        (status, Some(region))
            if status == StatusCode::MOVED_PERMANENTLY || (status == StatusCode::BAD_REQUEST && is_other(region)) =>
        {
            format!("the bucket is in the region {region}; set AWS_REGION={region}")
        }
        (StatusCode::MOVED_PERMANENTLY, _) => "the bucket is in another region; set AWS_REGION to it".to_owned(),
        (StatusCode::NOT_IMPLEMENTED, _) => "the store does not implement this request (status code: 501)".to_owned(),
        _ => return None,
    }))
}
