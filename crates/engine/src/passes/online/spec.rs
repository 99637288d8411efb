//! The flags that decide what is learned. A state keeps them, and goes on only under the same ones.

use levelset_model::PropertyName;
use levelset_online::{Form, Rule};
use levelset_store::Table;
use serde::Serialize;

use crate::{
    rows::{append::OutputOptions, decision::fields::plain_scan},
    scan::{inputs::ScanSpec, options::SourceOptions},
};

/// Which rows to read, and where they go.
pub struct OnlineOptions {
    pub source: SourceOptions,
    pub spec: OnlineSpec,
    /// `--label` or `--score`, for messages.
    pub label_flag: &'static str,
    pub output: OutputOptions,
}

impl OnlineOptions {
    pub(super) fn scan_spec(&self, table: &Table) -> ScanSpec {
        ScanSpec {
            // Rows are answered in order, so an id decides nothing here.
            row_id: None,
            // A scan always binds a prediction. This constant is never evaluated.
            prediction: self.spec.prediction.clone().unwrap_or_else(|| "(0)".to_owned()),
            is_probability: self.spec.is_probability(),
            ..plain_scan(&self.source, table)
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct OnlineSpec {
    pub order_by: String,
    /// A score is a label without a prediction. With no label, a run only predicts.
    pub label: Option<String>,
    pub prediction: Option<String>,
    pub range: (f64, f64),
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_id: Option<String>,
    #[serde(flatten)]
    pub method: OnlineMethod,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum OnlineMethod {
    Calibrate(CalibrateSpec),
    Bayes(BayesSpec),
}

#[derive(Clone, Debug, Serialize)]
pub struct CalibrateSpec {
    #[serde(flatten)]
    pub rule: Rule,
    pub property: PropertyName,
    pub levels: usize,
    pub by: Vec<String>,
    pub categorical: Vec<String>,
    /// Columns of `by`, and their rising edges.
    pub edges: Vec<(String, Vec<f64>)>,
    pub depth: usize,
    /// Names, and their SQL.
    pub group: Vec<(String, String)>,
    pub seed: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct BayesSpec {
    #[serde(flatten)]
    pub form: Form,
    pub per: Option<String>,
    /// Rising. They are only questions to the belief, so they may differ from run to run.
    #[serde(skip)]
    pub coverages: Vec<f64>,
}

impl OnlineSpec {
    /// Whether a row can be answered in one run and teach in a later one.
    pub fn has_late_labels(&self) -> bool {
        self.label_time.is_some() || self.row_id.is_some()
    }

    pub(super) fn is_probability(&self) -> bool {
        matches!(&self.method, OnlineMethod::Calibrate(spec) if spec.property.is_probability())
    }

    /// The names of the output's new columns, before any prefix.
    pub(super) fn columns(&self) -> Vec<String> {
        let OnlineMethod::Bayes(BayesSpec { coverages, .. }) = &self.method else { return vec!["calibrated".into()] };
        let stems: &[&str] = if self.prediction.is_some() { &["lower", "upper"] } else { &["threshold"] };
        let suffix = |coverage: f64| match coverages.len() {
            1 => String::new(),
            _ => format!("_{}", (coverage * 1e12).round() / 1e10).replace('.', "_"),
        };
        coverages
            .iter()
            .flat_map(|&coverage| stems.iter().map(move |stem| format!("{stem}{}", suffix(coverage))))
            .collect()
    }
}
