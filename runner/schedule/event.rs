use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{
    binaries::Progress,
    results::{Cell, Column, Tally},
};

#[derive(Debug)]
pub enum Event {
    Download {
        file: String,
        progress: Progress,
    },
    Started {
        columns: usize,
        cells: usize,
    },
    Booting(Column),
    Ready {
        column: Column,
        /// `None` if it was warm.
        took: Option<Duration>,
    },
    /// The cluster did not start, or was lost.
    Broken {
        column: Column,
        cause: String,
    },
    /// The cells of one test, input or command.
    Finished(Vec<Cell>),
    Done {
        column: Column,
        tally: Tally,
    },
    Notice(String),
    /// Nothing follows.
    End,
}

#[derive(Clone)]
pub struct Events(UnboundedSender<Event>);

impl Events {
    pub fn channel() -> (Self, UnboundedReceiver<Event>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    /// A run does not depend on anyone listening.
    pub fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }
}
