//! Statements. Those that Spark has and keyfold lacks are refused by their leading keywords.

use keyfold_types::{Error, Result, Schema, TIME_ZONE_KEY};

use super::parser::Parser;
use super::queries::with_names;
use super::tokens::Kind;
use crate::{
    Command, ExplainMode, Options, Plan, Read, Relation, SaveMode, Statement, Write, WriteTarget,
};

/// The first words of Spark's other statements.
const OTHER_STATEMENTS: &[&str] = &[
    "ADD", "ALTER", "ANALYZE", "BEGIN", "CALL", "COMMENT", "COMMIT", "CREATE", "DECLARE", "DELETE",
    "DROP", "EXECUTE", "EXPORT", "GRANT", "IMPORT", "INSERT", "LIST", "LOAD", "MERGE", "MSCK",
    "REPAIR", "REPLACE", "REVOKE", "ROLLBACK", "SHOW", "START", "TRUNCATE", "UPDATE",
];

const REFUSED: &[(&str, &str)] = &[
    ("REFRESH FUNCTION", "REFRESH FUNCTION"),
    ("SET CATALOG", "SET CATALOG"),
    ("SET TIME ZONE INTERVAL", "SET TIME ZONE INTERVAL"),
    ("SHOW TABLE EXTENDED", "SHOW TABLE EXTENDED"),
];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let statement = match self.command()? {
            Some(command) => Statement::Command(command),
            None => Statement::Query(self.query()?),
        };
        while self.eat(";") {}
        Ok(statement)
    }

    /// `(key [=] value, ...)`.
    pub fn options(&mut self) -> Result<Options> {
        let options = self.tuple(|parser| {
            let key = match parser.peek().kind {
                Kind::String => parser.advance(),
                _ => parser.name()?.join("."),
            };
            parser.eat("=");
            let bare =
                parser.peek().kind == Kind::Number || parser.peek().is_any(&["TRUE", "FALSE"]);
            Ok((
                key,
                if bare {
                    parser.advance().to_lowercase()
                } else {
                    parser.string()?
                },
            ))
        })?;
        Ok(options.into_iter().collect())
    }

    fn command(&mut self) -> Result<Option<Command>> {
        self.refuse(REFUSED)?;
        if self.peek().kind != Kind::Word {
            return Ok(None);
        }
        if let Some(definition) = self.definition()? {
            return Ok(Some(Command::Define(definition)));
        }
        let start = self.position;
        let command = match self.advance().to_uppercase().as_str() {
            "CREATE" if self.eat("TABLE") => Some(self.create_table()?),
            "CREATE" => self.create_view()?,
            "DROP" if self.eat("TABLE") => Some(Command::DropTable {
                if_exists: self.eat("IF EXISTS"),
                name: self.table_name()?,
            }),
            "DROP" if self.eat("VIEW") => Some(Command::DropView {
                if_exists: self.eat("IF EXISTS"),
                name: self.table_name()?,
            }),
            "CACHE" => Some(self.cache()?),
            "UNCACHE" if self.eat("TABLE") => Some(Command::UncacheTable {
                if_exists: self.eat("IF EXISTS"),
                name: self.table_name()?,
            }),
            "CLEAR" if self.eat("CACHE") => Some(Command::ClearCache),
            "REFRESH" if self.eat("TABLE") => Some(Command::RefreshTable {
                name: self.table_name()?,
            }),
            "REFRESH" => Some(Command::RefreshPath {
                path: self.string()?,
            }),
            "SET" => Some(self.setting()?),
            "RESET" => Some(Command::Reset {
                key: self.rest_of_text()?.map(unquote),
            }),
            "USE" => {
                if self.peek_at(1).is_identifier() {
                    self.eat_any(&["DATABASE", "NAMESPACE", "SCHEMA"]);
                }
                Some(Command::UseDatabase {
                    name: self.table_name()?,
                })
            }
            "EXPLAIN" => Some(self.explain()?),
            "DESCRIBE" | "DESC" => Some(self.describe()?),
            "SHOW" => self.show()?,
            "INSERT" if self.eat_any(&["OVERWRITE DIRECTORY", "OVERWRITE LOCAL DIRECTORY"]) => {
                Some(self.write_directory()?)
            }
            "INSERT" if self.eat("INTO") => Some(self.insert(SaveMode::Append)?),
            "INSERT" if self.eat("OVERWRITE") => Some(self.insert(SaveMode::Overwrite)?),
            _ => None,
        };
        if command.is_none() {
            self.position = start;
            self.refuse_other_statement()?;
        }
        Ok(command)
    }

    fn refuse_other_statement(&self) -> Result<()> {
        if !self.peek().is_any(OTHER_STATEMENTS) {
            return Ok(());
        }
        let qualifiers = ["EXTERNAL", "GLOBAL", "OR", "REPLACE", "TEMP", "TEMPORARY"];
        let length = 2
            + (1..)
                .take_while(|ahead| self.peek_at(*ahead).is_any(&qualifiers))
                .count();
        let words: Vec<_> = (0..length)
            .map(|ahead| self.peek_at(ahead).value.to_uppercase())
            .collect();
        let error =
            Error::unsupported(format_args!("the statement {}", words.join(" ").trim_end()));
        Err(match words[0].as_str() {
            "CREATE" | "REPLACE" => error.with_hint(
                "Name a query with CREATE TEMPORARY VIEW, and store its rows with CREATE TABLE ... \
                 AS or DataFrame.write.",
            ),
            "ALTER" | "DELETE" | "MERGE" | "TRUNCATE" | "UPDATE" => error.with_hint(
                "A table is not changed in place. Write the rows that you want as a new table.",
            ),
            "ANALYZE" => error.with_hint("Leave it out. keyfold keeps no statistics of tables."),
            _ => error,
        })
    }

    fn create_view(&mut self) -> Result<Option<Command>> {
        let replace = self.eat("OR REPLACE");
        let global = self.eat("GLOBAL");
        if !self.eat_any(&["TEMPORARY VIEW", "TEMP VIEW"]) {
            return Ok(None);
        }
        if self.at("IF NOT EXISTS") {
            return Err(self.error(
                "INVALID_SQL_SYNTAX",
                "A temporary view cannot have IF NOT EXISTS.",
                "Use CREATE OR REPLACE.",
            ));
        }
        let [name] = <[_; 1]>::try_from(self.table_name()?).map_err(|_| {
            self.error(
                "INVALID_TEMP_OBJ_QUALIFIER",
                "A temporary view belongs to no database.",
                "Give it a name without dots.",
            )
        })?;
        let after_columns = if self.at("(") { self.skip_group(0) } else { 0 };
        let input = if self.peek_at(after_columns).is("USING") {
            self.files()?
        } else {
            let comment = ("COMMENT", "comments on views");
            let column = |parser: &mut Self| {
                let name = parser.new_name()?;
                parser.refuse(&[comment]).map(|()| name)
            };
            let columns = self.at("(").then(|| self.tuple(column)).transpose()?;
            self.refuse(&[comment, ("TBLPROPERTIES", "TBLPROPERTIES")])?;
            self.expect("AS")?;
            with_names(self.query()?, columns)
        };
        Ok(Some(Command::CreateView {
            name,
            input,
            global,
            replace,
        }))
    }

    /// `[(columns)] USING format [OPTIONS (...)]`.
    fn files(&mut self) -> Result<Plan> {
        let schema = self
            .at("(")
            .then(|| self.tuple(Self::field))
            .transpose()?
            .map(Schema::new);
        let (format, mut options) = self.format_and_options()?;
        let paths = options.extract_if(.., |key, _| key.eq_ignore_ascii_case("path"));
        let paths = paths.map(|(_, path)| path).collect();
        Ok(Relation::Read(Read {
            format,
            paths,
            schema,
            options,
        })
        .into())
    }

    fn format_and_options(&mut self) -> Result<(Option<String>, Options)> {
        self.refuse(&[
            ("ROW FORMAT", "Hive formats"),
            ("STORED AS", "Hive formats"),
        ])?;
        self.expect("USING")?;
        let format = self.name()?.join(".");
        Ok((
            Some(format),
            self.after("OPTIONS", Self::options)?.unwrap_or_default(),
        ))
    }

    fn write_directory(&mut self) -> Result<Command> {
        let path = (!self.at("USING")).then(|| self.string()).transpose()?;
        let (format, options) = self.format_and_options()?;
        let write = Write {
            input: self.query()?,
            format,
            target: WriteTarget::Path(path),
            mode: SaveMode::Overwrite,
            partition_by: Vec::new(),
            options,
        };
        write.with_one_path().map(Command::Write)
    }

    fn cache(&mut self) -> Result<Command> {
        let lazy = self.eat("LAZY");
        self.expect("TABLE")?;
        let name = self.table_name()?;
        self.refuse(&[("OPTIONS", "CACHE TABLE with OPTIONS")])?;
        let query = (self.eat("AS") || self.query_at(0))
            .then(|| self.query())
            .transpose()?;
        Ok(Command::CacheTable { name, query, lazy })
    }

    fn setting(&mut self) -> Result<Command> {
        if self.eat("TIME ZONE LOCAL") {
            return Ok(Command::Reset {
                key: Some(TIME_ZONE_KEY.to_owned()),
            });
        }
        if self.eat("TIME ZONE") {
            return Ok(Command::Set {
                key: Some(TIME_ZONE_KEY.to_owned()),
                value: Some(self.string()?),
            });
        }
        let text = self.rest_of_text()?.filter(|text| *text != "-v");
        Ok(match text.and_then(|text| text.split_once('=')) {
            Some((key, value)) => Command::Set {
                key: Some(unquote(key)),
                value: Some(unquote(value)),
            },
            None => Command::Set {
                key: text.map(unquote),
                value: None,
            },
        })
    }

    /// All that is left of the statement, as it was written: a setting's value is not SQL.
    fn rest_of_text(&mut self) -> Result<Option<&str>> {
        const TRAILING: [char; 5] = [';', ' ', '\n', '\r', '\t'];
        let (text, start) = (self.text, self.peek().start);
        while !(self.at_end() || self.is_script && self.at(";")) {
            let (token, next) = (self.peek(), self.peek_at(1));
            // What reads as a comment or as an open quote would swallow the statements after it.
            let unread = match token.kind {
                Kind::Invalid => token.start,
                _ => token.end,
            };
            let rest = text.get(unread..next.start).unwrap_or_default();
            let is_last = next.kind == Kind::End && !rest.trim_end_matches(TRAILING).contains(';');
            if self.is_script && rest.contains(';') && !is_last {
                let (message, hint) = ("It is unclear where SET ends.", "Put the value in quotes.");
                return Err(self.error("INVALID_SET_SYNTAX", message, hint));
            }
            self.position += 1;
        }
        let rest = text[start..self.peek().start].trim_end_matches(TRAILING);
        Ok((!rest.is_empty()).then_some(rest))
    }

    fn explain(&mut self) -> Result<Command> {
        let mode = self.choose(&[
            ("ANALYZE", ExplainMode::Analyze),
            ("CODEGEN", ExplainMode::Codegen),
            ("COST", ExplainMode::Cost),
            ("EXTENDED", ExplainMode::Extended),
            ("FORMATTED", ExplainMode::Formatted),
        ]);
        if self.peek().is_any(OTHER_STATEMENTS) {
            return Err(Error::unsupported("EXPLAIN of a command"));
        }
        Ok(Command::Explain {
            input: self.query()?,
            mode: mode.unwrap_or_default(),
        })
    }

    fn describe(&mut self) -> Result<Command> {
        if self.eat("QUERY")
            || (self.query_at(0) && !self.at("TABLE") && self.peek_at(1).kind != Kind::End)
        {
            return Ok(Command::Describe {
                input: self.query()?,
            });
        }
        let others = [
            "CATALOG",
            "DATABASE",
            "FUNCTION",
            "NAMESPACE",
            "PROCEDURE",
            "SCHEMA",
        ];
        if self.peek().is_any(&others) && self.peek_at(1).kind != Kind::End {
            return Err(Error::unsupported(format_args!(
                "DESCRIBE {}",
                self.advance().to_uppercase()
            )));
        }
        // A temporary view has no details for EXTENDED to add.
        for modifiers in [&["TABLE"][..], &["EXTENDED", "FORMATTED"]] {
            if self.peek_at(1).is_identifier() {
                self.eat_any(modifiers);
            }
        }
        let input = match self.peek().kind {
            Kind::String => self.aliased_relation()?,
            _ => self.table()?,
        };
        if self.peek().is_identifier() {
            return Err(Error::unsupported(
                "DESCRIBE of a column, of a partition or as JSON",
            ));
        }
        Ok(Command::Describe { input })
    }

    fn show(&mut self) -> Result<Option<Command>> {
        Ok(Some(
            if let Some(views) = self.choose(&[("TABLES", false), ("VIEWS", true)]) {
                let database = self
                    .eat_any(&["FROM", "IN"])
                    .then(|| self.table_name())
                    .transpose()?;
                Command::ShowTables {
                    database,
                    pattern: self.pattern()?,
                    views,
                }
            } else if self.eat_any(&["DATABASES", "NAMESPACES", "SCHEMAS"]) {
                Command::ShowDatabases {
                    pattern: self.pattern()?,
                }
            } else if self.eat_any(&["FUNCTIONS", "ALL FUNCTIONS", "SYSTEM FUNCTIONS"]) {
                Command::ShowFunctions {
                    pattern: self.pattern()?,
                }
            } else if self.eat_any(&["COLUMNS FROM", "COLUMNS IN"]) {
                Command::ShowColumns {
                    input: self.table()?,
                }
            } else {
                return Ok(None);
            },
        ))
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || self.peek().kind == Kind::String)
            .then(|| self.string())
            .transpose()
    }
}

/// A setting's key or value, which may be in backticks.
fn unquote(text: &str) -> String {
    let text = text.trim();
    let quoted = text
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));
    quoted.unwrap_or(text).to_owned()
}
