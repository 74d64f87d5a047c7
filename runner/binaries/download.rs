//! HTTP with bounded retries.

use std::{collections::HashMap, fs::File, io::Write, path::Path, sync::OnceLock, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use http::{StatusCode, header};
use parking_lot::Mutex;
use reqwest::Response;
use url::{Position, Url};

use super::artifact::{Artifact, Checksum};
use crate::{
    host::Instant,
    model::{Fault, FaultContext, causes},
    results::{DownloadProgress, Event, Events},
};

const ATTEMPTS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// How long a site that gave no answer is left alone, so that a run waits for it once.
const GIVE_UP_FOR: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_LOOK_UP_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Downloader {
    client: OnceLock<Result<reqwest::Client, Fault>>,
    pub offline: bool,
    stall_limit: Duration,
    events: Events,
    /// URL prefixes that gave no answer, and are not tried again: until when, and why.
    silent: Mutex<HashMap<String, (Instant, Fault)>>,
    /// Small files by URL. Many releases ask for the same one, such as etcd's checksums.
    texts: Mutex<HashMap<Url, Option<String>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Another source may answer instead, so a site that does not answer is soon given up.
    LookUp,
    Download,
}

pub(super) struct AttemptError {
    cause: String,
    kind: ErrorKind,
}

#[derive(Clone, Copy)]
enum ErrorKind {
    Permanent,
    Transient { retry_after: Option<Duration> },
    NoConnection,
    NoAnswer,
}

impl AttemptError {
    pub fn transient(cause: String) -> Self {
        Self { cause, kind: ErrorKind::Transient { retry_after: None } }
    }

    fn permanent(cause: String) -> Self {
        Self { cause, kind: ErrorKind::Permanent }
    }
}

impl From<reqwest::Error> for AttemptError {
    fn from(error: reqwest::Error) -> Self {
        Self::transient(causes(&error.without_url()))
    }
}

impl Downloader {
    pub fn new(offline: bool, stall_limit: Duration, events: Events) -> Self {
        Self {
            client: OnceLock::new(),
            offline,
            stall_limit,
            events,
            silent: Mutex::default(),
            texts: Mutex::default(),
        }
    }

    pub fn report(&self, file: &str, progress: DownloadProgress) {
        self.events.send(Event::Download { file: file.to_owned(), progress });
    }

    /// The body of a small file, or `None` if there is no such file.
    pub async fn text(&self, url: &Url) -> Result<Option<String>, Fault> {
        if let Some(text) = self.texts.lock().get(url) {
            return Ok(text.clone());
        }
        let text = self.look_up(url, |response| async { Ok(response.text().await?) }).await?;
        self.texts.lock().insert(url.clone(), text.clone());
        Ok(text)
    }

    /// Reads an index, or gives `None` if there is no such file.
    pub async fn look_up<T, F>(&self, url: &Url, read: impl Fn(Response) -> F) -> Result<Option<T>, Fault>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        for (start, (until, fault)) in &*self.silent.lock() {
            if url.as_str().starts_with(start) && Instant::now() < *until {
                return Err(fault.clone());
            }
        }
        self.get(url, Purpose::LookUp, read).await
    }

    pub async fn required_text(&self, url: &Url) -> Result<String, Fault> {
        self.text(url).await?.ok_or_else(|| not_found(url))
    }

    /// Saves `artifact` at `path`, and checks its checksum.
    pub async fn save(&self, url: &Url, artifact: &Artifact, path: &Path) -> Result<(), Fault> {
        let report = |progress| self.report(artifact.file.as_str(), progress);
        let unwritable = |cause| AttemptError::permanent(format!("cannot write {}: {cause}", path.display()));
        let pinned = &artifact.checksum;
        let saved = self.get(url, Purpose::Download, |mut response| async move {
            report(DownloadProgress::Started { bytes: response.content_length() });
            let mut file = File::create(path).map_err(unwritable)?;
            let mut hasher = pinned.hasher();
            while let Some(chunk) = response.chunk().await? {
                hasher.update(&chunk);
                file.write_all(&chunk).map_err(unwritable)?;
                report(DownloadProgress::Received { bytes: chunk.len() as u64 });
            }
            let found = Checksum { hex: hex::encode(hasher.finalize()), ..pinned.clone() };
            if found != *pinned {
                return Err(AttemptError::transient(format!("its checksum is {found}, but {pinned} is pinned")));
            }
            Ok(())
        });
        saved.await?.ok_or_else(|| not_found(url))
    }

    /// Hands a successful response to `read`, and starts again on a transient fault. `None` is a 404.
    async fn get<T, F>(&self, url: &Url, purpose: Purpose, read: impl Fn(Response) -> F) -> Result<Option<T>, Fault>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let fault = |cause: &str| Fault::io(format!("cannot download {}: {cause}", without_credentials(url)));
        if self.offline {
            return Err(fault("it is not in the cache, and --offline is set"));
        }
        let client = self.client()?;
        let attempt = || async {
            let response = client.get(url.clone()).send().await.map_err(no_response)?;
            match response.status() {
                StatusCode::NOT_FOUND => Ok(None),
                status if status.is_success() => read(response).await.map(Some),
                _ => Err(status_error(&response)),
            }
        };
        let began = Instant::now();
        let pause = |error: &AttemptError, planned: Option<Duration>| {
            retry_delay(error.kind, purpose, planned?, began.elapsed() >= self.stall_limit)
        };
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(ATTEMPTS - 1);
        let AttemptError { cause, kind } = match attempt.retry(backoff).adjust(pause).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let prefix = match kind {
            ErrorKind::Permanent => return Err(fault(&cause)),
            _ if purpose == Purpose::Download => return Err(fault(&format!("{cause} (tried {ATTEMPTS} times)"))),
            // One mirror may serve several sources, each under a directory.
            ErrorKind::Transient { .. } => url.path_segments().and_then(|mut all| all.next()).unwrap_or_default(),
            ErrorKind::NoConnection | ErrorKind::NoAnswer => "",
        };
        let prefix = format!("{}/{prefix}", &url[..Position::BeforePath]);
        self.silent.lock().insert(prefix, (Instant::now() + GIVE_UP_FOR, fault(&cause)));
        Err(fault(&cause))
    }

    /// Built on first use, since loading the system's certificates is slow and a full cache needs none.
    fn client(&self) -> Result<&reqwest::Client, Fault> {
        let build = || {
            let builder = reqwest::Client::builder().user_agent(crate::USER_AGENT).connect_timeout(CONNECT_LIMIT);
            builder.read_timeout(self.stall_limit).build().doing("set up HTTPS")
        };
        self.client.get_or_init(build).as_ref().map_err(Fault::clone)
    }
}

/// The pause before the next attempt, or `None` to give up. `planned` is what the exponential backoff proposes.
fn retry_delay(error: ErrorKind, purpose: Purpose, planned: Duration, is_stalled: bool) -> Option<Duration> {
    match (purpose, error) {
        (_, ErrorKind::Permanent) | (Purpose::LookUp, ErrorKind::NoAnswer) => None,
        (Purpose::LookUp, _) if is_stalled => None,
        (Purpose::LookUp, ErrorKind::NoConnection) => (planned == FIRST_PAUSE).then_some(planned),
        (Purpose::LookUp, ErrorKind::Transient { retry_after: Some(asked) }) => Some(asked.min(LONGEST_LOOK_UP_PAUSE)),
        (Purpose::Download, ErrorKind::Transient { retry_after: Some(asked) }) => Some(asked.min(LONGEST_PAUSE)),
        _ => Some(planned),
    }
}

fn no_response(error: reqwest::Error) -> AttemptError {
    match error {
        _ if error.is_timeout() => AttemptError { kind: ErrorKind::NoAnswer, ..error.into() },
        _ if error.is_connect() => AttemptError { kind: ErrorKind::NoConnection, ..error.into() },
        _ => error.into(),
    }
}

fn status_error(response: &Response) -> AttemptError {
    let status = response.status();
    let cause = format!("the server answered {status}");
    if !status.is_server_error() && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
        return AttemptError::permanent(cause);
    }
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
    AttemptError { cause, kind: ErrorKind::Transient { retry_after: seconds.map(Duration::from_secs) } }
}

pub(super) fn not_found(url: &Url) -> Fault {
    Fault::unavailable(format!("cannot download {}: the server has no such file", without_credentials(url)))
}

/// A mirror's URL may hold a password, and errors end up in published reports.
fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = url.set_password(None);
    let _ = url.set_username("");
    url
}

pub(super) fn join(base: &str, path: &str) -> Result<Url, Fault> {
    let url = Url::parse(base).and_then(|base| base.join(path));
    url.doing(format_args!("make a URL for {path}"))
}
