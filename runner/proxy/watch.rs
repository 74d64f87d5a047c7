//! Passes on a watch, one whole event at a time.

use std::{sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::Stream;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{Injector, request::Target, wire::Encoding};
use crate::host::{Instant, timeout};

const POLL: Duration = Duration::from_millis(50);

pub(super) struct Watch {
    pub injector: Arc<Injector>,
    pub target: Target,
    /// The revision that the client asked for.
    pub from: Option<u64>,
    pub opened: Instant,
    pub encoding: Encoding,
    pub upstream: Incoming,
    pub buffer: BytesMut,
}

impl Watch {
    pub fn into_stream(self) -> impl Stream<Item = Bytes> {
        futures::stream::unfold(Some(self), async |watch| {
            let mut watch = watch?;
            Some(match watch.next().await? {
                Next::Event(frame) => (frame, Some(watch)),
                Next::Expired => (watch.encoding.expiry(), None),
            })
        })
    }

    async fn next(&mut self) -> Option<Next> {
        loop {
            while self.injector.is_lagging() {
                tokio::time::sleep(POLL).await;
            }
            let frame = self.encoding.next_frame(&mut self.buffer);
            if let Some((verb, object)) = frame.as_ref().and_then(|frame| self.encoding.change_in(frame)) {
                self.injector.note_event(verb, &self.target, &object);
            }
            if let Some(end) = self.injector.expiry(&self.target, self.opened, self.from) {
                tokio::time::sleep(end - Instant::now()).await;
                return Some(Next::Expired);
            }
            if let Some(frame) = frame {
                return Some(Next::Event(frame));
            }
            // Another watch's event may set off the fault.
            if let Ok(chunk) = timeout(POLL, self.upstream.frame()).await {
                self.buffer.extend_from_slice(&chunk?.ok()?.into_data().unwrap_or_default());
            }
        }
    }
}

enum Next {
    Event(Bytes),
    Expired,
}
