//! Saved tables: names for folders of files, shared by all sessions.
//!
//! As in a Spark without a metastore, the names last as long as the server, and the files stay. A
//! table's files are deleted only if this server made their folder in the warehouse.

use std::sync::Arc;

use keyfold_syntax::{Expr, Options, Plan, Read, Relation, Write, WriteTarget};
use keyfold_types::{Error, Result, SaveMode, Schema, quote, quote_parts, same_name};

use super::Session;
use super::listings::check_database;
use crate::query::begin_commit;

const WAREHOUSE: &str = "spark.sql.warehouse.dir";

pub(super) struct Table {
    format: Option<String>,
    path: String,
    options: Options,
    /// With the partition columns last.
    schema: Schema,
    partition_by: Vec<String>,
    pub(super) is_managed: bool,
}

impl Table {
    fn plan(&self) -> Plan {
        Plan::new(Relation::Read(Read {
            format: self.format.clone(),
            paths: vec![self.path.clone()],
            schema: Some(self.schema.clone()),
            options: self.options.clone(),
        }))
    }

    fn write(&self, input: Plan, mode: SaveMode) -> Write {
        Write {
            input,
            format: self.format.clone(),
            target: WriteTarget::Path(Some(self.path.clone())),
            mode,
            partition_by: self.partition_by.clone(),
            options: self.options.clone(),
        }
    }
}

impl Session {
    /// `saveAsTable`, or `insertInto` if `by_position`.
    pub(super) async fn save_table(
        &self,
        name: &[String],
        write: &Write,
        by_position: bool,
    ) -> Result<()> {
        let existing = self.find_table(name).and_then(|view| view.table.clone());
        match (existing, write.mode) {
            (Some(table), _) if by_position => self.insert(&table, write, true).await,
            (None, _) if by_position => {
                self.view(name)?;
                Err(Error::unsupported("inserting into a view"))
            }
            (Some(_), SaveMode::Ignore) => Ok(()),
            (Some(_), SaveMode::ErrorIfExists) => {
                let message = format!("The table {} already exists.", quote_parts(name));
                Err(Error::analysis("TABLE_OR_VIEW_ALREADY_EXISTS", message)
                    .with_hint("Write with the mode overwrite or append, or drop it first."))
            }
            (Some(table), SaveMode::Append) => self.insert(&table, write, false).await,
            (replaced, _) => self.create_table(name, write, replaced).await,
        }
    }

    async fn create_table(
        &self,
        name: &[String],
        write: &Write,
        replaced: Option<Arc<Table>>,
    ) -> Result<()> {
        let name = table_name(name)?;
        let mut options = write.options.clone();
        let given = options
            .extract_if(.., |key, _| key.eq_ignore_ascii_case("path"))
            .last();
        let (given, schema) = (
            given.map(|(_, path)| path),
            self.schema(&write.input).await?,
        );
        let place = |name: &str| {
            write
                .partition_by
                .iter()
                .position(|key| self.same(key, name))
        };
        let mut fields = schema.as_nullable().to_vec();
        fields.sort_by_key(|field| place(&field.name));
        let own_folder = replaced.as_ref().filter(|old| old.is_managed);
        let table = Table {
            format: write.format.clone(),
            is_managed: given.is_none(),
            path: match (given, own_folder) {
                (Some(path), _) => path,
                (None, Some(old)) => old.path.clone(),
                (None, None) => self.warehouse_folder(&name)?,
            },
            options,
            schema: Schema::new(fields),
            partition_by: write.partition_by.clone(),
        };
        let mode = match write.mode {
            _ if table.is_managed && own_folder.is_none() => SaveMode::ErrorIfExists,
            SaveMode::Ignore => SaveMode::ErrorIfExists,
            mode => mode,
        };
        // The new table replaces all of the old one, whatever the setting says of partitions.
        let mut files = table.write(write.input.clone(), mode);
        files
            .options
            .retain(|key, _| !key.eq_ignore_ascii_case("partitionOverwriteMode"));
        files
            .options
            .insert("partitionOverwriteMode".into(), "static".into());
        let written = self.write_files(&files, Some(table.path.clone())).await;
        written.map_err(|error| match error.condition() {
            "PATH_ALREADY_EXISTS" => {
                let message = format!(
                    "The folder {} of the new table {} already exists.",
                    table.path,
                    quote(&name)
                );
                Error::analysis("LOCATION_ALREADY_EXISTS", message).with_hint(
                    "It may hold a table of an earlier run. Remove it, or name it in the option \
                     path and write with the mode overwrite.",
                )
            }
            _ => error,
        })?;
        self.register_table(&name, table.plan(), table);
        Ok(())
    }

    async fn insert(&self, table: &Table, write: &Write, by_position: bool) -> Result<()> {
        let given = self.schema(&write.input).await?;
        let mismatch = |condition, what: &str| {
            let columns = table
                .schema
                .names()
                .map(quote)
                .collect::<Vec<_>>()
                .join(", ");
            Err(Error::analysis(
                condition,
                format!("The rows have other {what} than the table."),
            )
            .with_hint(format!(
                "It has the columns {columns}. Leave out format and partitionBy to use its own."
            )))
        };
        if given.len() != table.schema.len() {
            return mismatch("INSERT_COLUMN_ARITY_MISMATCH", "columns");
        }
        let keys = write.partition_by.iter().zip(&table.partition_by);
        let same_keys = keys.filter(|(a, b)| self.same(a, b)).count()
            == write.partition_by.len().max(table.partition_by.len());
        let format = |format: &Option<String>| self.format(format.as_ref()).to_lowercase();
        if !(write.partition_by.is_empty() || same_keys)
            || (write.format.is_some() && format(&write.format) != format(&table.format))
        {
            return mismatch("_LEGACY_ERROR_TEMP_1163", "partitions or another format");
        }
        let (input, names) = (write.input.clone(), table.schema.names());
        let named = match by_position {
            true => Relation::ToDf {
                input,
                names: names.map(String::from).collect(),
            },
            false => Relation::Project {
                input,
                expressions: names.map(Expr::column).collect(),
            },
        };
        let input = Relation::ToSchema {
            input: named.into(),
            schema: table.schema.clone(),
        };
        let mode = match write.mode {
            SaveMode::Overwrite => SaveMode::Overwrite,
            _ => SaveMode::Append,
        };
        let mut files = table.write(input.into(), mode);
        let chosen = write
            .options
            .iter()
            .filter(|(key, _)| key.eq_ignore_ascii_case("partitionOverwriteMode"));
        files
            .options
            .extend(chosen.map(|(key, value)| (key.clone(), value.clone())));
        self.write_files(&files, Some(table.path.clone())).await
    }

    pub(super) async fn drop_table(&self, name: &str, table: &Table) -> Result<()> {
        begin_commit(self.1.as_deref())?;
        if table.is_managed
            && let Err(cause) = std::fs::remove_dir_all(&table.path)
            && cause.kind() != std::io::ErrorKind::NotFound
        {
            let message = format!("The folder {} cannot be removed: {cause}.", table.path);
            return Err(Error::execution("UNABLE_TO_DELETE_TABLE_FOLDER", message)
                .with_hint("Check its permissions, and drop the table again."));
        }
        self.forget_table(name);
        self.refresh(|_, reads| reads.touches(&table.path)).await;
        Ok(())
    }

    fn warehouse_folder(&self, name: &str) -> Result<String> {
        let warehouse = self
            .settings()
            .get_option(WAREHOUSE)
            .unwrap_or_else(|| "spark-warehouse".into());
        let folder = warehouse.strip_prefix("file:").unwrap_or(&warehouse);
        if folder.contains("://") {
            return Err(
                Error::unsupported("a warehouse that is not on a local disk")
                    .with_hint("Give the table's folder in the option path."),
            );
        }
        let folder = std::path::absolute(std::path::Path::new(folder).join(name))
            .map_err(Error::internal)?;
        Ok(folder.to_string_lossy().into_owned())
    }

    fn same(&self, a: &str, b: &str) -> bool {
        same_name(a, b, self.settings().semantics().case_sensitive)
    }
}

/// It names a folder, so it has no character that could lead out of the warehouse.
fn table_name(name: &[String]) -> Result<String> {
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match name {
        [database @ .., name] if is_plain(name) => {
            if !database.is_empty() {
                check_database(database)?;
            }
            Ok(name.to_lowercase())
        }
        _ => Err(Error::analysis(
            "INVALID_SCHEMA_OR_RELATION_NAME",
            format!("{} cannot be the name of a table.", quote_parts(name)),
        )
        .with_hint("Use only letters, digits and underscores.")),
    }
}
