//! What is weak about a chain even while all its models answer.

use std::sync::Arc;

use config::{Model, Route};

use super::finding::Finding;

/// `failing` names the models that did not answer, each of which has a finding of its own.
pub fn examine(route: &Route, failing: &[String]) -> Vec<Finding> {
    let Some((first, fallbacks)) = route.models.split_first() else {
        return vec![Finding::problem(format!("{} has no usable model", route.name), "see to its skipped models")];
    };
    let mut findings = Vec::from_iter(single_point_of_failure(route, first, fallbacks));
    findings.extend(fallbacks.iter().flat_map(|fallback| shortcomings(&route.name, first, fallback)));
    if findings.is_empty() && !route.models.iter().any(|model| failing.iter().any(|name| **name == *model.name)) {
        findings.push(Finding::ok(format!("{} can lose any one model or provider", route.name)));
    }
    findings
}

fn single_point_of_failure(route: &Route, first: &Model, fallbacks: &[Arc<Model>]) -> Option<Finding> {
    let weakness = if fallbacks.is_empty() {
        format!("has no fallback: when {} fails, so does the request", first.name)
    } else if fallbacks.iter().all(|model| model.provider.id == first.provider.id) {
        format!(
            "depends on one provider, {}: an outage or a billing problem there stops every model",
            first.provider.id
        )
    } else if fallbacks.iter().all(|model| model.endpoint.origin == first.endpoint.origin) {
        format!("depends on one server, {}", first.endpoint.origin.to_string().trim_end_matches('/'))
    } else {
        return None;
    };
    Some(Finding::warning(format!("{} {weakness}", route.name), "add a model from another provider to its `fallbacks`"))
}

fn shortcomings(agent: &str, first: &Model, fallback: &Model) -> Vec<Finding> {
    let (ours, theirs) = (first.target.facts(), fallback.target.facts());
    let mut gaps = Vec::new();
    if let (Some(large), Some(small)) = (ours.context_window, theirs.context_window)
        && small < large
    {
        let lack = format!("has a window of {small} tokens against {}'s {large}", first.name);
        gaps.push((lack, "longer conversations", "with a window as large"));
    }
    if first.target.takes_tools() && !fallback.target.takes_tools() {
        gaps.push(("takes no tools".to_owned(), "an agent's turns", "that takes tools"));
    }
    if ours.images != Some(false) && theirs.images == Some(false) {
        gaps.push(("takes no images".to_owned(), "requests with images", "that takes images"));
    }
    let finding = |(lack, requests, wanted)| {
        let message = format!("{agent}: the fallback {} {lack}, so it cannot step in for {requests}", fallback.name);
        Finding::warning(message, format!("replace it with a model {wanted}, unless another fallback covers that"))
    };
    gaps.into_iter().map(finding).collect()
}
