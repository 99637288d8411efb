//! Timeouts on silence: a request may take as long as it needs, while bytes keep moving.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::StreamExt;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{HttpError, HttpErrorKind, HttpResponseBody};
use tokio::{
    sync::watch,
    time::{Sleep, sleep, timeout},
};

/// An upload shows progress each time that the connection takes this much.
pub(super) const STEP_BYTES: usize = 64 << 10;

/// The system takes up to this much of an upload at once, and then sends it unseen. So silence counts only after the
/// time that this needs, at `DRAINED_BYTES` for each timeout.
const BUFFERED_BYTES: usize = 4 << 20;
const DRAINED_BYTES: usize = 2 << 20;

pub(super) fn timed_out(limit: Duration) -> HttpError {
    let message = format!("timed out: the store was silent for {limit:?}");
    HttpError::new(HttpErrorKind::Timeout, std::io::Error::other(message))
}

/// Sends `content` as the body of a request, and gives up when none of it has moved for `limit`.
pub(super) async fn upload<T, Sent: Future<Output = T>>(
    content: Vec<Bytes>,
    limit: Duration,
    send: impl FnOnce(reqwest::Body) -> Sent,
) -> Result<T, HttpError> {
    let steps = content.into_iter().flat_map(|block| {
        (0..block.len()).step_by(STEP_BYTES).map(move |at| block.slice(at..block.len().min(at + STEP_BYTES)))
    });
    let (handed_over, mut progress) = watch::channel(0);
    let body = futures::stream::iter(steps).map(move |step| {
        handed_over.send_modify(|bytes| *bytes += step.len());
        Ok::<_, Infallible>(step)
    });
    let silence = async {
        loop {
            let buffered = BUFFERED_BYTES.min(*progress.borrow_and_update());
            let allowed = limit.mul_f64(1.0 + buffered as f64 / DRAINED_BYTES as f64);
            match timeout(allowed, progress.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_all_handed_over)) => return sleep(allowed).await,
                Err(_) => return,
            }
        }
    };
    tokio::select! {
        reply = send(reqwest::Body::wrap_stream(body)) => Ok(reply),
        () = silence => Err(timed_out(limit)),
    }
}

/// A reply's body, which fails when none of it has come for `limit`.
pub(super) fn download(body: HttpResponseBody, limit: Duration) -> HttpResponseBody {
    HttpResponseBody::new(Download { body, limit, deadline: None })
}

struct Download {
    body: HttpResponseBody,
    limit: Duration,
    /// Set while the reader waits, since time in which it does not ask is no silence of the store's.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Body for Download {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Download { body, limit, deadline } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) {
            *deadline = None;
            return Poll::Ready(frame);
        }
        let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(*limit)));
        deadline.as_mut().poll(cx).map(|()| Some(Err(timed_out(*limit))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
