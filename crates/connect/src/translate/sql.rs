//! `spark.sql`: the text, its parameters, and the DataFrames that were formatted into it.

use keyfold_protocol as proto;
use keyfold_protocol::relation::RelType;
use keyfold_syntax::{
    Command, Expr, Parameters, Plan, Relation, Statement, Write, parse_statement,
};
use keyfold_types::Result;

use super::Translator;
use super::literal::literal;

impl Translator {
    /// The statement in a relation, if the relation is SQL.
    pub(super) fn sql(&mut self, message: &proto::Relation) -> Result<Option<Statement>> {
        let (root, references) = match &message.rel_type {
            Some(RelType::WithRelations(with)) => {
                (with.root.as_deref(), with.references.as_slice())
            }
            _ => (Some(message), [].as_slice()),
        };
        let Some(RelType::Sql(sql)) = root.and_then(|root| root.rel_type.as_ref()) else {
            return Ok(None);
        };
        let references = self.refer_to(references)?;
        let mut statement = parse_statement(&sql.query, &self.parameters(sql)?)?;
        let tables: Vec<_> = references.iter().filter_map(named_table).collect();
        if let Some(query) = query_in(&mut statement).filter(|_| !tables.is_empty()) {
            let input = query.clone();
            *query = Relation::With { input, tables }.into();
        }
        Ok(Some(statement))
    }

    #[expect(deprecated, reason = "older clients send only literals")]
    fn parameters(&self, sql: &proto::Sql) -> Result<Parameters> {
        let mut parameters = Parameters::default();
        for (name, value) in &sql.args {
            parameters
                .named
                .insert(name.clone(), Expr::Literal(literal(value)?));
        }
        for (name, value) in &sql.named_arguments {
            parameters
                .named
                .insert(name.clone(), self.expression(value)?);
        }
        for value in &sql.pos_args {
            parameters.positional.push(Expr::Literal(literal(value)?));
        }
        parameters
            .positional
            .extend(self.expressions(&sql.pos_arguments)?);
        Ok(parameters)
    }
}

fn named_table(reference: &Plan) -> Option<(String, Plan)> {
    match reference.relation() {
        Relation::Alias { input, name } => Some((name.clone(), input.clone())),
        _ => None,
    }
}

fn query_in(statement: &mut Statement) -> Option<&mut Plan> {
    match statement {
        Statement::Query(query) => Some(query),
        Statement::Command(
            Command::Write(Write { input, .. })
            | Command::CreateView { input, .. }
            | Command::Explain { input, .. }
            | Command::Describe { input }
            | Command::ShowColumns { input },
        ) => Some(input),
        Statement::Command(Command::CacheTable { query, .. }) => query.as_mut(),
        Statement::Command(_) => None,
    }
}
