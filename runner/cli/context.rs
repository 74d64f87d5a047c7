//! What every command that resolves versions or starts clusters sets up around its own work.

use std::{
    collections::{BTreeMap, HashSet},
    num::NonZero,
};

use super::{
    exit::CliResult,
    options::{ConfigFlag, SourceFlags},
    out::OutFlag,
};
use crate::{
    engine::{Concurrency, Engine, Pool},
    host::Interrupt,
    host::TimeLimit,
    model::Timeout,
    plan::{Planner, RerunFlags},
    report::Live,
    results::{EarlierCells, Event, Events},
};

#[derive(Default, clap::Args)]
pub(super) struct EngineFlags {
    #[command(flatten)]
    pub config: ConfigFlag,
    #[command(flatten)]
    pub out: OutFlag,
    /// How many clusters run at once [default: by cores and free memory]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZero<u16>>,
    /// How many tests run at once on each cluster [default: 128, or fewer if the limit on open files is low]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<u16>>,
    /// How long a controller has to remove its finalizers from what a test created [default: 30s]
    #[arg(long, value_name = "TIME")]
    cleanup_timeout: Option<Timeout>,
    /// Replace every time-out in KUTTL cases
    #[arg(long, value_name = "TIME")]
    kuttl_timeout: Option<Timeout>,
    #[command(flatten)]
    pub sources: SourceFlags,
}

pub(super) struct Context {
    pub planner: Planner,
    pub engine: Engine,
}

impl EngineFlags {
    /// The flags of a command that writes no reports.
    pub fn of(config: &ConfigFlag, sources: &SourceFlags) -> Self {
        Self { config: config.clone(), sources: sources.clone(), ..Self::default() }
    }

    pub fn has_run_flags(&self) -> bool {
        self.out.is_given()
            || self.jobs.is_some()
            || self.parallel.is_some()
            || self.cleanup_timeout.is_some()
            || self.kuttl_timeout.is_some()
    }

    /// Shows events while `work` runs. A command prints its own output afterwards.
    pub async fn with_context<T>(&self, work: impl AsyncFnOnce(&mut Context) -> CliResult<T>) -> CliResult<T> {
        let interrupt = Interrupt::listen()?;
        let live = Live::start();
        // Ctrl-C is announced by a task of its own, since `work` may block on standard input.
        let announcer = tokio::spawn(announce_interrupt(interrupt.clone(), live.events.clone()));
        let outcome = async { work(&mut self.context(&live.events, &interrupt)?).await }.await;
        announcer.abort();
        live.finish().await;
        outcome
    }

    fn context(&self, events: &Events, interrupt: &Interrupt) -> CliResult<Context> {
        TimeLimit::check_all()?;
        let mut project = self.config.load()?;
        project.file.kuttl.timeout = self.kuttl_timeout.or(project.file.kuttl.timeout);
        let store = self.sources.open(&project, events)?;
        let engine = Engine {
            store: store.clone(),
            events: events.clone(),
            interrupt: interrupt.clone(),
            pool: Pool::cold(&store),
            concurrency: Concurrency { clusters: self.jobs, tests: self.parallel },
            retries: 0,
            records: false,
            cleanup_timeout: self.cleanup_timeout.unwrap_or(project.cleanup_timeout()),
            earlier: EarlierCells::default(),
            roles: BTreeMap::new(),
        };
        let planner = Planner {
            project,
            store,
            events: events.clone(),
            interrupt: interrupt.clone(),
            rerun: RerunFlags {
                config: self.config.config.clone(),
                out: self.out.dir().to_owned(),
                kuttl_timeout: self.kuttl_timeout,
            },
            usable_charts: HashSet::new(),
        };
        Ok(Context { planner, engine })
    }
}

async fn announce_interrupt(interrupt: Interrupt, events: Events) {
    interrupt.token().cancelled().await;
    events.send(Event::Interrupted);
}
