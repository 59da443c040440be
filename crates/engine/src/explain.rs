//! The text of `explain`. It shows keyfold's plans, under Spark's headings, and runs nothing.

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::displayable;
use keyfold_resolve::Resolved;
use keyfold_syntax::ExplainMode;
use keyfold_types::Result;

use crate::plan::{Need, Planner, optimize};
use crate::resources::Resources;

pub(crate) async fn explain(
    resolved: Resolved,
    mode: ExplainMode,
    resources: &Resources,
) -> Result<String> {
    let section =
        |title: &str, plan: &LogicalPlan| format!("== {title} ==\n{}\n\n", plan.display_indent());
    let mut text = String::new();
    if mode == ExplainMode::Extended {
        text += &section("Analyzed Logical Plan", &resolved.plan);
    }
    if matches!(mode, ExplainMode::Extended | ExplainMode::Cost) {
        text += &section(
            "Optimized Logical Plan",
            &optimize(resolved.plan.clone(), &resources.state)?,
        );
    }
    let plan = Planner::dry(resources)
        .plan(resolved.plan, Need::Order)
        .await?;
    Ok(format!(
        "{text}== Physical Plan ==\n{}",
        displayable(plan.as_ref()).indent(false)
    ))
}
