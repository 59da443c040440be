//! Statements that fill a saved table: `CREATE TABLE … AS` and `INSERT`.

use keyfold_types::{Error, Result};

use super::parser::Parser;
use crate::command::{has_path, two_paths};
use crate::{Command, Options, SaveMode, Write, WriteTarget};

impl Parser<'_> {
    /// What follows `CREATE TABLE`.
    pub fn create_table(&mut self) -> Result<Command> {
        let mode = match self.eat("IF NOT EXISTS") {
            true => SaveMode::Ignore,
            false => SaveMode::ErrorIfExists,
        };
        let name = self.table_name()?;
        let format = self.after("USING", Self::name)?.map(|name| name.join("."));
        let (mut options, mut partition_by) = (Options::new(), Vec::new());
        loop {
            if let Some(more) = self.after("OPTIONS", Self::options)? {
                if has_path(&options) && has_path(&more) {
                    return Err(two_paths());
                }
                options.extend(more);
            } else if let Some(path) = self.after("LOCATION", Self::string)? {
                if has_path(&options) {
                    return Err(two_paths());
                }
                options.insert("path".into(), path);
            } else if self.eat("PARTITIONED BY") {
                partition_by = self.tuple(Self::identifier)?;
            } else if self.eat("AS") || self.query_at(0) {
                break;
            } else {
                return Err(Error::unsupported("this form of CREATE TABLE").with_hint(
                    "Give USING, OPTIONS, PARTITIONED BY or LOCATION, and then AS and a query.",
                ));
            }
        }
        Ok(Command::Write(Write {
            input: self.query()?,
            format,
            target: WriteTarget::Table {
                name,
                insert: false,
            },
            mode,
            partition_by,
            options,
        }))
    }

    /// What follows `INSERT INTO` or `INSERT OVERWRITE`.
    pub fn insert(&mut self, mode: SaveMode) -> Result<Command> {
        self.eat("TABLE");
        let name = self.table_name()?;
        if !self.query_at(0) {
            return Err(
                Error::unsupported("INSERT INTO with columns, PARTITION or other clauses")
                    .with_hint(
                        "Follow the table's name with a query that has all its columns in order.",
                    ),
            );
        }
        Ok(Command::Write(Write {
            input: self.query()?,
            format: None,
            target: WriteTarget::Table { name, insert: true },
            mode,
            partition_by: Vec::new(),
            options: Options::new(),
        }))
    }
}
