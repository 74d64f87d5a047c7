//! HTTP with bounded retries.

use backon::{ExponentialBuilder, Retryable};
use std::{collections::HashMap, fs::File, io::Write, path::Path, sync::OnceLock, time::Duration};

use http::{StatusCode, header};
use reqwest::Response;
use tokio::sync::Mutex;
use url::{Position, Url};

use super::artifact::Artifact;
use crate::{
    host::Instant,
    model::{Fault, FaultContext, causes},
    results::{Event, Events, Progress},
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
    /// The beginnings of URLs that are not asked: until when, and why.
    silent: Mutex<HashMap<String, (Instant, Fault)>>,
    /// Many releases ask for one small file, such as etcd's checksums.
    texts: Mutex<HashMap<Url, Option<String>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Another source may answer instead, so a site that does not answer is soon given up.
    LookUp,
    Download,
}

/// Why one attempt failed.
pub(super) struct AttemptError {
    cause: String,
    kind: ErrorKind,
}

#[derive(Clone, Copy, PartialEq)]
enum ErrorKind {
    Permanent,
    Transient { retry_after: Option<Duration> },
    NoConnection,
    NoAnswer,
}

impl AttemptError {
    pub fn transient(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), kind: ErrorKind::Transient { retry_after: None } }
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

    pub fn report(&self, file: &str, progress: Progress) {
        self.events.send(Event::Download { file: file.to_owned(), progress });
    }

    /// The body of a small file, or `None` if there is no such file.
    pub async fn text(&self, url: &Url) -> Result<Option<String>, Fault> {
        if let Some(text) = self.texts.lock().await.get(url) {
            return Ok(text.clone());
        }
        let text = self.look_up(url, |response| async { Ok(response.text().await?) }).await?;
        self.texts.lock().await.insert(url.clone(), text.clone());
        Ok(text)
    }

    /// Reads an index, or gives `None` if there is no such file.
    pub async fn look_up<T, F>(&self, url: &Url, read: impl Fn(Response) -> F) -> Result<Option<T>, Fault>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        for (start, (until, fault)) in &*self.silent.lock().await {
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
        let unwritable = |cause| AttemptError {
            cause: format!("cannot write {}: {cause}", path.display()),
            kind: ErrorKind::Permanent,
        };
        let saved = self.get(url, Purpose::Download, |mut response| async move {
            report(Progress::Started { bytes: response.content_length() });
            let mut file = File::create(path).map_err(unwritable)?;
            let mut hasher = artifact.checksum.hasher();
            while let Some(chunk) = response.chunk().await? {
                hasher.update(&chunk);
                file.write_all(&chunk).map_err(unwritable)?;
                report(Progress::Received { bytes: chunk.len() as u64 });
            }
            match hasher.finish() {
                found if found == artifact.checksum => Ok(()),
                found => Err(AttemptError::transient(format!(
                    "its checksum is {found}, but {} is pinned",
                    artifact.checksum
                ))),
            }
        });
        saved.await?.ok_or_else(|| not_found(url))
    }

    /// Hands a successful response to `read`, and starts again on a transient fault. `None` is a 404.
    async fn get<T, F>(&self, url: &Url, purpose: Purpose, read: impl Fn(Response) -> F) -> Result<Option<T>, Fault>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let fault = |cause: &str| Fault::io(format!("cannot download {}: {cause}", shown(url)));
        if self.offline {
            return Err(fault("it is not in the cache, and --offline is set"));
        }
        let client = self.client()?;
        let attempt = || async {
            let response = client.get(url.clone()).send().await.map_err(|error| AttemptError {
                kind: if error.is_timeout() {
                    ErrorKind::NoAnswer
                } else if error.is_connect() {
                    ErrorKind::NoConnection
                } else {
                    ErrorKind::Transient { retry_after: None }
                },
                ..error.into()
            })?;
            match response.status() {
                StatusCode::NOT_FOUND => Ok(None),
                status if status.is_success() => read(response).await.map(Some),
                _ => Err(refusal(&response)),
            }
        };
        let (began, is_look_up) = (Instant::now(), purpose == Purpose::LookUp);
        let pause = |error: &AttemptError, planned: Option<Duration>| match error.kind {
            ErrorKind::Permanent => None,
            _ if is_look_up && began.elapsed() >= self.stall_limit => None,
            ErrorKind::NoAnswer | ErrorKind::NoConnection if is_look_up => {
                planned.filter(|pause| *pause == FIRST_PAUSE && error.kind == ErrorKind::NoConnection)
            }
            ErrorKind::Transient { retry_after: Some(asked) } => {
                planned.map(|_| asked.min(if is_look_up { LONGEST_LOOK_UP_PAUSE } else { LONGEST_PAUSE }))
            }
            _ => planned,
        };
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(ATTEMPTS - 1);
        let AttemptError { cause, kind } = match attempt.retry(backoff).adjust(pause).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let prefix = match kind {
            ErrorKind::Permanent => return Err(fault(&cause)),
            _ if !is_look_up => return Err(fault(&format!("{cause} (tried {ATTEMPTS} times)"))),
            // One mirror may serve several sources, each under a directory.
            ErrorKind::Transient { .. } => url.path_segments().and_then(|mut all| all.next()).unwrap_or_default(),
            ErrorKind::NoConnection | ErrorKind::NoAnswer => "",
        };
        let prefix = format!("{}/{prefix}", &url[..Position::BeforePath]);
        self.silent.lock().await.insert(prefix, (Instant::now() + GIVE_UP_FOR, fault(&cause)));
        Err(fault(&cause))
    }

    /// Built on first use, since loading the system's certificates is slow and a full cache needs none.
    fn client(&self) -> Result<&reqwest::Client, Fault> {
        let build = || {
            let builder = reqwest::Client::builder().user_agent(crate::USER_AGENT);
            builder
                .connect_timeout(CONNECT_LIMIT)
                .read_timeout(self.stall_limit)
                .build()
                .doing("set up HTTPS")
        };
        self.client.get_or_init(build).as_ref().map_err(Fault::clone)
    }
}

fn refusal(response: &Response) -> AttemptError {
    let status = response.status();
    let cause = format!("the server answered {status}");
    if !status.is_server_error() && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
        return AttemptError { cause, kind: ErrorKind::Permanent };
    }
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    AttemptError { cause, kind: ErrorKind::Transient { retry_after: seconds.map(Duration::from_secs) } }
}

pub(super) fn not_found(url: &Url) -> Fault {
    Fault::unavailable(format!("cannot download {}: the server has no such file", shown(url)))
}

/// A mirror's URL may hold a password, and errors end up in published reports.
fn shown(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = url.set_password(None);
    let _ = url.set_username("");
    url
}

pub(super) fn join(base: &str, path: &str) -> Result<Url, Fault> {
    Url::parse(base)
        .and_then(|base| base.join(path))
        .doing(format_args!("make a URL for {path}"))
}
