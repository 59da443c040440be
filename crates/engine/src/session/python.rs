//! What a session keeps for its Python: registered functions, added files, and idle workers.

use std::collections::HashMap;
use std::sync::Arc;

use keyfold_types::{PythonFunction, PythonRole, Result, TIME_ZONE_KEY};
use keyfold_workers::{Artifacts, Environment};
use parking_lot::RwLock;
use uuid::Uuid;

use super::Session;

/// A name in lower case, and whether it is that of a table function. Those have names of their own.
pub(super) type FunctionName = (String, bool);

pub(super) struct Python {
    id: String,
    functions: RwLock<HashMap<FunctionName, Arc<PythonFunction>>>,
    artifacts: Arc<Artifacts>,
}

impl Python {
    pub(super) fn new() -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            functions: RwLock::default(),
            artifacts: Arc::default(),
        }
    }

    pub(super) fn copy(&self) -> Result<Self> {
        let mut copy = Self::new();
        *copy.functions.get_mut() = self.functions.read().clone();
        copy.artifacts = Arc::new(self.artifacts.copy()?);
        Ok(copy)
    }

    /// Asked of every call in a query, so it costs next to nothing while there are none.
    pub(super) fn find(
        &self,
        name: &str,
        is_table: bool,
    ) -> Option<(FunctionName, Arc<PythonFunction>)> {
        let functions = self.functions.read();
        let key = (
            (!functions.is_empty()).then(|| name.to_lowercase())?,
            is_table,
        );
        let function = functions.get(&key)?.clone();
        Some((key, function))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let functions = self.functions.read();
        functions.keys().map(|(name, _)| name.clone()).collect()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        keyfold_workers::dismiss(&self.id);
    }
}

impl Session {
    /// The modules, files and archives that its functions may use.
    pub fn artifacts(&self) -> &Artifacts {
        &self.0.python.artifacts
    }

    pub(super) fn register(&self, function: &Arc<PythonFunction>) {
        let name = (
            function.name.to_lowercase(),
            function.role == PythonRole::Table,
        );
        let replaced = self
            .0
            .python
            .functions
            .write()
            .insert(name.clone(), function.clone());
        if replaced.is_some_and(|replaced| replaced != *function) {
            self.release(|cache| cache.reads.functions.contains(&name));
        }
    }

    /// Whether there was a function of this name, which is in lower case.
    pub(super) fn unregister(&self, name: &str) -> bool {
        let mut functions = self.0.python.functions.write();
        let removed = functions.extract_if(|(known, _), _| known == name).count();
        drop(functions);
        self.release(|cache| cache.reads.functions.iter().any(|(known, _)| known == name));
        removed > 0
    }

    pub(super) fn python_environment(&self) -> Arc<Environment> {
        let settings = self.settings();
        let mut chosen = settings.all();
        chosen.retain(|(key, _)| Environment::reads(key));
        let zone = settings.semantics().time_zone.to_string();
        // Workers need this one even if it has its default.
        chosen.push((TIME_ZONE_KEY.into(), zone));
        Arc::new(Environment {
            session: self.0.python.id.clone(),
            settings: chosen.into_iter().collect(),
            artifacts: self.0.python.artifacts.clone(),
        })
    }
}
