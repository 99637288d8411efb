//! `/metrics` for Prometheus, and `/healthz` for probes that cannot speak gRPC over TLS.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use levelset_engine::{Error, Executor, Result};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A name, its help, and its value now.
pub enum Metric {
    Counter(&'static str, &'static str, u64),
    Gauge(&'static str, &'static str, u64),
}

pub fn executor_metrics(executor: &Executor) -> Vec<Metric> {
    let stats = executor.stats();
    vec![
        Metric::Gauge("jobs", "Jobs held", stats.jobs),
        Metric::Gauge("cached_bytes", "Bytes of encoded rows in memory", stats.cached_bytes),
        Metric::Counter("rows_read", "Rows read from input files", stats.rows_read),
        Metric::Counter("items_done", "Files surveyed and chunks answered", stats.items_done),
        Metric::Counter("reply_bytes", "Bytes of replies", stats.reply_bytes),
    ]
}

/// Serves in the background, for as long as the runtime lives.
pub async fn serve_metrics(
    address: &str,
    collect: impl Fn() -> Vec<Metric> + Clone + Send + Sync + 'static,
) -> Result<()> {
    let unusable = |error: std::io::Error| Error::invalid(format!("--metrics-listen {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    tracing::info!(address = %listener.local_addr().map_err(unusable)?, "serving metrics");
    let scrape = move || std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], render(collect())));
    let routes = Router::new().route("/metrics", get(scrape)).route("/healthz", get(async || "ok\n"));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

fn render(metrics: Vec<Metric>) -> String {
    let mut registry = Registry::with_prefix("levelset");
    for metric in metrics {
        match metric {
            Metric::Counter(name, help, value) => registry.register(name, help, ConstCounter::new(value)),
            Metric::Gauge(name, help, value) => registry.register(name, help, ConstGauge::new(value as i64)),
        }
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}
