//! What an object store's error means for the job: whether running again can help, and what to tell the user.

use object_store::Error::{InvalidPath, NotFound, NotImplemented, NotSupported, PermissionDenied, Unauthenticated};

use crate::error::Error;

/// A store's reply can echo the request's token, and a URL's query can be a signature.
pub(super) fn without_secrets(error: &object_store::Error) -> String {
    let text = error.to_string();
    let (head, body) = text.split_once('<').unwrap_or((&text, ""));
    let code = body.split_once("Code>").and_then(|(_, rest)| rest.split_once('<')).unwrap_or_default().0;
    let words = head.split_whitespace().map(|word| word.split_once('?').map_or(word, |(bare, _)| bare));
    words.chain([code]).collect::<Vec<_>>().join(" ").trim().to_owned()
}

/// Listing and bulk deletion report every refusal as `Generic`, with the status only in its text.
fn has_status(error: &object_store::Error, statuses: &[u16]) -> bool {
    let text = error.to_string();
    statuses.iter().any(|status| text.contains(&format!("code: {status}")))
}

pub(super) fn is_denied(error: &object_store::Error) -> bool {
    matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || has_status(error, &[401, 403])
        || error.to_string().contains("(code: AccessDenied)")
}

/// Whether the store may simply lack the kind of request that was made.
pub(super) fn is_unsupported(error: &object_store::Error) -> bool {
    has_status(error, &[400, 405, 501])
}

/// `action` is what the request needed permission for, such as "list".
pub(super) fn failure(action: &str, error: object_store::Error) -> Error {
    let first: &(dyn std::error::Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(first), |error| error.source());
    if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let message = without_secrets(&error);
    match error {
        _ if is_denied(&error) => {
            Error::invalid(format!("the store refused the credentials, or they lack permission to {action}: {message}"))
        }
        NotFound { .. } | InvalidPath { .. } | NotSupported { .. } | NotImplemented { .. } => Error::invalid(message),
        _ if has_status(&error, &[400, 404, 405, 411, 413]) && !message.contains("RequestTimeout") => {
            Error::invalid(message)
        }
        _ => Error::transient(format!("the store failed: {message}")),
    }
}
