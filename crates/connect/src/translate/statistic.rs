//! The relations of `DataFrame.na` and `DataFrame.stat`.

use keyfold_protocol as proto;
use keyfold_syntax::{Expr, Missing, Plan, Real, Relation, Statistic};
use keyfold_types::{Error, Result};

use super::literal::{literals, required_literal};

pub fn fill(input: Plan, message: &proto::NaFill) -> Result<Relation> {
    let operation = Missing::Fill {
        columns: message.cols.clone(),
        values: literals(&message.values)?,
    };
    Ok(Relation::Missing { input, operation })
}

pub fn drop(input: Plan, message: &proto::NaDrop) -> Relation {
    let operation = Missing::Drop {
        columns: message.cols.clone(),
        min_non_nulls: message.min_non_nulls,
    };
    Relation::Missing { input, operation }
}

pub fn replace(input: Plan, message: &proto::NaReplace) -> Result<Relation> {
    let replacements = message.replacements.iter().map(|pair| {
        Ok((
            required_literal(&pair.old_value)?,
            required_literal(&pair.new_value)?,
        ))
    });
    let operation = Missing::Replace {
        columns: message.cols.clone(),
        replacements: replacements.collect::<Result<_>>()?,
    };
    Ok(Relation::Missing { input, operation })
}

pub fn describe(input: Plan, message: &proto::StatDescribe) -> Relation {
    let columns = message.cols.clone();
    let statistic = Statistic::Describe { columns };
    Relation::Statistic { input, statistic }
}

pub fn summary(input: Plan, message: &proto::StatSummary) -> Relation {
    let statistics = message.statistics.clone();
    let statistic = Statistic::Summary { statistics };
    Relation::Statistic { input, statistic }
}

pub fn crosstab(input: Plan, message: &proto::StatCrosstab) -> Relation {
    let (rows, columns) = (message.col1.clone(), message.col2.clone());
    let statistic = Statistic::Crosstab { rows, columns };
    Relation::Statistic { input, statistic }
}

pub fn covariance(input: Plan, message: &proto::StatCov) -> Relation {
    let (left, right) = (message.col1.clone(), message.col2.clone());
    let statistic = Statistic::Covariance { left, right };
    Relation::Statistic { input, statistic }
}

pub fn correlation(input: Plan, message: &proto::StatCorr) -> Result<Relation> {
    if let Some(method) = message
        .method
        .as_deref()
        .filter(|method| *method != "pearson")
    {
        return Err(Error::unsupported(format_args!(
            "the correlation method {method}"
        )));
    }
    let (left, right) = (message.col1.clone(), message.col2.clone());
    let statistic = Statistic::Correlation { left, right };
    Ok(Relation::Statistic { input, statistic })
}

pub fn quantiles(input: Plan, message: &proto::StatApproxQuantile) -> Relation {
    let statistic = Statistic::ApproxQuantile {
        columns: message.cols.clone(),
        probabilities: message.probabilities.iter().copied().map(Real).collect(),
        relative_error: Real(message.relative_error),
    };
    Relation::Statistic { input, statistic }
}

pub fn frequent_items(input: Plan, message: &proto::StatFreqItems) -> Relation {
    let statistic = Statistic::FrequentItems {
        columns: message.cols.clone(),
        support: message.support.map(Real),
    };
    Relation::Statistic { input, statistic }
}

pub fn sample_by(input: Plan, column: Expr, message: &proto::StatSampleBy) -> Result<Relation> {
    let fractions = message.fractions.iter();
    let fractions = fractions.map(|of| Ok((required_literal(&of.stratum)?, Real(of.fraction))));
    let statistic = Statistic::SampleBy {
        column,
        fractions: fractions.collect::<Result<_>>()?,
        seed: message.seed,
    };
    Ok(Relation::Statistic { input, statistic })
}
