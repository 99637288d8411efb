// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod process;
mod proxy;
mod sandbox;
mod tables;

pub use process::*;
pub use proxy::*;
pub use sandbox::*;
pub use tables::*;
