//! `prevalence`.

use levelset_store::Result;
use serde::{Deserialize, Serialize};

use crate::scan::Reading;

#[derive(Serialize, Deserialize)]
pub(crate) struct PrevalenceSpec {}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counted {}

impl Counted {
    pub fn merge(&mut self, _other: Counted) {}
}

pub(crate) struct Counter {}

impl Counter {
    pub fn new(_spec: &PrevalenceSpec) -> Result<Self> {
        Ok(Self {})
    }

    pub fn add(&self, _reading: Reading, _counted: &mut Counted) -> Result<()> {
        Ok(())
    }
}
