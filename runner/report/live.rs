//! The listener to events. It shows progress on standard error: bars on a terminal, plain lines anywhere else.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinHandle};

use super::{counted, one_line, print::to_stderr, terminal::style};
use crate::{
    judge::Rule,
    results::{Cell, ClusterInfo, DownloadProgress, Event, Events, RunInfo, Status, Tally},
};

/// The one task that prints while a command works.
pub struct Live {
    pub events: Events,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Screen {
    bars: MultiProgress,
    downloads: HashMap<String, ProgressBar>,
    cells: Option<ProgressBar>,
    /// The names of the inputs to `check`.
    inputs: HashSet<String>,
    /// What each started cluster is doing.
    clusters: BTreeMap<String, &'static str>,
}

impl Live {
    pub fn start() -> Self {
        let (events, receiver) = Events::channel();
        let screen = Screen::default();
        // Log lines would tear the bars.
        if tracing::enabled!(tracing::Level::DEBUG) {
            screen.bars.set_draw_target(ProgressDrawTarget::hidden());
        }
        Self { events, task: tokio::spawn(screen.listen(receiver)) }
    }

    /// Shows what is left, and clears the bars.
    pub async fn finish(self) {
        self.events.send(Event::End);
        let _ = self.task.await;
    }
}

impl Screen {
    async fn listen(mut self, mut events: UnboundedReceiver<Event>) {
        while let Some(event) = events.recv().await.filter(|event| !matches!(event, Event::End)) {
            self.show(event);
        }
        self.downloads.values().chain(&self.cells).for_each(ProgressBar::finish_and_clear);
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::Download { file, progress } => return self.download(file, progress),
            Event::RunStarted(RunInfo { columns, jobs, suites, .. }) => {
                self.inputs = suites.into_iter().filter(|suite| suite.install).map(|suite| suite.name).collect();
                let tests = jobs.div_ceil(columns.max(1));
                self.say(&format!("running {} on {}", counted(tests, "test"), counted(columns, "cluster")));
                let bar = self.bar("{elapsed:>4} {bar:24} {pos}/{len} {wide_msg}", Some(jobs as u64));
                bar.enable_steady_tick(Duration::from_millis(250));
                self.cells = Some(bar);
            }
            Event::Booting(column) => drop(self.clusters.insert(column.to_string(), "booting")),
            // Each fault takes a warm cluster anew.
            Event::Ready { column, took: None } if self.clusters.get(&column.to_string()) == Some(&"injecting") => {}
            Event::Ready { column, took } => {
                self.clusters.insert(column.to_string(), "testing");
                if self.bars.is_hidden() {
                    let ready = took.map(|took| format!("ready in {:.1} s", took.as_secs_f64()));
                    self.say(&format!("{column}: {}", ready.as_deref().unwrap_or("warm")));
                }
            }
            Event::Broken { column, cause } => self.say(&format!("{column}: {}", one_line(&cause))),
            Event::JobFinished { entry, .. } => {
                self.cells.iter().for_each(|bar| bar.inc(1));
                let is_unexpected = |cell: &&Cell| matches!(cell.status, Status::Failed | Status::UnexpectedPass);
                for cell in entry.cells().into_iter().filter(is_unexpected) {
                    let status = style(cell.status).for_stderr().apply_to(cell.status);
                    self.say(&format!("{}: {status}: {}/{}", cell.column, one_line(&cell.suite), one_line(&cell.test)));
                }
                self.say_input_finished(&entry.cells());
            }
            Event::FaultsPlanned { column, count } => {
                self.cells.iter().for_each(|bar| bar.inc_length(count as u64));
                self.clusters.insert(column.to_string(), "injecting");
                self.say(&format!("{column}: {} to inject", counted(count, "fault")));
            }
            Event::FaultFinished { cell, .. } => self.say_fault_finished(&cell),
            Event::ColumnFinished { cluster: ClusterInfo { column, .. }, tally, .. } => {
                self.clusters.remove(&column.to_string());
                self.say(&format!("{column}: {tally}"));
            }
            Event::Notice(text) => self.say(&one_line(&text)),
            Event::Warning { column, text } => {
                let about = column.map(|column| format!("{column}: ")).unwrap_or_default();
                self.say(&format!("{about}warning: {}", one_line(&text)));
            }
            Event::Interrupted => self.say("\nstopping; interrupt again to quit at once"),
            Event::CleanupWarnings { .. } | Event::Recorded(_) | Event::Fingerprinted(_) | Event::End => {}
        }
        if let Some(bar) = &self.cells {
            bar.set_message(self.clusters.iter().map(|(column, doing)| format!("{column} {doing}")).join(", "));
        }
    }

    /// A log has no bar, and would be silent for as long as nothing fails.
    fn say_input_finished(&self, cells: &[&Cell]) {
        let (Some(first), Some(bar), true) = (cells.first(), &self.cells, self.bars.is_hidden()) else { return };
        let outcome = match first.scenario {
            Some(scenario) => format!("{scenario} {}", first.status),
            None if self.inputs.contains(&first.suite) => Tally::of(cells.iter().copied()).to_string(),
            None => return,
        };
        let progress = format!("[{}/{}]", bar.position(), bar.length().unwrap_or_default().max(bar.position()));
        self.say(&format!("{progress} {}: {}: {outcome}", first.column, one_line(&first.suite)));
    }

    fn say_fault_finished(&self, Cell { column, status, test, fault, rule, message, .. }: &Cell) {
        if let (Some(Rule::NotExercised | Rule::Unstable | Rule::NothingToTest), Some(reason)) = (rule, message) {
            self.say(&format!("{column}: {}: {}", one_line(test), one_line(reason)));
        }
        let (Some(bar), Some(_)) = (&self.cells, fault) else { return };
        bar.inc(1);
        if self.bars.is_hidden() || status.needs_attention() {
            let (status, all) = (style(*status).for_stderr().apply_to(status), bar.length().unwrap_or_default());
            self.say(&format!("[{}/{all}] {column}: {status}: {}", bar.position(), one_line(test)));
        }
    }

    fn download(&mut self, file: String, progress: DownloadProgress) {
        match (progress, self.downloads.get(&file)) {
            (DownloadProgress::Started { bytes }, earlier) => {
                earlier.iter().for_each(|bar| bar.finish_and_clear());
                if self.bars.is_hidden() {
                    let size = bytes.map(|bytes| format!(" ({})", HumanBytes(bytes))).unwrap_or_default();
                    self.say(&format!("fetching {file}{size}"));
                }
                let bar = self.bar("     {bar:24} {bytes:>10} {prefix} {wide_msg}", bytes).with_prefix(file.clone());
                self.downloads.insert(file, bar);
            }
            (DownloadProgress::Received { bytes }, Some(bar)) => bar.inc(bytes),
            (DownloadProgress::Unpacking, Some(bar)) => bar.set_message("unpacking"),
            (DownloadProgress::Ended, _) => self.downloads.remove(&file).iter().for_each(ProgressBar::finish_and_clear),
            (_, None) => {}
        }
    }

    fn bar(&self, template: &str, length: Option<u64>) -> ProgressBar {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
        self.bars.add(bar.with_style(style))
    }

    fn say(&self, line: &str) {
        self.bars.suspend(|| to_stderr(&crate::secrets::redact(line)));
    }
}
