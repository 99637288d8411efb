//! Who may talk to a worker. A plan can read and write whatever the worker can, so both services are guarded.

use std::path::Path;

use levelset_engine::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::{Request, Status, codegen::http::HeaderValue};

pub(crate) const TOKEN_HEADER: &str = "authorization";

/// It cannot be printed.
#[derive(Clone)]
pub struct Token(HeaderValue);

impl Token {
    pub fn new(secret: &str) -> Result<Self> {
        let secret = secret.trim();
        let header =
            HeaderValue::from_str(&format!("Bearer {secret}")).ok().filter(|_| !secret.is_empty() && secret.is_ascii());
        let mut header = header.ok_or_else(|| Error::invalid("the token must be one line of ASCII, and not empty"))?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::new(&String::from_utf8_lossy(&read_file("--token-file", path)?))
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.0.clone()
    }
}

#[derive(Clone)]
pub struct Access {
    pub token: Option<Token>,
    /// The user has waived the token and TLS between machines.
    pub insecure: bool,
}

impl Access {
    pub(crate) fn admit(&self, request: Request<()>) -> std::result::Result<Request<()>, Status> {
        let given = request.metadata().get(TOKEN_HEADER).map_or(&[][..], |value| value.as_bytes());
        match &self.token {
            Some(token) if !bool::from(token.0.as_bytes().ct_eq(given)) => {
                Err(Status::unauthenticated("the token is missing or wrong"))
            }
            _ => Ok(request),
        }
    }
}

pub(crate) fn read_file(flag: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::invalid(format!("{flag} {}: {error}", path.display())))
}

/// An error with all its causes; a transport error alone says only "transport error".
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
