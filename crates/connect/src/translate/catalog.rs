//! The calls of `spark.catalog`, which the client sends as relations.

use keyfold_protocol as proto;
use keyfold_protocol::catalog::CatType;
use keyfold_syntax::{Catalog, Command, Name, parse_name};
use keyfold_types::{Error, Result};

use super::required;

pub fn catalog(message: &proto::Catalog) -> Result<Command> {
    let refuse = |call: &str| Err(Error::unsupported(format_args!("catalog.{call}")));
    let call = |call| Ok(Command::Catalog(call));
    let database = |name: &Option<String>| name.as_deref().map(parse_name).transpose();
    match required(message.cat_type.as_ref(), "catalog call")? {
        CatType::CurrentCatalog(_) => call(Catalog::CurrentCatalog),
        CatType::SetCurrentCatalog(set) => call(Catalog::SetCurrentCatalog {
            name: set.catalog_name.clone(),
        }),
        CatType::ListCatalogs(list) => call(Catalog::ListCatalogs {
            pattern: list.pattern.clone(),
        }),
        CatType::CurrentDatabase(_) => call(Catalog::CurrentDatabase),
        CatType::SetCurrentDatabase(set) => Ok(Command::UseDatabase {
            name: parse_name(&set.db_name)?,
        }),
        CatType::ListDatabases(list) => call(Catalog::ListDatabases {
            pattern: list.pattern.clone(),
        }),
        CatType::GetDatabase(get) => call(Catalog::GetDatabase {
            name: parse_name(&get.db_name)?,
        }),
        CatType::DatabaseExists(ask) => call(Catalog::DatabaseExists {
            name: parse_name(&ask.db_name)?,
        }),
        CatType::ListTables(list) => call(Catalog::ListTables {
            database: database(&list.db_name)?,
            pattern: list.pattern.clone(),
            views: false,
        }),
        CatType::ListViews(list) => call(Catalog::ListTables {
            database: database(&list.db_name)?,
            pattern: list.pattern.clone(),
            views: true,
        }),
        CatType::GetTable(get) => call(Catalog::GetTable {
            name: qualified(&get.db_name, &get.table_name)?,
        }),
        CatType::TableExists(ask) => call(Catalog::TableExists {
            name: qualified(&ask.db_name, &ask.table_name)?,
        }),
        CatType::ListColumns(list) => call(Catalog::ListColumns {
            table: qualified(&list.db_name, &list.table_name)?,
        }),
        // Every function is built in, and so is listed in every database.
        CatType::ListFunctions(list) => call(Catalog::ListFunctions {
            pattern: list.pattern.clone(),
        }),
        CatType::GetFunction(get) => call(Catalog::GetFunction {
            name: qualified(&get.db_name, &get.function_name)?,
        }),
        CatType::FunctionExists(ask) => call(Catalog::FunctionExists {
            name: qualified(&ask.db_name, &ask.function_name)?,
        }),
        CatType::DropTempView(drop) => call(Catalog::DropTempView {
            name: drop.view_name.clone(),
            global: false,
        }),
        CatType::DropGlobalTempView(drop) => call(Catalog::DropTempView {
            name: drop.view_name.clone(),
            global: true,
        }),
        CatType::DropView(drop) => Ok(Command::DropView {
            name: parse_name(&drop.view_name)?,
            if_exists: drop.if_exists,
        }),
        // There is no trash for `purge` to skip.
        CatType::DropTable(drop) => Ok(Command::DropTable {
            name: parse_name(&drop.table_name)?,
            if_exists: drop.if_exists,
        }),
        CatType::IsCached(ask) => call(Catalog::IsCached {
            name: parse_name(&ask.table_name)?,
        }),
        // The storage level only tunes Spark.
        CatType::CacheTable(cache) => Ok(Command::CacheTable {
            name: parse_name(&cache.table_name)?,
            query: None,
            lazy: true,
        }),
        CatType::UncacheTable(uncache) => Ok(Command::UncacheTable {
            name: parse_name(&uncache.table_name)?,
            if_exists: false,
        }),
        CatType::ClearCache(_) => Ok(Command::ClearCache),
        CatType::RefreshTable(refresh) => Ok(Command::RefreshTable {
            name: parse_name(&refresh.table_name)?,
        }),
        CatType::RefreshByPath(refresh) => Ok(Command::RefreshPath {
            path: refresh.path.clone(),
        }),
        CatType::CreateExternalTable(_) => refuse("createExternalTable"),
        CatType::CreateTable(_) => refuse("createTable"),
        CatType::TruncateTable(_) => refuse("truncateTable"),
        CatType::AnalyzeTable(_) => refuse("analyzeTable"),
        CatType::GetTableProperties(_) => refuse("getTableProperties"),
        CatType::GetCreateTableString(_) => refuse("getCreateTableString"),
        CatType::ListPartitions(_) => refuse("listPartitions"),
        CatType::RecoverPartitions(_) => refuse("recoverPartitions"),
        CatType::CreateDatabase(_) => refuse("createDatabase"),
        CatType::DropDatabase(_) => refuse("dropDatabase"),
    }
}

/// Beside a database, a name is taken as it is, dots and all.
fn qualified(database: &Option<String>, name: &str) -> Result<Name> {
    match database {
        Some(database) => Ok(vec![database.clone(), name.into()]),
        None => parse_name(name),
    }
}
