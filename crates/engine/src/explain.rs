//! The text of `explain`: keyfold's plans, under Spark's headings. Only `ANALYZE` runs anything.

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use keyfold_insight::{Recording, text};
use keyfold_syntax::ExplainMode;
use keyfold_types::Result;

use crate::cluster::Driver;
use crate::plan::{Need, Planner, optimize};
use crate::profile::{add_steps, readable};
use crate::query::Query;

pub(crate) async fn explain(query: Query, plan: LogicalPlan, mode: ExplainMode) -> Result<String> {
    if mode == ExplainMode::Analyze {
        return analyze(query, plan).await;
    }
    let section = |title: &str, plan: &LogicalPlan| {
        let lines = readable(&outline(plan));
        format!("== {title} ==\n{lines}\n\n")
    };
    let mut text = String::new();
    if mode == ExplainMode::Extended {
        text += &section("Analyzed Logical Plan", &plan);
    }
    if matches!(mode, ExplainMode::Extended | ExplainMode::Cost) {
        let optimized = optimize(plan.clone(), &query.resources.state)?;
        text += &section("Optimized Logical Plan", &optimized);
    }
    let plan = match query.driver() {
        Some(driver) if Driver::has_work(&plan) => driver.outline(plan).await?,
        _ => {
            Planner::dry(&query.resources)
                .plan(plan, Need::Order)
                .await?
        }
    };
    let recording = Recording::detached();
    add_steps(&recording, &plan);
    let steps = text::plan(&recording.profile());
    Ok(format!("{text}== Physical Plan ==\n{steps}"))
}

/// A line for each node. The indent stops growing, or a long chain's text would be mostly spaces.
fn outline(plan: &LogicalPlan) -> String {
    const DEEPEST: usize = 40;
    let (mut lines, mut pending) = (Vec::new(), vec![(plan, 0)]);
    while let Some((node, depth)) = pending.pop() {
        lines.push(format!("{}{}", "  ".repeat(depth), node.display()));
        let inputs = node.inputs().into_iter().rev();
        pending.extend(inputs.map(|input| (input, DEEPEST.min(depth + 1))));
    }
    lines.join("\n")
}

/// Runs the query for its figures, and drops its rows.
async fn analyze(mut query: Query, plan: LogicalPlan) -> Result<String> {
    let recording = query
        .recording
        .get_or_insert_with(Recording::detached)
        .clone();
    let mut batches = query.stream_to(plan, "Discard").await?;
    while batches.try_next().await?.is_some() {}
    let steps = text::analysis(&recording.profile());
    Ok(format!("== Physical Plan, as it ran ==\n{steps}"))
}
