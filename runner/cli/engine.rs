//! What every command that starts clusters does around its own input.

use std::{
    env, fs,
    num::NonZero,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use super::{
    columns,
    exit::Outcome,
    interrupt::Interrupt,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
    subject::Subject,
};
use crate::{
    binaries::{Resolver, Store},
    cluster::container,
    config::{Selection, Selector, VersionSpec, matrix::Project, providers::ProviderKind},
    diff::{Side, Transcript},
    fault::Doing,
    host::{Capacity, Scratch},
    report::Live,
    results::Results,
    schedule::{Event, Events, Limits, Plan, PlannedColumn, Rerun, Run, Supply},
    suite::Work,
};

#[derive(Default, clap::Args)]
pub(super) struct EngineFlags {
    #[command(flatten)]
    pub config: ConfigFlag,
    /// The folder for reports and logs
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// How many clusters run at once [default: by cores and free memory]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZero<u16>>,
    /// How many tests run at once on each cluster [default: 128]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZero<u16>>,
    #[command(flatten)]
    pub sources: SourceFlags,
}

pub(super) struct Engine<'a> {
    pub flags: &'a EngineFlags,
    pub project: Project,
    pub store: Arc<Store>,
    pub events: Events,
    pub interrupt: Interrupt,
    pub supply: Supply,
    pub retries: u8,
}

impl EngineFlags {
    /// For a command that starts clusters, and writes no reports.
    pub fn of(config: &ConfigFlag, sources: &SourceFlags) -> Self {
        Self { config: config.clone(), sources: sources.clone(), ..Self::default() }
    }
}

impl<'a> Engine<'a> {
    /// Shows progress while `job` works.
    pub async fn with<T>(flags: &'a EngineFlags, job: impl AsyncFnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let live = Live::start();
        let outcome = async {
            let interrupt = Interrupt::listen()?;
            let project = flags.config.load()?;
            let store = flags.sources.open(&project, &live.events)?;
            job(&mut Self {
                flags,
                project,
                supply: Supply::cold(&store),
                retries: 0,
                store,
                events: live.events.clone(),
                interrupt,
            })
            .await
        }
        .await;
        live.finish().await;
        outcome
    }

    pub fn resolver(&self) -> Outcome<Resolver<'_>> {
        Ok(Resolver::new(&self.store, self.project.lock_path(), self.flags.sources.update)?)
    }

    pub fn warn(&self, warning: impl std::fmt::Display) {
        self.events.send(Event::Notice(format!("warning: {warning}")));
    }

    pub fn limits(&self) -> Limits {
        Limits::new(Capacity::measure(), self.flags.jobs, self.flags.parallel)
    }

    /// Removes what runs that were killed have left.
    pub async fn sweep(&self) {
        Scratch::sweep();
        for fault in container::sweep(self.store.cache_folder()).await {
            self.warn(format_args!("cannot remove an earlier run's cluster: {fault}"));
        }
    }

    pub async fn load(&self, subject: &Subject) -> Outcome<Work> {
        let work = self.interrupt.or(subject.load(self)).await?;
        work.warnings.iter().for_each(|warning| self.warn(warning));
        Ok(work)
    }

    pub async fn columns(&self, flags: &ColumnFlags, work: &Work) -> Outcome<Vec<PlannedColumn>> {
        self.interrupt
            .or(columns::resolve(
                &self.project,
                flags,
                &self.store,
                self.resolver()?,
                &work.suites,
                work.uses_kubectl(),
            ))
            .await
    }

    pub fn plan(
        &self,
        subject: &Subject,
        work: &Work,
        columns: Vec<PlannedColumn>,
        provider: Option<ProviderKind>,
    ) -> Plan {
        let suites = work.suites.iter().cloned().map(Arc::new).collect();
        Plan { columns, setup: work.setup.clone(), suites, rerun: self.rerun(subject.again(), provider), shard: None }
    }

    pub async fn play(
        &self,
        plan: Plan,
        out: &Path,
        transcripts: Option<mpsc::Sender<Transcript>>,
    ) -> Outcome<Results> {
        let logs = out.join("logs");
        // Better to find out before the run than after it.
        let probe = fs::create_dir_all(&logs).and_then(|()| tempfile::tempfile_in(out));
        probe.doing(format_args!("write to {}", out.display()))?;
        self.sweep().await;
        let limits = self.limits();
        let (store, events, interrupt) = (self.store.clone(), self.events.clone(), self.interrupt.token.clone());
        Ok(Run {
            plan,
            store,
            limits,
            retries: self.retries,
            supply: self.supply.clone(),
            logs,
            events,
            interrupt,
            transcripts,
        }
        .execute()
        .await)
    }

    /// Runs the work on these versions at once, and gives what each answered. Logs go under `folder` in `--out`.
    pub async fn observe(
        &self,
        (subject, work): (&Subject, &Work),
        versions: &[VersionSpec],
        provider: Option<ProviderKind>,
        folder: &str,
    ) -> Outcome<Vec<Side>> {
        let mut columns: Vec<PlannedColumn> = Vec::new();
        for spec in versions {
            let flags = ColumnFlags {
                versions: Some(Selection(vec![Selector::Named(*spec)])),
                provider,
                ..ColumnFlags::default()
            };
            for mut planned in self.columns(&flags, work).await? {
                if columns.iter().any(|other| other.column == planned.column) {
                    planned.column.name = "again".parse().ok();
                }
                columns.push(planned);
            }
        }
        let (sender, receiver) = mpsc::channel();
        let plan = self.plan(subject, work, columns, provider);
        let Results { clusters, mut results, .. } = self.play(plan, &self.flags.out.join(folder), Some(sender)).await?;
        self.interrupt.check()?;
        let mut transcripts: Vec<Transcript> = receiver.try_iter().collect();
        let side = |column: crate::results::Column| Side {
            cells: results.extract_if(.., |cell| cell.column == column).collect(),
            transcripts: transcripts.extract_if(.., |transcript| transcript.column == column).collect(),
            column,
        };
        Ok(clusters.into_iter().map(|cluster| cluster.column).map(side).collect())
    }

    /// A rerun writes to a folder of its own, so that it does not replace the whole table with one cell.
    fn rerun(&self, again: Rerun, provider: Option<ProviderKind>) -> Rerun {
        let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "kubematrix");
        let program: &[&str] = if by_cargo { &["cargo", "run", "--"] } else { &["kubematrix"] };
        let mut words: Vec<String> = program.iter().map(ToString::to_string).chain(again.words).collect();
        if let Some(config) = &self.flags.config.config {
            words.extend(["--config".into(), config.display().to_string()]);
        }
        if let Some(provider) = provider {
            words.extend(["--provider".into(), provider.to_string()]);
        }
        let out = &self.flags.out;
        let out = if out.ends_with("rerun") { out.clone() } else { out.join("rerun") };
        words.extend(["--out".into(), out.display().to_string()]);
        Rerun { words, selecting: again.selecting }
    }
}
