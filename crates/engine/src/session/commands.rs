//! Does what a command says, at once.

use keyfold_resolve::Resolved;
use keyfold_syntax::{Catalog, Command, Write, WriteTarget};
use keyfold_types::{Error, Result, quote_parts};

use super::listings::{self, Listing, Value};
use super::{Output, Session, StorageLevel};

impl Session {
    /// The command is done when this returns. Most answer with no columns.
    pub async fn run(&self, command: &Command) -> Result<Output> {
        let mut answer = Listing::default();
        match command {
            Command::Set { key, value } => answer = self.set(key.as_deref(), value.as_deref())?,
            Command::Explain { input, mode } => {
                answer = Listing::one("plan", self.explain(input, *mode).await?.into())
            }
            Command::Describe { input } => answer = listings::describe(&self.schema(input).await?),
            Command::ShowColumns { input } => {
                answer = listings::show_columns(&self.schema(input).await?)
            }
            Command::ShowTables {
                database,
                pattern,
                views,
            } => {
                let found = self.list_views(database.as_deref(), pattern.as_deref())?;
                answer = listings::show_tables(&found, *views);
            }
            Command::ShowDatabases { pattern } => {
                answer = listings::show_databases(pattern.as_deref())
            }
            Command::ShowFunctions { pattern } => {
                answer = listings::show_functions(pattern.as_deref(), &self.function_names())
            }
            Command::Catalog(call) => answer = self.catalog(call).await?,
            Command::Write(write) => match &write.target {
                WriteTarget::Path(path) => self.write_files(write, path.clone()).await?,
                WriteTarget::Table { name, insert } => {
                    self.save_table(name, write, *insert).await?
                }
            },
            Command::RegisterFunction(function) => self.register(function),
            Command::Define(definition) => self.define(definition).await?,
            Command::CreateView {
                name,
                input,
                global,
                replace,
            } => self.create_view(name, input, *global, *replace).await?,
            Command::DropView { name, if_exists }
            | Command::DropTable { name, if_exists }
            | Command::UncacheTable { name, if_exists }
                if *if_exists && self.find_view(name).is_none() => {}
            Command::DropView { name, .. } | Command::DropTable { name, .. } => {
                let view = self.view(name)?;
                match (&view.table, command) {
                    (None, _) => _ = self.drop_view(&view.name, view.global),
                    (Some(table), Command::DropTable { .. }) => {
                        self.drop_table(&view.name, table).await?
                    }
                    _ => {
                        let message = format!("{} is a table, not a view.", quote_parts(name));
                        return Err(Error::analysis("WRONG_COMMAND_FOR_OBJECT_TYPE", message)
                            .with_hint("Use DROP TABLE."));
                    }
                }
            }
            Command::CacheTable { name, query, lazy } => {
                if let Some(query) = query {
                    self.create_view(&name.join("."), query, false, false)
                        .await?;
                }
                let view = self.view(name)?;
                self.persist(&view.plan, StorageLevel::MEMORY_AND_DISK)
                    .await?;
                if !lazy {
                    self.fill_cache(&view.plan).await?;
                }
            }
            Command::UncacheTable { name, .. } => self.unpersist(&self.view(name)?.plan).await?,
            Command::ClearCache => drop(self.release(|_| true)),
            Command::RefreshTable { name } => {
                let view = self.view(name)?;
                self.refresh(|plan, reads| *plan == view.plan || reads.views.contains(&view.id))
                    .await;
            }
            Command::RefreshPath { path } => self.refresh(|_, reads| reads.touches(path)).await,
            Command::Reset { key: Some(key) } => self.settings().unset(key)?,
            Command::Reset { key: None } => self.settings().reset(),
            Command::UseDatabase { name } => listings::check_database(name)?,
        }
        answer.output()
    }

    pub(super) async fn write_files(&self, write: &Write, path: Option<String>) -> Result<()> {
        let Resolved { plan, schema, .. } = self.resolve(&write.input).await?;
        self.query()?
            .write(plan, self.write_request(write, path.clone(), schema))
            .await?;
        let option = write
            .options
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case("path"));
        if let Some(path) = path.as_ref().or(option.map(|(_, path)| path)) {
            self.refresh(|_, reads| reads.touches(path)).await;
        }
        Ok(())
    }

    fn set(&self, key: Option<&str>, value: Option<&str>) -> Result<Listing> {
        let settings = self.settings();
        if let (Some(key), Some(value)) = (key, value) {
            if self.0.definitions.variable(key).is_some() {
                let message = format!("{key} is a variable, and SET changes only settings.");
                return Err(
                    Error::analysis("UNSUPPORTED_FEATURE.SET_VARIABLE_USING_SET", message)
                        .with_hint("Write SET VAR."),
                );
            }
            settings.set(key, value)?;
        }
        let one = |key: &str| {
            vec![(
                key.into(),
                settings
                    .get_option(key)
                    .unwrap_or_else(|| "<undefined>".into()),
            )]
        };
        let pairs = key.map_or_else(|| settings.all(), one);
        Ok(Listing::new(
            ["key", "value"].map(listings::text),
            pairs
                .into_iter()
                .map(crate::settings::redacted)
                .map(|(key, value)| [key.into(), value.into()]),
        ))
    }

    async fn catalog(&self, call: &Catalog) -> Result<Listing> {
        let answer = |value: Value| Listing::one("value", value);
        Ok(match call {
            Catalog::CurrentCatalog => answer(listings::CATALOG.into()),
            Catalog::SetCurrentCatalog { name } => {
                listings::check_catalog(name).map(|()| Listing::default())?
            }
            Catalog::ListCatalogs { pattern } => listings::catalogs(pattern.as_deref()),
            Catalog::CurrentDatabase => answer(listings::DATABASE.into()),
            Catalog::ListDatabases { pattern } => listings::databases(pattern.as_deref()),
            Catalog::GetDatabase { name } => {
                listings::check_database(name).map(|()| listings::databases(None))?
            }
            Catalog::DatabaseExists { name } => {
                answer(listings::check_database(name).is_ok().into())
            }
            Catalog::ListTables {
                database,
                pattern,
                views,
            } => {
                let mut found = self.list_views(database.as_deref(), pattern.as_deref())?;
                found.retain(|view| !views || view.table.is_none());
                listings::tables(&found)
            }
            Catalog::GetTable { name } => listings::tables(&[self.view(name)?]),
            Catalog::TableExists { name } => answer(self.find_view(name).is_some().into()),
            Catalog::ListColumns { table } => {
                let view = self.view(table)?;
                match &view.fixed {
                    Some((resolved, _)) => listings::columns(&resolved.schema),
                    None => listings::columns(&self.schema(&view.plan).await?),
                }
            }
            Catalog::ListFunctions { pattern } => {
                listings::functions(pattern.as_deref(), &self.function_names())
            }
            Catalog::GetFunction { name } => listings::function(name, &self.function_names())?,
            Catalog::FunctionExists { name } => answer(
                listings::function(name, &self.function_names())
                    .is_ok()
                    .into(),
            ),
            Catalog::DropTempView { name, global } => answer(self.drop_view(name, *global).into()),
            Catalog::IsCached { name } => answer(self.is_cached(&self.view(name)?.plan).into()),
        })
    }
}
