//! Who may talk to a worker. A plan can read and write whatever the worker can, so both services are guarded.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use levelset_engine::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::{Request, Status, codegen::http::HeaderValue};

use crate::secret::Reloaded;

pub(crate) const TOKEN_HEADER: &str = "authorization";

/// The secret that a coordinator and its workers share. It cannot be printed.
#[derive(Clone)]
pub struct Token(Source);

#[derive(Clone)]
enum Source {
    Fixed(HeaderValue),
    File(Arc<Reloaded<HeaderValue>>),
}

impl Token {
    pub fn new(secret: &str) -> Result<Self> {
        Ok(Self(Source::Fixed(bearer(secret)?)))
    }

    /// A token that follows its file, so that it can be rotated.
    pub fn read(path: &Path) -> Result<Self> {
        let parse = |contents: &[Vec<u8>]| bearer(&String::from_utf8_lossy(&contents[0]));
        Ok(Self(Source::File(Arc::new(Reloaded::new(vec![("--token-file", path.to_owned())], parse)?))))
    }

    /// As it is now.
    pub(crate) fn header(&self) -> HeaderValue {
        match &self.0 {
            Source::Fixed(header) => header.clone(),
            Source::File(file) => file.current(),
        }
    }
}

fn bearer(secret: &str) -> Result<HeaderValue> {
    let secret = secret.trim();
    let header =
        HeaderValue::from_str(&format!("Bearer {secret}")).ok().filter(|_| !secret.is_empty() && secret.is_ascii());
    let mut header = header.ok_or_else(|| Error::invalid("the token must be one line of ASCII, and not empty"))?;
    header.set_sensitive(true);
    Ok(header)
}

/// The token that a connection was first admitted with. It stays good there, so a rotation ends no running job.
#[derive(Clone, Default)]
pub(crate) struct Admitted(Arc<OnceLock<HeaderValue>>);

#[derive(Clone)]
pub struct Access {
    pub token: Option<Token>,
    /// The user has waived the token and TLS between machines.
    pub insecure: bool,
}

impl Access {
    pub(crate) fn admit(&self, request: Request<()>) -> std::result::Result<Request<()>, Status> {
        let Some(token) = &self.token else { return Ok(request) };
        let given = request.metadata().get(TOKEN_HEADER).map_or(&[][..], |value| value.as_bytes());
        let is_given = |header: &HeaderValue| bool::from(header.as_bytes().ct_eq(given));
        let Admitted(admitted) = request.extensions().get().cloned().unwrap_or_default();
        if !admitted.get().is_some_and(is_given) {
            let current = Some(token.header()).filter(is_given);
            _ = admitted.set(current.ok_or_else(|| Status::unauthenticated("the token is missing or wrong"))?);
        }
        Ok(request)
    }
}

/// An error with all its causes; a transport error alone says only "transport error".
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
