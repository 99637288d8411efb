//! Dense tables over a few columns: the shape shared by sums of rows and by shifts of rows.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Code;

/// A column's codes, merged into classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub column: usize,
    pub class_of: Vec<Code>,
    pub classes: usize,
}

impl View {
    pub fn classify<'a>(&self, codes: &'a [Vec<Code>]) -> Cow<'a, [Code]> {
        let codes = &codes[self.column];
        if self.class_of.iter().enumerate().all(|(code, &class)| code == usize::from(class)) {
            return Cow::Borrowed(codes);
        }
        codes.iter().map(|&code| self.class_of[usize::from(code)]).collect()
    }

    /// The position of `self` in `views`, where it is added if new.
    pub fn intern(self, views: &mut Vec<View>) -> usize {
        views.iter().position(|known| *known == self).unwrap_or_else(|| {
            views.push(self);
            views.len() - 1
        })
    }
}

/// A table with one axis per view; the last axis varies fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub axes: Vec<Axis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub view: usize,
    pub len: usize,
}

impl Grid {
    pub fn new(chosen: impl IntoIterator<Item = usize>, views: &[View]) -> Self {
        Self { axes: chosen.into_iter().map(|view| Axis { view, len: views[view].classes }).collect() }
    }

    pub fn cells(&self) -> usize {
        self.axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.len))
    }

    /// The class on each axis of a cell.
    pub fn coordinates(&self, mut cell: usize) -> Vec<usize> {
        let mut classes = vec![0; self.axes.len()];
        for (class, axis) in classes.iter_mut().zip(&self.axes).rev() {
            (*class, cell) = (cell % axis.len, cell / axis.len);
        }
        classes
    }

    /// For each cell, the cell of `part` that holds it. Every axis of `part` must be one of ours.
    pub fn project(&self, part: &Grid) -> Vec<usize> {
        self.axes.iter().fold(vec![0], |cells, axis| {
            let position = part.axes.iter().position(|own| own == axis);
            let stride: usize = position.map_or(0, |at| part.axes[at + 1..].iter().map(|later| later.len).product());
            cells.iter().flat_map(|cell| (0..axis.len).map(move |class| cell + class * stride)).collect()
        })
    }

    /// Each row's position, `cell · slot_count + slot`, from its class in every view.
    pub fn locate(&self, classes: &[Cow<[Code]>], slots: &[Code], slot_count: usize, positions: &mut Vec<u32>) {
        positions.clear();
        let mut stride = slot_count;
        if self.cells() * slot_count <= usize::from(Code::MAX) {
            // Baseline vector units multiply 16-bit lanes far faster than 32-bit ones.
            let mut narrow = slots.to_vec();
            for axis in self.axes.iter().rev() {
                narrow.iter_mut().zip(&*classes[axis.view]).for_each(|(at, &class)| *at += class * stride as Code);
                stride *= axis.len;
            }
            positions.extend(narrow.iter().map(|&at| u32::from(at)));
            return;
        }
        positions.extend(slots.iter().map(|&slot| u32::from(slot)));
        for axis in self.axes.iter().rev() {
            let rows = positions.iter_mut().zip(&*classes[axis.view]);
            rows.for_each(|(at, &class)| *at += u32::from(class) * stride as u32);
            stride *= axis.len;
        }
    }

    fn cells_with(&self, other: &Grid) -> usize {
        let added = other.axes.iter().filter(|axis| !self.axes.contains(axis));
        added.fold(self.cells(), |cells, axis| cells.saturating_mul(axis.len))
    }
}

/// Fewer, larger grids that contain the given ones, since a row costs one memory access per grid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cover {
    pub grids: Vec<Grid>,
    /// For each part, the grid that contains it.
    pub host_of: Vec<usize>,
}

impl Cover {
    /// Merges greedily, largest first, while a merged grid has at most `most_cells` cells.
    pub fn new(parts: &[Grid], most_cells: usize) -> Self {
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|&part| std::cmp::Reverse(parts[part].cells()));
        let mut cover = Cover { grids: Vec::new(), host_of: vec![0; parts.len()] };
        for index in order {
            let part = &parts[index];
            let growth = |(host, grid): (usize, &Grid)| {
                let cells = grid.cells_with(part);
                (cells <= most_cells.max(grid.cells())).then(|| (cells / grid.cells(), host))
            };
            let best = cover.grids.iter().enumerate().filter_map(growth).min();
            let host = best.map_or(cover.grids.len(), |(_, host)| host);
            if best.is_none() {
                cover.grids.push(Grid { axes: Vec::new() });
            }
            for axis in &part.axes {
                if !cover.grids[host].axes.contains(axis) {
                    cover.grids[host].axes.push(*axis);
                }
            }
            cover.host_of[index] = host;
        }
        cover
    }
}
