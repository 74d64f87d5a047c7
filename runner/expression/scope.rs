use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

/// The variables that expressions see. Cloning a scope is cheap.
#[derive(Clone, Default)]
pub struct Scope(BTreeMap<String, ReadVariable>);

type ReadVariable = Arc<dyn Fn() -> Arc<Value> + Send + Sync>;

impl Scope {
    pub fn set(&mut self, name: &str, value: impl Into<Arc<Value>>) {
        let value: Arc<Value> = value.into();
        self.0.insert(name.to_owned(), Arc::new(move || value.clone()));
    }

    pub fn with(mut self, name: &str, value: impl Into<Arc<Value>>) -> Self {
        self.set(name, value);
        self
    }

    /// Sets a variable that is read anew at each use, such as the calls that a webhook has had so far.
    pub fn set_live(&mut self, name: &str, read: impl Fn() -> Value + Send + Sync + 'static) {
        self.0.insert(name.to_owned(), Arc::new(move || Arc::new(read())));
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Value>> {
        self.0.get(name).map(|read| read())
    }
}
