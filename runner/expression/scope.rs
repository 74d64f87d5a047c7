use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

/// The variables that expressions see. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Scope(BTreeMap<String, Variable>);

#[derive(Clone)]
enum Variable {
    Fixed(Arc<Value>),
    Live(Arc<dyn Fn() -> Value + Send + Sync>),
}

impl Scope {
    pub fn set(&mut self, name: &str, value: impl Into<Arc<Value>>) {
        self.0.insert(name.to_owned(), Variable::Fixed(value.into()));
    }

    pub fn with(mut self, name: &str, value: impl Into<Arc<Value>>) -> Self {
        self.set(name, value);
        self
    }

    /// A variable that is read anew at each use, such as the calls that a webhook has had so far.
    pub fn set_live(&mut self, name: &str, read: impl Fn() -> Value + Send + Sync + 'static) {
        self.0.insert(name.to_owned(), Variable::Live(Arc::new(read)));
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Value>> {
        self.0.get(name).map(|variable| match variable {
            Variable::Fixed(value) => value.clone(),
            Variable::Live(read) => Arc::new(read()),
        })
    }
}
