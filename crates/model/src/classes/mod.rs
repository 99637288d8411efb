//! Models of class probabilities: steps that each move a row's log-probabilities, which are then normalised again.

mod file;
mod network;
mod patch;
mod predict;
mod quantized;
mod tile;
mod tree;

pub use self::{
    file::{ClassModel, ClassRoles, ClassSource, Classes, Step},
    network::Network,
    patch::{ClassPatch, Move, Region},
    predict::{ClassPredictor, ReadyStep},
    quantized::{Neighbourhood, Quantized},
    tile::{LEAST_LOG, LEAST_PROBABILITY, Odds, Tile},
    tree::Tree,
};
