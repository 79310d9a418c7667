use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Estimated spending in the current UTC day.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub primary_usd: f64,
    pub fallback_usd: f64,
    /// Attempts on models with no known price, which the sums leave out.
    pub unpriced_attempts: u64,
}

/// One entry of `clients` in the current UTC day.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientUsage {
    pub id: String,
    pub requests: u64,
    /// Requests that met its rate or its budget.
    pub refused: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub usd: f64,
    /// Attempts on models with no known price, which `usd` leaves out.
    pub unpriced_attempts: u64,
    pub daily_usd: Option<f64>,
    pub requests_per_minute: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// Host and port, without the password.
    pub address: String,
    /// While false, this replica carries on alone.
    pub connected: bool,
    pub error: Option<String>,
}
